//! What the API server does with a custom resource's schema: defaults and pruning.

use crate::{
    k8s::{json, kind::KindName},
    spec::crd,
};
use serde_json::Value;

/// What is wrong with an object, and where.
#[derive(Debug)]
pub struct Flaw {
    pub pointer: String,
    pub message: String,
}

impl Flaw {
    pub fn new(pointer: &str, why: impl std::fmt::Display) -> Self {
        let field = json::tokens(pointer).join(".");
        Self {
            pointer: pointer.into(),
            message: if field.is_empty() { why.to_string() } else { format!("{field}: {why}") },
        }
    }
}

/// What the server does with the objects of one kind: defaults, pruning and validation.
pub trait Admission: Send + Sync {
    /// With `strict`, an unknown field is refused rather than dropped.
    fn admit(&self, object: &mut Value, strict: bool) -> Result<(), Flaw>;

    /// The OpenAPI schema, which tells an apply what to merge.
    fn schema(&self) -> Option<&Value> {
        None
    }
}

/// It validates no values, since the library for that needs randomness.
pub struct Schema {
    pub tree: Value,
}

impl Schema {
    pub fn find(kind: &KindName, crds: &[Value]) -> Option<Self> {
        let definition = crds.iter().find(|definition| crd::defines(definition, kind))?;
        let name = kind.api_version.rsplit('/').next()?;
        let version = json::items(&definition["spec"]["versions"]).iter().find(|version| version["name"] == name)?;
        Some(Self { tree: version["schema"].get("openAPIV3Schema")?.clone() })
    }

    /// Fills in defaults and drops unknown fields, whose pointers it returns.
    fn complete(&self, object: &mut Value) -> Vec<String> {
        let mut unknown = vec![];
        complete(&self.tree, object, "", &mut unknown);
        unknown
    }
}

impl Admission for Schema {
    fn admit(&self, object: &mut Value, strict: bool) -> Result<(), Flaw> {
        match self.complete(object).first() {
            Some(unknown) if strict => Err(Flaw::new(unknown, "unknown field")),
            _ => Ok(()),
        }
    }

    fn schema(&self) -> Option<&Value> {
        Some(&self.tree)
    }
}

fn complete(schema: &Value, value: &mut Value, pointer: &str, unknown: &mut Vec<String>) {
    let keeps_unknown = schema["x-kubernetes-preserve-unknown-fields"] == true;
    match value {
        Value::Array(items) if schema["items"].is_object() => {
            for (index, item) in items.iter_mut().enumerate() {
                complete(&schema["items"], item, &format!("{pointer}/{index}"), unknown);
            }
        }
        // A mapping where none belongs is for validation to report.
        Value::Object(members) if schema["type"] == "object" => {
            let extra = schema.get("additionalProperties").filter(|extra| **extra != false);
            let schema_of = |key: &str| schema["properties"].get(key).or(extra);
            members.retain(|key, member| !member.is_null() || schema_of(key).is_none_or(|of| of["nullable"] == true));
            for (key, property) in json::members(&schema["properties"]) {
                if let Some(default) = property.get("default") {
                    members.entry(key).or_insert_with(|| default.clone());
                }
            }
            let is_resource = pointer.is_empty() || schema["x-kubernetes-embedded-resource"] == true;
            members.retain(|key, member| {
                let below = format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
                match schema_of(key) {
                    _ if is_resource && ["apiVersion", "kind", "metadata"].contains(&key.as_str()) => {}
                    Some(schema) => complete(schema, member, &below, unknown),
                    None if keeps_unknown => {}
                    None => {
                        unknown.push(below);
                        return false;
                    }
                }
                true
            });
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn schema(properties: Value) -> Schema {
        let tree = json!({"type": "object", "properties": properties});
        let versions = json!([{"name": "v0"}, {"name": "v1", "schema": {"openAPIV3Schema": tree}}]);
        let crd = json!({"spec": {"group": "a.io", "names": {"kind": "A"}, "versions": versions}});
        Schema::find(&KindName::new("a.io/v1", "A"), &[crd]).unwrap()
    }

    #[test]
    fn defaults_reach_wherever_the_enclosing_value_exists() {
        let port = json!({"type": "object", "properties": {"port": {"type": "integer", "default": 80}}});
        let mut defaulted = port.clone();
        defaulted["default"] = json!({});
        let schema = schema(json!({
            "absent": port, "defaulted": defaulted,
            "list": {"type": "array", "items": port}, "map": {"type": "object", "additionalProperties": port},
            "null": {"type": "integer", "default": 1}, "nullable": {"type": "integer", "default": 1, "nullable": true},
        }));
        let mut object = json!({"list": [{}, {"port": 0}], "map": {"a": {}}, "null": null, "nullable": null});
        assert!(schema.complete(&mut object).is_empty());
        let expected = json!({
            "defaulted": {"port": 80}, "list": [{"port": 80}, {"port": 0}], "map": {"a": {"port": 80}},
            "null": 1, "nullable": null,
        });
        assert_eq!(object, expected);
    }

    #[test]
    fn unknown_fields_go_unless_they_are_preserved() {
        let free = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let mut object = json!({"metadata": {"name": "a"}, "free": {"a": {"b": 1}}, "strict": {"a/b": 1}});
        let unknown = schema(json!({"free": free, "strict": {"type": "object"}})).complete(&mut object);
        assert_eq!(unknown, ["/strict/a~1b"]);
        assert_eq!(object, json!({"metadata": {"name": "a"}, "free": {"a": {"b": 1}}, "strict": {}}));
    }
}
