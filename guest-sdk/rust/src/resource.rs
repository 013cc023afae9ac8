//! Rust types that stand for Kubernetes kinds.

use crate::Crd;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::de::{DeserializeOwned, Error as _};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

/// A kind known at compile time: every k8s-openapi type, and [`Object`].
///
/// Implement it on a struct of your own to parse only the fields that you need.
pub trait Resource: DeserializeOwned {
    /// Such as `apps/v1`.
    const API_VERSION: &'static str;
    /// Such as `Deployment`.
    const KIND: &'static str;
    #[doc(hidden)]
    const CRD: Option<fn() -> Value> = None;

    /// The object's metadata.
    fn meta(&self) -> &ObjectMeta;

    /// The object's name.
    fn name(&self) -> &str {
        self.meta().name.as_deref().unwrap_or_default()
    }

    /// The object's namespace; empty at cluster scope.
    fn namespace(&self) -> &str {
        self.meta().namespace.as_deref().unwrap_or_default()
    }

    /// The value of one label.
    fn label(&self, key: &str) -> Option<&str> {
        self.meta().labels.as_ref()?.get(key).map(String::as_str)
    }

    /// The value of one annotation.
    fn annotation(&self, key: &str) -> Option<&str> {
        self.meta().annotations.as_ref()?.get(key).map(String::as_str)
    }
}

impl<T: k8s_openapi::Metadata<Ty = ObjectMeta> + DeserializeOwned> Resource for T {
    const API_VERSION: &'static str = <T as k8s_openapi::Resource>::API_VERSION;
    const KIND: &'static str = <T as k8s_openapi::Resource>::KIND;

    fn meta(&self) -> &ObjectMeta {
        self.metadata()
    }
}

/// The `spec` of a kind that the plugin defines. Its schema, doc comments and defaults become the CRD.
pub trait CustomResource: DeserializeOwned + JsonSchema {
    /// Group and version, such as `example.com/v1`.
    const API_VERSION: &'static str;
    /// Such as `MyApp`.
    const KIND: &'static str;
    /// The plugin's own status fields, or [`Empty`].
    type Status: DeserializeOwned + JsonSchema;

    /// Adds names, scope, printer columns or the scale subresource.
    fn crd(crd: Crd) -> Crd {
        crd
    }
}

/// An object of a kind that the plugin defines.
#[non_exhaustive]
pub struct Object<S: CustomResource> {
    /// Name, namespace, labels and so on.
    pub metadata: ObjectMeta,
    /// What the user asked for.
    pub spec: S,
    /// The stored status. A status type with required fields gives `None` until the plugin has returned one.
    pub status: Option<S::Status>,
}

impl<S: CustomResource> Object<S> {
    /// An object from its parts, as a [converter](crate::webhook::Version::object) returns one.
    pub fn new(metadata: ObjectMeta, spec: S, status: Option<S::Status>) -> Self {
        Self { metadata, spec, status }
    }
}

impl<S: CustomResource> Resource for Object<S> {
    const API_VERSION: &'static str = S::API_VERSION;
    const KIND: &'static str = S::KIND;
    const CRD: Option<fn() -> Value> = Some(crate::crd::definition::<S>);

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }
}

impl<'de, S: CustomResource> Deserialize<'de> for Object<S> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Stored<S> {
            #[serde(default)]
            metadata: ObjectMeta,
            spec: Option<S>,
            status: Option<Map<String, Value>>,
        }

        let Stored { metadata, spec, status } = Stored::<S>::deserialize(deserializer)?;
        let spec = match spec {
            Some(spec) => spec,
            None => S::deserialize(Value::Object(Map::new())).map_err(|e| D::Error::custom(format!("spec: {e}")))?,
        };
        // The host's fields arrive before the plugin's. Any other mismatch is reported: it may hide recorded state.
        let only_the_hosts = status.iter().flat_map(Map::keys).all(|k| k == "observedGeneration" || k == "conditions");
        let status = match status.map(|status| S::Status::deserialize(Value::Object(status))).transpose() {
            Ok(status) => status,
            Err(_) if only_the_hosts => None,
            Err(error) => return Err(D::Error::custom(format!("status: {error}"))),
        };
        Ok(Self { metadata, spec, status })
    }
}

impl<S: CustomResource<Status: Serialize> + Serialize> Serialize for Object<S> {
    fn serialize<W: Serializer>(&self, serializer: W) -> Result<W::Ok, W::Error> {
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("apiVersion", S::API_VERSION)?;
        object.serialize_entry("kind", S::KIND)?;
        object.serialize_entry("metadata", &self.metadata)?;
        object.serialize_entry("spec", &self.spec)?;
        if let Some(status) = &self.status {
            object.serialize_entry("status", status)?;
        }
        object.end()
    }
}

/// A status or a config with no fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(description = "")]
pub struct Empty {}

/// An entry of `status.conditions`. Under managed status the host fills in the time and the generation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Condition {
    /// What the condition is about, in CamelCase.
    #[serde(rename = "type")]
    pub type_: String,
    /// True, False or Unknown.
    pub status: String,
    /// One CamelCase word for programs.
    #[serde(default)]
    pub reason: String,
    /// A sentence for people.
    #[serde(default)]
    pub message: String,
    /// When the status last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<String>,
    /// The generation that the condition describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

impl Condition {
    /// A condition that is `True` or `False`.
    pub fn new(type_: &str, status: bool, reason: &str, message: impl Into<String>) -> Self {
        Self {
            type_: type_.into(),
            status: if status { "True" } else { "False" }.into(),
            reason: reason.into(),
            message: message.into(),
            last_transition_time: None,
            observed_generation: None,
        }
    }
}
