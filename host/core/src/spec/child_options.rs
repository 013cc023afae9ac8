//! The keys of a child's `options`.

use crate::k8s::{json, kind::KindName};
use serde::Deserialize;
use std::num::NonZeroUsize;

const KEYS: [&str; 5] = ["runOnce", "duringTeardown", "keepNulls", "guards", "rolling"];
const MAX_GUARDS: usize = 1024;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChildOptions {
    pub run_once: bool,
    pub during_teardown: bool,
    pub keep_nulls: bool,
    pub guards: Vec<Guarded>,
    pub rolling: Option<Rolling>,
}

/// `KIND/NAME`, or `KIND` for every child of that kind.
#[derive(Clone, Debug, Deserialize)]
pub struct Guarded(String);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Rolling {
    pub group: String,
    #[serde(default = "one")]
    pub max_unavailable: NonZeroUsize,
}

fn one() -> NonZeroUsize {
    NonZeroUsize::MIN
}

impl Guarded {
    pub fn kind(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(kind, _)| kind)
    }

    pub fn includes(&self, kind: &KindName, name: &str) -> bool {
        self.kind() == kind.kind && self.0.split_once('/').is_none_or(|(_, only)| only == name)
    }
}

impl ChildOptions {
    /// The error completes "a child's options ...".
    pub fn parse(text: Option<&str>) -> Result<Self, String> {
        let Some(text) = text else { return Ok(Self::default()) };
        let mut options = json::parse_object(text)?;
        if let Some((key, _)) = json::members(&options).find(|(key, _)| !KEYS.contains(&key.as_str())) {
            return Err(format!("have the unknown key {key:?}; this host knows {}", KEYS.join(", ")));
        }
        json::drop_nulls(&mut options);
        let options: Self =
            serde_path_to_error::deserialize(options).map_err(|error| format!("are not valid: {error}"))?;
        if options.guards.len() > MAX_GUARDS {
            return Err(format!("have more than {MAX_GUARDS} guards"));
        }
        Ok(options)
    }
}
