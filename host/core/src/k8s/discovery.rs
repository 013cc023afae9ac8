//! What a cluster is. It reaches the cache as objects of a kind that no server has, so that parents can subscribe to it.

use super::{
    kind::{Kind, KindName},
    object::Object,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::sync::{Arc, LazyLock};

pub static KIND: LazyLock<Arc<Kind>> = LazyLock::new(|| {
    let name = KindName::new("windlass.dev/v1alpha1", "Discovery");
    Kind { name, plural: "discovery".into(), namespaced: false, has_status: false }.into()
});

/// The other objects are named for an `apiVersion`, which never starts so.
pub const VERSION: &str = "/version";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServerVersion {
    pub major: u64,
    pub minor: u64,
    pub git_version: String,
}

impl ServerVersion {
    /// From the likes of `v1.33.5-eks-113cf36`, since a hosted cluster's own `minor` is not a number.
    pub fn parse(git_version: &str) -> Option<Self> {
        let mut numbers = git_version.trim_start_matches('v').split(|letter: char| !letter.is_ascii_digit());
        let mut next = || numbers.next()?.parse().ok();
        Some(Self { major: next()?, minor: next()?, git_version: git_version.into() })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServedKind {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

impl From<&Kind> for ServedKind {
    fn from(Kind { name, plural, namespaced, .. }: &Kind) -> Self {
        let KindName { api_version, kind } = name.clone();
        Self { api_version, kind, plural: plural.clone(), namespaced: *namespaced }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fact {
    Version(ServerVersion),
    Kinds(Vec<ServedKind>),
    /// An aggregated API that has not answered since the host first asked.
    Down,
}

impl Fact {
    pub fn to_object(&self, name: &str, version: u64) -> serde_json::Result<Object> {
        let metadata = json!({"name": name, "uid": name, "resourceVersion": version.to_string()});
        Object::parse(&json!({"metadata": metadata, "fact": self}).to_string(), &KIND.name)
    }

    pub fn of(object: &Object) -> Option<Self> {
        serde_json::from_value(object.value()["fact"].take()).ok()
    }
}
