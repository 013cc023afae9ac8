//! An object together with the owners of its fields.

use super::managers::Managers;
use crate::k8s::json;
use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::Value;

#[derive(Clone, PartialEq)]
pub struct Document {
    /// Without `managedFields`.
    pub value: Value,
    pub managers: Managers,
}

impl Document {
    pub fn to_text(&self) -> String {
        // Every key is a string, so this cannot fail.
        serde_json::to_string(self).unwrap_or_default()
    }
}

impl Serialize for Document {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Metadata<'a> {
            #[serde(flatten)]
            rest: &'a Value,
            managed_fields: &'a Managers,
        }
        let mut map = serializer.serialize_map(None)?;
        for (key, member) in json::members(&self.value) {
            match key.as_str() {
                "metadata" => map.serialize_entry(key, &Metadata { rest: member, managed_fields: &self.managers })?,
                _ => map.serialize_entry(key, member)?,
            }
        }
        map.end()
    }
}
