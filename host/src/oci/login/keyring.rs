//! Picks logins from the `auths` of a Docker configuration, as the kubelet does.

use super::credential::{Login, Logins};
use crate::{
    oci::reference::{DOCKER_HUB, DOCKER_HUB_INDEX, Reference, split_off},
    yaml,
};
use anyhow::{Context, Result, anyhow};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_NO_PAD},
};
use serde_json::Value;
use windlass_core::k8s::json;

/// From a pull secret. Only its `auths` are read, so it cannot name a program to run.
pub fn in_secret(secret: &Value, reference: &Reference) -> Result<Logins> {
    let read = |key: &str| {
        let file = STANDARD.decode(secret["data"][key].as_str()?).unwrap_or_default();
        Some(parse(&file).with_context(|| format!("its {key} is not valid")))
    };
    let auths = match read(".dockerconfigjson") {
        Some(config) => config?["auths"].clone(),
        None => read(".dockercfg").context("it has neither .dockerconfigjson nor .dockercfg")??,
    };
    let logins = matching(json::members(&auths).map(|(key, entry)| (key.as_str(), entry)), reference);
    let none = || vec![Err(anyhow!("it has no login for {}/{}", reference.registry, reference.repository))];
    Ok(if logins.is_empty() { none() } else { logins })
}

/// As a `Value`, whose errors quote nothing from the file.
pub fn parse(file: &[u8]) -> Result<Value> {
    Ok(serde_json::from_str(&yaml::decode(file)?)?)
}

/// Longer paths come before shorter ones, and names before wildcards.
pub fn matching<'a>(entries: impl Iterator<Item = (&'a str, &'a Value)>, reference: &Reference) -> Logins {
    let mut found: Vec<_> = entries.map(|(key, entry)| (host_and_path(key), entry)).collect();
    found.retain(|((host, path), _)| covers(host, &reference.registry) && reference.repository.starts_with(path));
    found.sort_by(|(one, _), (other, _)| (other.0, other.1).cmp(one));
    let read =
        |((host, _), entry)| login(entry).with_context(|| format!("cannot use its login for {host}")).transpose();
    found.into_iter().filter_map(read).collect()
}

fn host_and_path(key: &str) -> (&str, &str) {
    let (host, path) = split_off(key.trim_start_matches("https://").trim_start_matches("http://"), '/');
    let path = match split_off(path.unwrap_or_default(), '/') {
        ("v1" | "v2", rest) => rest.unwrap_or_default(),
        _ => path.unwrap_or_default(),
    };
    (if [DOCKER_HUB_INDEX, "registry-1.docker.io"].contains(&host) { DOCKER_HUB } else { host }, path)
}

/// A `*` stands for any part of one label. Ports must be the same.
fn covers(pattern: &str, registry: &str) -> bool {
    let [(patterns, wanted_port), (labels, port)] = [pattern, registry].map(|address| split_off(address, ':'));
    wanted_port == port
        && patterns.split('.').count() == labels.split('.').count()
        && patterns.split('.').zip(labels.split('.')).all(|(pattern, label)| covers_label(pattern, label))
}

fn covers_label(pattern: &str, label: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == label };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = label.strip_prefix(first).and_then(|label| label.strip_suffix(last));
    inside.and_then(|inside| middle.split('*').try_fold(inside, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

/// `None` for the empty entry that Docker leaves when a helper holds the login.
fn login(entry: &Value) -> Result<Option<Login>> {
    let field = |name: &str| entry[name].as_str().filter(|text| !text.is_empty());
    if let Some(token) = field("identitytoken") {
        return Ok(Some(Login::IdentityToken(token.into())));
    }
    let with_password =
        |(user, password): (&str, &str)| Login::Password { user: user.into(), password: password.into() };
    let Some(auth) = field("auth") else {
        return Ok(field("password").map(|password| with_password((json::text(&entry["username"]), password))));
    };
    // `base64` folds long lines.
    let pair = STANDARD_NO_PAD.decode(auth.replace(['\r', '\n', ' ', '='], "")).unwrap_or_default();
    let pair = str::from_utf8(&pair).ok().and_then(|pair| pair.split_once(':'));
    Ok(Some(with_password(pair.context("auth is not USER:PASSWORD in base64")?)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::oci::parse_reference;
    use serde_json::json;

    fn logins(key: &str, file: &str, image: &str) -> Vec<Result<Login, String>> {
        let logins = in_secret(&json!({"data": {key: STANDARD.encode(file)}}), &parse_reference(image).unwrap());
        let logins = logins.unwrap_or_else(|error| vec![Err(error)]);
        logins.into_iter().map(|login| login.map_err(|error| format!("{error:#}"))).collect()
    }

    /// The keys whose logins are tried.
    fn tried(keys: &[&str], image: &str) -> Vec<String> {
        let auths: Value = keys.iter().map(|key| (*key, json!({"identitytoken": key}))).collect();
        let key = |login| if let Ok(Login::IdentityToken(key)) = login { Some(key) } else { None };
        logins(".dockercfg", &auths.to_string(), image).into_iter().filter_map(key).collect()
    }

    #[test]
    fn keys_match_as_the_kubelets_do() {
        for (key, image, matches) in [
            ("a.test", "a.test/b", true),
            ("https://a.test/v1/", "a.test/b", true),
            ("http://a.test/v2/team", "a.test/team/b", true),
            ("a.test", "b.test/b", false),
            ("a.test", "a.test.example/b", false),
            ("a.test", "a.test:5000/b", false),
            ("a.test:5000", "a.test/b", false),
            ("a.test:*", "a.test:5000/b", false),
            ("*.a.test:5000", "eu.a.test:5000/b", true),
            ("*.a.test", "a.test/b", false),
            ("*.a.test", "x.eu.a.test/b", false),
            ("*.dkr.ecr.*.a.test", "1.dkr.ecr.eu-1.a.test/b", true),
            ("*-docker.a.test", "eu-docker.a.test/b", true),
            ("a*b*c.test", "a1b2c.test/b", true),
            ("a*b*c.test", "a1c.test/b", false),
            ("ab*ba.test", "aba.test/b", false),
            ("a.test/team", "a.test/team/b", true),
            ("a.test/team", "a.test/teams/b", true),
            ("a.test/team/", "a.test/teams/b", false),
            ("a.test/team", "a.test/other/team", false),
            ("a.test/*", "a.test/b", false),
            ("https://index.docker.io/v1/", "docker.io/team/b", true),
            ("https://index.docker.io/v1/", "a.test/team/b", false),
            ("[::1]:5000", "[::1]:5000/b", true),
            ("[::1]:5000", "[::1]:5001/b", false),
        ] {
            assert_eq!(!tried(&[key], image).is_empty(), matches, "{key} for {image}");
        }
    }

    #[test]
    fn the_most_specific_login_comes_first() {
        let keys = ["eu.a.test/team/b", "https://eu.a.test/team", "eu.a.test", "*.a.test/team", "*.a.test"];
        assert_eq!(tried(&keys, "eu.a.test/team/b:v1"), keys);
    }

    #[test]
    fn an_entry_reads_however_it_was_written() {
        let ann = [Ok(Login::Password { user: "ann".into(), password: "a:b".into() })];
        for entry in [
            json!({"auth": "YW5uOmE6Yg==", "username": "ignored", "password": "ignored"}),
            json!({"auth": "YW5uOmE6Yg"}),
            json!({"auth": "YW5u\nOmE6Yg==\n"}),
            json!({"auth": "", "identitytoken": "", "username": "ann", "password": "a:b"}),
        ] {
            let clean = format!("{:#}", json!({"auths": {"a.test": entry}}));
            for file in [clean.replace('\n', "\r\n"), format!("\u{feff}{clean}"), clean] {
                assert_eq!(logins(".dockerconfigjson", &file, "a.test/b"), ann);
            }
        }
    }

    #[test]
    fn what_is_wrong_with_a_secret_is_named() {
        for (key, file, complaint) in [
            ("config.json", "{}", "neither .dockerconfigjson nor .dockercfg"),
            (".dockerconfigjson", "{", "its .dockerconfigjson is not valid"),
            (".dockerconfigjson", "[]", "no login for a.test/b"),
            (".dockerconfigjson", r#"{"auths": {"a.test": {}}, "credsStore": "x"}"#, "no login for a.test/b"),
            (".dockercfg", r#"{"a.test": {"auth": "!"}}"#, "login for a.test: auth is not USER:PASSWORD"),
        ] {
            let error = logins(key, file, "a.test/b").remove(0).unwrap_err();
            assert!(error.contains(complaint), "{error}");
        }
    }
}
