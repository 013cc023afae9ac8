//! Runs a kubeconfig's credential plugin, such as `aws eks get-token` or `kubelogin`.

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use std::{io::IsTerminal, process::Stdio, time::Duration};

const PATIENCE: Duration = Duration::from_secs(30);

/// In PEM.
#[derive(PartialEq)]
pub struct Certificate {
    pub chain: String,
    pub key: String,
}

pub struct Issued {
    pub token: Option<String>,
    pub certificate: Option<Certificate>,
    pub expires: Option<Timestamp>,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<String>,
}

/// Errors name the program alone, as its arguments and output may hold secrets.
pub async fn run(plugin: &ExecConfig) -> Result<Issued> {
    let program = plugin.command.as_deref().context("the kubeconfig's exec has no command")?;
    let issue = async { parse(&output_of(program, plugin).await?) };
    issue.await.with_context(|| format!("the credential plugin {program} failed"))
}

async fn output_of(program: &str, plugin: &ExecConfig) -> Result<Vec<u8>> {
    let is_interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never) && std::io::stdin().is_terminal();
    let mut request =
        json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": is_interactive}});
    if plugin.provide_cluster_info {
        request["spec"]["cluster"] = json!(plugin.cluster);
    }
    let child = tokio::process::Command::new(program)
        .args(plugin.args.iter().flatten())
        .envs(plugin.env.iter().flatten().filter_map(|entry| entry.get("name").zip(entry.get("value"))))
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() })
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .with_context(|| plugin.install_hint.as_deref().unwrap_or("cannot start it").trim().to_owned())?;
    let patience = if is_interactive { Duration::MAX } else { PATIENCE };
    let output = tokio::time::timeout(patience, child.wait_with_output()).await;
    let output = output.ok().with_context(|| format!("it gave no answer in {} s", PATIENCE.as_secs()))??;
    ensure!(output.status.success(), "it ended with {}", output.status);
    Ok(output.stdout)
}

fn parse(output: &[u8]) -> Result<Issued> {
    let ExecCredential { status } =
        serde_saphyr::from_slice(output).ok().context("it did not print an ExecCredential with a status")?;
    let [token, chain, key] = [status.token, status.client_certificate_data, status.client_key_data]
        .map(|text| text.filter(|text| !text.is_empty()));
    let certificate = match (chain, key) {
        (Some(chain), Some(key)) => Some(Certificate { chain, key }),
        (None, None) if token.is_some() => None,
        _ => bail!("it returned neither a token nor both a certificate and its key"),
    };
    let expires = status.expiration_timestamp.map(|time| time.parse()).transpose().context("expirationTimestamp")?;
    Ok(Issued { token, certificate, expires })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_must_issue_a_whole_credential_and_its_output_stays_out_of_errors() {
        let issued = parse(br#"{"status": {"token": "t", "expirationTimestamp": "2030-01-01T00:00:00Z"}}"#).unwrap();
        assert_eq!((issued.token.as_deref(), issued.expires), (Some("t"), "2030-01-01T00:00:00Z".parse().ok()));
        for bad in ["", "hunter2", r#"{"status": {"token": ""}}"#, r#"{"status": {"clientKeyData": "hunter2"}}"#] {
            let error = format!("{:#}", parse(bad.as_bytes()).err().unwrap());
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}
