//! Finds a chart. Helm itself pulls one, so the user's repositories and logins work as they do there.

use super::options::Options;
use crate::{loopback::is_loopback, project::toolchain};
use anyhow::{Context, Result, bail, ensure};
use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
};
use url::Url;

/// The path of the chart's folder or archive. One that is pulled goes into the new folder `into`.
pub async fn locate(
    options: &Options,
    into: &Path,
    pinned_helm: impl Future<Output = Result<PathBuf>>,
) -> Result<PathBuf> {
    let chart = &options.chart;
    if options.repo.is_none() && Path::new(chart).exists() {
        ensure!(options.version.is_none(), "--version is for a chart that is pulled, and this one is here");
        return Ok(chart.into());
    }
    let is_path = chart.starts_with(['.', '/']) || chart.ends_with(".tgz") || !chart.contains('/');
    ensure!(options.repo.is_some() || chart.contains("://") || !is_path, "there is no such file or folder");

    let helm = match which::which("helm") {
        Ok(helm) => helm,
        Err(_) => pinned_helm.await?,
    };
    fs::create_dir(into)?;
    let pull = |plain_http: bool| {
        let mut helm = toolchain::command(&helm, Path::new("."));
        helm.args(["pull", "--destination"]).arg(into).args(plain_http.then_some("--plain-http"));
        for (flag, value) in [("version", &options.version), ("repo", &options.repo), ("ca-file", &options.ca_file)] {
            helm.args(value.iter().map(|value| format!("--{flag}={value}")));
        }
        helm.args(["--", chart]).stdout(Stdio::null()).stderr(Stdio::piped()).output().context("cannot start helm")
    };
    let mut pulled = pull(options.plain_http)?;
    if !pulled.status.success() && !options.plain_http && is_local_registry(chart) {
        pulled = pull(true)?;
    }
    if !pulled.status.success() {
        let complaint = String::from_utf8_lossy(&pulled.stderr);
        bail!("helm pull failed: {}", crate::show::line(complaint.trim().trim_start_matches("Error: ")));
    }
    Ok(fs::read_dir(into)?.next().context("helm pull left no file")??.path())
}

fn is_local_registry(chart: &str) -> bool {
    let address = chart.strip_prefix("oci://").and_then(|rest| Url::parse(&format!("http://{rest}")).ok());
    address.is_some_and(|address| is_loopback(&address))
}
