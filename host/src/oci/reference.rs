//! Names of artifacts. Whatever parses is safe in a path or a URL.

use anyhow::{Context, Result};
use sha2::{Digest as _, Sha256};
use std::fmt;

pub(super) const DOCKER_HUB: &str = "docker.io";
/// The name under which logins for Docker Hub are filed.
pub(super) const DOCKER_HUB_INDEX: &str = "index.docker.io";

/// A well-formed SHA-256 digest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Digest(String);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(hex::encode(Sha256::digest(bytes)))
    }

    pub fn parse(text: &str) -> Result<Self> {
        let is_hex = |hex: &&str| hex.len() == 64 && hex.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'));
        let hex = text.strip_prefix("sha256:").filter(is_hex);
        Ok(Self(hex.with_context(|| format!("{text:.80} is not a SHA-256 digest"))?.into()))
    }

    pub(super) fn hex(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.0)
    }
}

/// How a repository is asked for a manifest.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Target {
    Tag(String),
    Digest(Digest),
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tag(tag) => tag.fmt(f),
            Self::Digest(digest) => digest.fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    /// `HOST[:PORT]`
    pub(super) registry: String,
    pub(super) repository: String,
    pub(super) target: Target,
}

impl Reference {
    pub fn digest(&self) -> Option<&Digest> {
        match &self.target {
            Target::Tag(_) => None,
            Target::Digest(digest) => Some(digest),
        }
    }

    pub fn pinned(&self, digest: Digest) -> Self {
        Self { target: Target::Digest(digest), ..self.clone() }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.digest().is_some() { '@' } else { ':' };
        write!(f, "{}/{}{separator}{}", self.registry, self.repository, self.target)
    }
}

/// Unlike an image's name, this has no default registry: a slip must not fetch code from a stranger.
pub fn parse_reference(text: &str) -> Result<Reference> {
    let parse = || {
        let (registry, rest) = text.split_once('/')?;
        let (name, digest) = split_off(rest, '@');
        let (repository, tag) = split_off(name, ':');
        let target = match digest {
            Some(digest) => Target::Digest(Digest::parse(digest).ok()?),
            None => Target::Tag(tag.unwrap_or("latest").into()),
        };
        let registry = if registry == DOCKER_HUB_INDEX { DOCKER_HUB } else { registry };
        let owner = if registry == DOCKER_HUB && !repository.contains('/') { "library/" } else { "" };
        let is_valid = is_registry(registry) && is_repository(repository) && tag.is_none_or(is_tag);
        is_valid.then(|| Reference { registry: registry.into(), repository: format!("{owner}{repository}"), target })
    };
    parse().with_context(|| format!("{text:?} is not of the form REGISTRY/REPOSITORY[:TAG][@sha256:DIGEST]"))
}

pub(super) fn split_off(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(first, rest)| (first, Some(rest)))
}

fn is_registry(text: &str) -> bool {
    (text.contains(['.', ':']) || text == "localhost")
        && text.chars().all(|c| c.is_ascii_alphanumeric() || ".-:[]".contains(c))
        && url::Url::parse(&format!("https://{text}")).is_ok()
}

fn is_repository(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator = |run: &str| matches!(run, "." | "_" | "__") || run.chars().all(|c| c == '-');
    let is_component =
        |part: &str| part.starts_with(is_plain) && part.ends_with(is_plain) && part.split(is_plain).all(is_separator);
    text.len() <= 255 && text.split('/').all(is_component)
}

fn is_tag(text: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    text.len() <= 128 && text.starts_with(is_word) && text.chars().all(|c| is_word(c) || ".-".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_names_its_registry() {
        let digest = Digest::of(b"");
        for (text, meaning) in [
            ("registry.test/team/a--b__c.d:V_1.0-x", "registry.test/team/a--b__c.d:V_1.0-x"),
            ("localhost/aws", "localhost/aws:latest"),
            ("[::1]:5000/aws:v1", "[::1]:5000/aws:v1"),
            ("index.docker.io/aws", "docker.io/library/aws:latest"),
            (&format!("a.test:1/b:v1@{digest}"), &format!("a.test:1/b@{digest}")),
        ] {
            assert_eq!(parse_reference(text).unwrap().to_string(), meaning);
        }
        let registries = ["", "aws", "aws:v1.2", "team/aws:v1", "https://a.test/b", "me@a.test/b", "a.test:99999/b"];
        let rests = ["", "../b", "a//b", "B", "a..b", "b-", "b?c", "b:", "b:..", "b:a/c", "b:é", "b@sha256:00"];
        for bad in registries.map(String::from).into_iter().chain(rests.map(|rest| format!("a.test/{rest}"))) {
            assert!(parse_reference(&bad).is_err(), "{bad}");
        }
    }
}
