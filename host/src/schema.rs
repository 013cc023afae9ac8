//! Validates a custom resource against its schema, after the core's defaults and pruning.

use jsonschema::Validator;
use serde_json::Value;
use windlass_core::{
    k8s::{json, kind::KindName},
    simulation::cluster::{self, Admission, Flaw},
};

pub struct Schema {
    structure: cluster::Schema,
    /// `None` for a schema that only the API server can read, such as one with a Go-only pattern.
    validator: Option<Validator>,
}

impl Schema {
    pub fn find(kind: &KindName, crds: &[Value]) -> Option<Self> {
        let structure = cluster::Schema::find(kind, crds)?;
        let validator = jsonschema::draft4::options().should_validate_formats(false).build(&structure.tree).ok();
        Some(Self { structure, validator })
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
        self.structure.admit(object, strict)?;
        self.validate(object)
    }

    fn schema(&self) -> Option<&Value> {
        self.structure.schema()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_nullable_field_may_be_null_but_not_of_another_type() {
        let tree = json!({"type": "object", "properties": {"size": {"type": "integer", "nullable": true}}});
        let versions = json!([{"name": "v1", "schema": {"openAPIV3Schema": tree}}]);
        let crd = json!({"spec": {"group": "a.io", "names": {"kind": "A"}, "versions": versions}});
        let schema = Schema::find(&KindName::new("a.io/v1", "A"), &[crd]).unwrap();
        schema.admit(&mut json!({"size": null}), true).unwrap();
        assert_eq!(schema.admit(&mut json!({"size": "big"}), true).unwrap_err().pointer, "/size");
    }
}
