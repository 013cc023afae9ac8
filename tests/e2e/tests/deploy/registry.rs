//! A real registry on loopback.

use crate::fixtures::debian_tool;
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
        Self::start(false)
    }

    pub fn with_login() -> Self {
        Self::start(true)
    }

    fn start(login: bool) -> Self {
        let dir = TempDir::with_prefix("windlass-registry-").unwrap();
        let mut config = json!({"version": "0.1", "storage": {"filesystem": {"rootdirectory": "data"}}, "http": {"addr": "127.0.0.1:0"}});
        if login {
            std::fs::write(dir.path().join("users"), format!("{USER}:{PASSWORD_BCRYPT}\n")).unwrap();
            config["auth"] = json!({"htpasswd": {"realm": "test", "path": "users"}});
        }
        std::fs::write(dir.path().join("config.yml"), config.to_string()).unwrap();
        let process = Process::spawn(debian_tool("docker-registry").args(["serve", "config.yml"]).current_dir(&dir));
        let line = process.wait_for_line("listening on 127.0.0.1:");
        let port = line.split_once("listening on 127.0.0.1:").unwrap().1.split('"').next().unwrap();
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

    pub fn try_push(&self, wasm: &Path, tag: &str) -> Finished {
        self.client(windlass()).arg("push").arg(wasm).arg(self.reference(tag)).run()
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
