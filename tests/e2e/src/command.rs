//! Running programs to completion.

use parking_lot::Mutex;
use serde_json::Value;
use std::collections::BTreeMap;
use std::io::{Seek, Write};
use std::process::{Command, Stdio};

/// The binary under test, cut off from the user's cluster and cloud.
#[track_caller]
pub fn windlass() -> Command {
    isolated(Command::new(crate::windlass_bin()))
}

/// A pinned `kubectl`, `helm`, `oras` or `cosign`, fetched on first use and cut off like [`windlass`].
#[track_caller]
pub fn tool(name: &str) -> Command {
    static PATHS: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    let known = PATHS.lock().get(name).cloned();
    let path = known.unwrap_or_else(|| windlass().args(["tool", name]).run().success().trim().to_owned());
    PATHS.lock().insert(name.to_owned(), path.clone());
    isolated(Command::new(path))
}

pub(crate) fn isolated(mut command: Command) -> Command {
    for (key, _) in std::env::vars_os() {
        if ["AWS_", "KUBERNETES_", "OTEL_", "WINDLASS_ADMIN_"]
            .iter()
            .any(|prefix| key.to_string_lossy().starts_with(prefix))
        {
            command.env_remove(key);
        }
    }
    for key in ["KUBECONFIG", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"] {
        command.env(key, "/dev/null");
    }
    command.env("DOCKER_CONFIG", "/nonexistent");
    command.env("AWS_EC2_METADATA_DISABLED", "true").env("NO_COLOR", "1").stdin(Stdio::null());
    command
}

/// How a program ended.
#[derive(Debug)]
pub struct Finished {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Its standard error, without the lines of progress that a slow machine adds.
    pub fn complaints(&self) -> String {
        self.stderr.split_inclusive('\n').filter(|line| !line.ends_with("...\n") && !line.ends_with("%\n")).collect()
    }

    /// Its output, having checked that it succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "the command failed:\n{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Its error output, having checked the exit code.
    #[track_caller]
    pub fn failure(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "unexpected exit:\n{}{}", self.stdout, self.stderr);
        self.stderr
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.success()).expect("the output is JSON")
    }
}

pub trait Run {
    fn run(&mut self) -> Finished;
    fn run_with_input(&mut self, input: &str) -> Finished;
}

impl Run for Command {
    #[track_caller]
    fn run(&mut self) -> Finished {
        let output = self.output().unwrap_or_else(|error| panic!("cannot run {self:?}: {error}"));
        Finished {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    #[track_caller]
    fn run_with_input(&mut self, input: &str) -> Finished {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_bytes()).unwrap();
        file.rewind().unwrap();
        self.stdin(file).run()
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
