//! Runs rendered Pods' commands on this machine, with a folder for each volume, as a kubelet would.

use base64::prelude::*;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;
use windlass_e2e::*;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Machine {
    dir: TempDir,
    user: Option<u32>,
}

impl Machine {
    pub fn new() -> Self {
        let dir = TempDir::with_prefix("windlass-postgres-").unwrap();
        fs::set_permissions(dir.path(), Permissions::from_mode(0o755)).unwrap();
        let target = repository().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()));
        // Copied, since another user may be unable to enter the checkout. Without it, the programs are on PATH.
        let unpacked = target.join("debian/postgresql");
        if unpacked.is_dir() {
            Command::new("cp").arg("-a").arg(unpacked).arg(dir.path()).run().success();
            Command::new("chmod").args(["-R", "a+rX"]).arg(dir.path()).run().success();
        }
        let machine = Self { dir, user: rustix::process::geteuid().is_root().then_some(NOBODY) };
        let found = machine.command("sh").args(["-c", "command -v initdb"]).run();
        assert_eq!(found.code, Some(0), "PostgreSQL is missing: run `make deploy-tools`");
        machine
    }

    /// Where the claim or Secret of this name is mounted.
    pub fn volume(&self, name: &str) -> PathBuf {
        let path = self.dir.path().join(name);
        fs::create_dir_all(&path).unwrap();
        chown(&path, self.user, self.user).unwrap();
        path
    }

    /// `program` in the first container of a workload, with its environment. Every name leads to loopback at `port`.
    pub fn exec(&self, rendered: &[Value], workload: &Value, port: u16, program: &[String]) -> Command {
        let pod = &workload["spec"]["template"]["spec"];
        let container = &pod["containers"][0];
        let mount = |mount: &Value| {
            let volume = items(&pod["volumes"]).iter().find(|volume| volume["name"] == mount["name"]).unwrap();
            (text(&mount["mountPath"]).to_owned(), self.mount(rendered, volume))
        };
        let mounts: Vec<_> = items(&container["volumeMounts"]).iter().map(mount).collect();
        let mut command = self.command(&program[0]);
        for variable in items(&container["env"]) {
            let reference = &variable["valueFrom"]["secretKeyRef"];
            let value = match variable["value"].as_str() {
                None => decode(&find(rendered, "Secret", text(&reference["name"]))["data"][text(&reference["key"])]),
                Some(value) => {
                    let moved =
                        |(at, to): &(String, PathBuf)| Some(format!("{}{}", to.display(), value.strip_prefix(at)?));
                    mounts.iter().find_map(moved).unwrap_or_else(|| value.into())
                }
            };
            command.env(text(&variable["name"]), value);
        }
        let arguments: Vec<_> = program[1..].iter().map(|argument| expand(argument, &command)).collect();
        command.args(arguments).env("PGHOSTADDR", "127.0.0.1").env("PGPORT", port.to_string());
        command
    }

    fn mount(&self, rendered: &[Value], volume: &Value) -> PathBuf {
        let Some(secret) = volume["secret"]["secretName"].as_str() else {
            return self.volume(volume["persistentVolumeClaim"]["claimName"].as_str().unwrap_or("empty"));
        };
        // A kubelet leaves the files to root and the Pod's group. Any other owner must keep a key to itself.
        let mode = if self.user.is_some() { volume["secret"]["defaultMode"].as_u64().unwrap() as u32 } else { 0o600 };
        let folder = self.volume(secret);
        for (key, value) in find(rendered, "Secret", secret)["data"].as_object().unwrap() {
            let new = folder.join(".new");
            fs::write(&new, decode(value)).unwrap();
            fs::set_permissions(&new, Permissions::from_mode(mode)).unwrap();
            chown(&new, None, self.user).unwrap();
            fs::rename(new, folder.join(key)).unwrap();
        }
        folder
    }

    fn command(&self, program: &str) -> Command {
        let unpacked = |part: &str| self.dir.path().join("postgresql").join(part);
        let mut command = Command::new(program);
        command.env_clear().env("LD_LIBRARY_PATH", unpacked("libraries")).current_dir(Path::new("/"));
        command.env("PATH", format!("{}:{}", unpacked("programs").display(), std::env::var("PATH").unwrap()));
        command.env("HOME", self.dir.path()).stdin(std::process::Stdio::null());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }
}

/// What a kubelet does to a container's command: `$$` is `$`, and `$(NAME)` a variable's value.
fn expand(argument: &str, command: &Command) -> String {
    let substitute = |part: &str| {
        command.get_envs().fold(part.to_owned(), |part, (name, value)| {
            part.replace(&format!("$({})", name.display()), &value.unwrap_or_default().to_string_lossy())
        })
    };
    argument.split("$$").map(substitute).collect::<Vec<_>>().join("$")
}

#[track_caller]
pub fn find<'a>(rendered: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = rendered.iter().find(|object| object["kind"] == kind && name_of(object).starts_with(name));
    found.unwrap_or_else(|| panic!("no {kind} {name} was rendered"))
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn decode(value: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap()
}
