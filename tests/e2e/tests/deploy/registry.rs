//! A real registry on loopback.

use crate::fixtures::Site;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;
use windlass_e2e::*;

pub const USER: &str = "test";
pub const PASSWORD: &str = "test-password";
const PASSWORD_BCRYPT: &str = "$2b$04$abcdefghijklmnopqrstuuobFaEJANklW4I6zZpcLRbXjrME4Qa2m";

pub struct Registry {
    pub process: Process,
    /// `localhost:PORT`
    pub address: String,
    /// Also the home of the clients.
    pub dir: TempDir,
}

impl Registry {
    pub fn open() -> Self {
        Self::start(&Value::Null, &Value::Null, &[])
    }

    pub fn with_login() -> Self {
        let users = format!("{USER}:{PASSWORD_BCRYPT}\n");
        Self::start(&json!({"htpasswd": {"realm": "test", "path": "users"}}), &Value::Null, &[("users", &users)])
    }

    /// `auth` and `tls` are those parts of its configuration, or null, and `files` what they name.
    pub fn start(auth: &Value, tls: &Value, files: &[(&str, &str)]) -> Self {
        let dir = TempDir::with_prefix("windlass-registry-").unwrap();
        let config = json!({
            "version": "0.1", "storage": {"filesystem": {"rootdirectory": "data"}},
            "http": {"addr": "127.0.0.1:0", "tls": tls}, "auth": auth,
        });
        for (name, text) in files {
            std::fs::write(dir.path().join(name), text).unwrap();
        }
        std::fs::write(dir.path().join("config.yml"), config.to_string()).unwrap();
        let process = Process::spawn(debian_tool("docker-registry").args(["serve", "config.yml"]).current_dir(&dir));
        let line = process.wait_for_line("listening on 127.0.0.1:");
        let port = line.split_once("listening on 127.0.0.1:").unwrap().1.split(['"', ',']).next().unwrap();
        Self { address: format!("localhost:{port}"), process, dir }
    }

    pub fn reference(&self, tag: &str) -> String {
        format!("{}/team/plugin:{tag}", self.address)
    }

    /// Keeps a client away from the user's logins.
    pub fn client(&self, mut command: Command) -> Command {
        command.env("DOCKER_CONFIG", self.dir.path()).current_dir(&self.dir);
        command
    }

    pub fn oras(&self, args: &[&str]) -> Finished {
        self.client(tool("oras")).env("HOME", self.dir.path()).args(args).run()
    }

    pub fn push_command(&self, wasm: &Path, tag: &str) -> Command {
        let mut command = self.client(windlass());
        command.arg("push").arg(wasm).arg(self.reference(tag));
        command
    }

    pub fn try_push(&self, wasm: &Path, tag: &str) -> Finished {
        self.push_command(wasm, tag).run()
    }

    /// Returns the pinned reference.
    #[track_caller]
    pub fn push(&self, wasm: &Path, tag: &str) -> String {
        self.try_push(wasm, tag).success().trim().to_owned()
    }

    /// Where the registry keeps a blob or a manifest.
    pub fn file_of(&self, digest: &str) -> PathBuf {
        let hex = digest.rsplit_once("sha256:").unwrap().1;
        self.dir.path().join(format!("data/docker/registry/v2/blobs/sha256/{hex:.2}/{hex}/data"))
    }

    pub fn stop(&self) {
        self.process.signal(Signal::KILL);
        self.process.wait();
    }
}

/// A cache folder with nothing pulled in it, which shares compiled guests with the other tests.
pub fn empty_cache() -> TempDir {
    let dir = TempDir::with_prefix("windlass-cache-").unwrap();
    let compiled = crate::fixtures::cluster().dir().join("compiled");
    std::fs::create_dir_all(&compiled).unwrap();
    std::os::unix::fs::symlink(compiled, dir.path().join("compiled")).unwrap();
    dir
}

/// A host with this cache folder, which is also where it looks for its Docker configuration.
pub fn pulling_host(site: &Site, cache: &TempDir) -> HostBuilder {
    site.host().env("WINDLASS_CACHE_DIR", cache.path()).env("DOCKER_CONFIG", cache.path())
}

/// The next pull needs the registry.
pub fn forget_pulls(cache: &TempDir) {
    let pulls = cache.path().join("oci");
    if pulls.exists() {
        std::fs::remove_dir_all(pulls).unwrap();
    }
}
