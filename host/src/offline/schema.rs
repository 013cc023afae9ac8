//! What the API server does with a custom resource's schema: defaults, pruning and validation.

use jsonschema::Validator;
use serde_json::Value;
use windlass_core::{
    k8s::{json, kind::KindName},
    simulation::cluster::{Admission, Flaw},
    spec::crd,
};

pub struct Schema {
    tree: Value,
    /// `None` for a schema that only the API server can read, such as one with a Go-only pattern.
    validator: Option<Validator>,
}

impl Schema {
    pub fn find(kind: &KindName, crds: &[Value]) -> Option<Self> {
        let definition = crds.iter().find(|definition| crd::defines(definition, kind))?;
        let name = kind.api_version.rsplit('/').next()?;
        let version = json::items(&definition["spec"]["versions"]).iter().find(|version| version["name"] == name)?;
        let tree = version["schema"].get("openAPIV3Schema")?.clone();
        Some(Self { validator: jsonschema::draft4::options().should_validate_formats(false).build(&tree).ok(), tree })
    }

    /// Fills in defaults and drops unknown fields, whose pointers it returns.
    fn complete(&self, object: &mut Value) -> Vec<String> {
        let mut unknown = vec![];
        complete(&self.tree, object, "", &mut unknown);
        unknown
    }

    fn validate(&self, object: &Value) -> Result<(), Flaw> {
        let Some(validator) = &self.validator else { return Ok(()) };
        // The nulls that are left are those of nullable fields, which JSON Schema has no word for.
        let mut object = object.clone();
        json::drop_nulls(&mut object);
        let flaw = |error: jsonschema::ValidationError| {
            Flaw::new(&error.instance_path().to_string(), json::clip(&error.to_string(), 512))
        };
        validator.validate(&object).map_err(flaw)
    }
}

impl Admission for Schema {
    fn admit(&self, object: &mut Value, strict: bool) -> Result<(), Flaw> {
        match self.complete(object).first() {
            Some(unknown) if strict => Err(Flaw::new(unknown, "unknown field")),
            _ => self.validate(object),
        }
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
        schema.validate(&object).unwrap();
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
