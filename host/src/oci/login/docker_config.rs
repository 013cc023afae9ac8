//! This process's own logins: what `docker login` or `oras login` left, or what an operator mounted.

use super::{credential::Logins, helper, keyring};
use crate::oci::reference::{DOCKER_HUB, Reference};
use anyhow::{Context, Result};
use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};
use windlass_core::k8s::json;

/// Read anew each time, since logins expire and their files are rewritten.
pub async fn logins(reference: &Reference) -> Logins {
    let folder = std::env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let Some(folder) = folder.or_else(|| Some(std::env::home_dir()?.join(".docker"))) else { return vec![] };
    let path = folder.join("config.json");
    let logins = read(&path, reference).await.unwrap_or_else(|error| vec![Err(error)]);
    logins.into_iter().map(|login| login.with_context(|| path.display().to_string())).collect()
}

async fn read(path: &Path, reference: &Reference) -> Result<Logins> {
    let config = match tokio::fs::read(path).await {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(vec![]),
        file => keyring::parse(&file?)?,
    };
    let server = if reference.registry == DOCKER_HUB { "https://index.docker.io/v1/" } else { &reference.registry };
    let mut logins = match json::text(config["credHelpers"].get(server).unwrap_or(&config["credsStore"])) {
        "" => vec![],
        name => helper::ask(name, server).await.transpose().into_iter().collect(),
    };
    let entries = json::members(&config["auths"]).map(|(key, entry)| (without_url_path(key), entry));
    logins.extend(keyring::matching(entries, reference));
    Ok(logins)
}

/// To Docker, a key that is a URL stands for its whole host.
fn without_url_path(key: &str) -> &str {
    key.split_once("://").and_then(|(_, rest)| rest.split('/').next()).unwrap_or(key)
}
