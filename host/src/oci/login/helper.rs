//! Docker's credential helpers, which give short-lived logins such as ECR's.

use super::credential::Login;
use anyhow::{Context, Result, bail};
use serde::Deserialize;
use std::{
    process::{Output, Stdio},
    time::Duration,
};
use tokio::{io::AsyncWriteExt, process::Command, time::timeout};
use windlass_core::k8s::json;

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Answer {
    #[serde(default)]
    username: String,
    secret: String,
}

/// `None` if the helper has no login for this server.
pub async fn ask(name: &str, server: &str) -> Result<Option<Login>> {
    let program = format!("docker-credential-{name}");
    let output = timeout(PATIENCE, run(&program, server)).await.ok();
    let output = output.with_context(|| format!("{program} gave no answer in {} s", PATIENCE.as_secs()))?;
    let output = output.with_context(|| format!("cannot run {program}"))?;
    if !output.status.success() {
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        match stdout.trim() {
            "credentials not found in native keychain" => return Ok(None),
            "" => bail!("{program} failed: {}", json::clip(stderr.trim(), 256)),
            reason => bail!("{program} failed: {}", json::clip(reason, 256)),
        }
    }
    // The parser's own message could quote the secret.
    let answer = serde_json::from_slice(&output.stdout).ok();
    let Answer { username, secret } = answer.with_context(|| format!("{program} did not answer with a login"))?;
    Ok(match username.as_str() {
        _ if secret.is_empty() => None,
        "<token>" => Some(Login::IdentityToken(secret)),
        _ => Some(Login::Password { user: username, password: secret }),
    })
}

async fn run(program: &str, server: &str) -> std::io::Result<Output> {
    let mut command = Command::new(program);
    command.arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn()?;
    if let Some(mut input) = child.stdin.take() {
        // One that knows a single login need not read this.
        let _ = input.write_all(server.as_bytes()).await;
    }
    child.wait_with_output().await
}
