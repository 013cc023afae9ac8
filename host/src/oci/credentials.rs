//! Logins for a registry.

use anyhow::{Context, Result, bail};
use base64::{Engine, engine::general_purpose::STANDARD};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::secrets::RegistryAuth;
use serde_json::Value;
use windlass_core::k8s::json;

/// From `docker login` or `oras login`, credential helpers included.
pub fn of_user(registry: &str) -> Result<RegistryAuth> {
    let server = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry };
    match docker_credential::get_credential(server) {
        Ok(DockerCredential::UsernamePassword(user, password)) => Ok(RegistryAuth::Basic(user, password)),
        Ok(DockerCredential::IdentityToken(_)) => {
            bail!("the login for {registry} is an identity token; use a password")
        }
        Err(error @ CredentialRetrievalError::CredentialDecodingError) => Err(error.into()),
        // The registry says so if it needs a login.
        Err(_) => Ok(RegistryAuth::Anonymous),
    }
}

/// From a `kubernetes.io/dockerconfigjson` Secret. Unlike a user's file, it may not name a program to run.
pub fn in_secret(secret: &Value, registry: &str) -> Result<RegistryAuth> {
    let config = STANDARD.decode(json::text(&secret["data"][".dockerconfigjson"])).unwrap_or_default();
    let config: Value = serde_json::from_slice(&config).ok().context("it has no valid .dockerconfigjson")?;
    let is_for_registry = |server: &str| {
        let host = server.rsplit("://").next().and_then(|rest| rest.split('/').next());
        host == Some(registry) || (host == Some("index.docker.io") && registry == "docker.io")
    };
    let (_, entry) = json::members(&config["auths"])
        .find(|(server, _)| is_for_registry(server))
        .with_context(|| format!("it has no login for {registry}"))?;
    let pair = STANDARD.decode(json::text(&entry["auth"])).ok().and_then(|pair| String::from_utf8(pair).ok());
    let separate = || entry["username"].as_str().zip(entry["password"].as_str());
    let (user, password) = pair
        .as_deref()
        .and_then(|pair| pair.split_once(':'))
        .or_else(separate)
        .with_context(|| format!("its login for {registry} has no user name and password"))?;
    Ok(RegistryAuth::Basic(user.into(), password.into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn secret(server: &str, entry: &Value) -> Value {
        json!({"data": {".dockerconfigjson": STANDARD.encode(json!({"auths": {server: entry}}).to_string())}})
    }

    #[test]
    fn a_login_goes_only_to_its_own_registry() {
        for entry in [json!({"auth": STANDARD.encode("ann:a:b")}), json!({"username": "ann", "password": "a:b"})] {
            for server in ["a.test", "https://a.test/v1/"] {
                let secret = secret(server, &entry);
                assert_eq!(in_secret(&secret, "a.test").unwrap(), RegistryAuth::Basic("ann".into(), "a:b".into()));
                assert!(in_secret(&secret, "a.test:5000").is_err());
                assert!(in_secret(&secret, "b.test").is_err());
            }
        }
    }
}
