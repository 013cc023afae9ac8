//! Reads kubeconfig files as kubectl does, where kube would read them otherwise.

use crate::yaml;
use anyhow::{Context, Result};
use kube::config::Kubeconfig;
use serde_json::Value;
use std::path::{Path, PathBuf};
use windlass_core::k8s::json;

const FILES: [&str; 4] = [
    "/clusters/*/cluster/certificate-authority",
    "/users/*/user/client-certificate",
    "/users/*/user/client-key",
    "/users/*/user/tokenFile",
];
const COMMAND: &str = "/users/*/user/exec/command";
/// None of these can hold white space, and files have it when base64 is wrapped or a token is pasted.
const ONE_WORD: [&str; 4] = [
    "/clusters/*/cluster/certificate-authority-data",
    "/users/*/user/client-certificate-data",
    "/users/*/user/client-key-data",
    "/users/*/user/token",
];

/// Those that exist, of `$KUBECONFIG` or else `~/.kube/config`.
pub fn default_files() -> Vec<PathBuf> {
    let files: Vec<_> = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    files.into_iter().filter(|file| file.exists()).collect()
}

/// The first file to set something wins.
pub fn read(files: &[PathBuf]) -> Result<Kubeconfig> {
    files.iter().try_fold(Kubeconfig::default(), |merged, file| {
        let add = || parse(&std::fs::read(file)?, &std::path::absolute(file)?, merged);
        add().with_context(|| format!("cannot read {}", file.display()))
    })
}

fn parse(bytes: &[u8], file: &Path, mut merged: Kubeconfig) -> Result<Kubeconfig> {
    for mut document in yaml::documents::<Value>(&yaml::decode(bytes)?)? {
        let beside = |path: &str| file.with_file_name("").join(path).to_string_lossy().into_owned();
        drop_unset(&mut document);
        rewrite(&mut document, &FILES, beside);
        rewrite(
            &mut document,
            &[COMMAND],
            |command| if command.contains('/') { beside(command) } else { command.into() },
        );
        rewrite(&mut document, &ONE_WORD, |text| text.split_whitespace().collect());
        // The error would quote the value.
        let parsed = serde_path_to_error::deserialize(document)
            .map_err(|error| anyhow::anyhow!("{} is not valid", error.path()));
        merged = merged.merge(parsed?)?;
    }
    Ok(merged)
}

fn rewrite(document: &mut Value, patterns: &[&str], change: impl Fn(&str) -> String) {
    for pattern in patterns {
        for pointer in json::expand(document, pattern) {
            if let Some(Value::String(text)) = document.pointer_mut(&pointer) {
                *text = change(text);
            }
        }
    }
}

/// Go cannot tell an empty string from none. A `name` and a variable's `value` must be there all the same.
fn drop_unset(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|key, member| matches!(&**key, "name" | "value") || !(member.is_null() || *member == ""));
            members.values_mut().for_each(drop_unset);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn parsed(texts: &[&str]) -> Result<Value> {
        let add = |merged, text: &&str| parse(text.as_bytes(), Path::new("/kube/config"), merged);
        Ok(json!(texts.iter().try_fold(Kubeconfig::default(), add)?))
    }

    #[test]
    fn empty_strings_are_unset_and_paths_are_relative_to_the_file() {
        let generated = "\u{feff}current-context: ''\r\nclusters: null\r\nusers:\r\n\
            - {name: a, user: {token: '', tokenFile: '', exec: {command: bin/login, interactiveMode: ''}}}\r\n\
            - {name: b, user: {token: \"t\\n\", client-key: key.pem, client-certificate-data: \"QU\\nJD\", exec: {command: aws}}}";
        let config = parsed(&[generated, "", "current-context: mine"]).unwrap();
        assert_eq!(config["current-context"], "mine");
        let [a, b] = [0, 1].map(|index| &config["users"][index]["user"]);
        assert_eq!((a.as_object().unwrap().len(), &a["exec"]["command"]), (1, &json!("/kube/bin/login")));
        assert_eq!([&b["token"], &b["client-key"], &b["client-certificate-data"]], ["t", "/kube/key.pem", "QUJD"]);
        assert_eq!(b["exec"]["command"], "aws");
    }

    #[test]
    fn an_error_quotes_nothing_from_the_file() {
        for text in ["users:\n- user:\n    token: hunter2\n   broken: [", "users: [{name: a, user: hunter2}]"] {
            let error = format!("{:#}", parsed(&[text]).unwrap_err());
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}
