//! CustomResourceDefinitions from Rust types.

use crate::CustomResource;
use kube_core::schema::{OptionalEnum, OptionalIntOrString, StructuralSchemaRewriter};
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, RestrictFormats};
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

/// The parts of a CRD that a schema does not give. See [`CustomResource::crd`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Crd(Value);

impl Crd {
    /// Objects of this kind have no namespace.
    pub fn cluster_scoped(mut self) -> Self {
        self.0["spec"]["scope"] = "Cluster".into();
        self
    }

    /// The name in URLs, where the regular English plural is wrong.
    pub fn plural(mut self, plural: &str) -> Self {
        self.0["spec"]["names"]["plural"] = plural.into();
        self
    }

    /// Another name that `kubectl` accepts.
    pub fn short_name(mut self, name: &str) -> Self {
        push(&mut self.0["spec"]["names"]["shortNames"], name.into());
        self
    }

    /// A column of `kubectl get`. The type is `string`, `integer`, `number`, `boolean` or `date`. `Age` comes last.
    pub fn column(mut self, name: &str, type_: &str, json_path: &str) -> Self {
        let column = json!({"name": name, "type": type_, "jsonPath": json_path});
        push(&mut self.version()["additionalPrinterColumns"], column);
        self
    }

    /// A `Ready` column that shows the condition of that name.
    pub fn ready_column(self) -> Self {
        self.column("Ready", "string", r#".status.conditions[?(@.type=="Ready")].status"#)
    }

    /// The scale subresource, from paths such as `.spec.replicas`. An autoscaler needs the selector, a string.
    pub fn scale(mut self, spec_replicas: &str, status_replicas: &str, selector: Option<&str>) -> Self {
        let scale = &mut self.version()["subresources"]["scale"];
        *scale = json!({"specReplicasPath": spec_replicas, "statusReplicasPath": status_replicas});
        if let Some(selector) = selector {
            scale["labelSelectorPath"] = selector.into();
        }
        self
    }

    /// A CEL rule on the field at this JSON pointer: `""` is the whole object, and `*` the items of a list or map.
    ///
    /// Panics if the schema has no such field.
    pub fn rule(mut self, pointer: &str, rule: &str, message: &str) -> Self {
        assert!(pointer.is_empty() || pointer.starts_with('/'), "{pointer} is not a JSON pointer, such as /spec");
        let mut schema = &mut self.version()["schema"]["openAPIV3Schema"];
        // The server refuses a CRD whose default breaks a rule, as an empty spec may.
        if pointer == "/spec"
            && schema["properties"]["spec"].as_object_mut().and_then(|s| s.remove("default")).is_some()
        {
            push(&mut schema["required"], "spec".into());
        }
        for step in pointer.split('/').skip(1) {
            let path = match step {
                "*" if schema["type"] == "array" => "/items".into(),
                "*" => "/additionalProperties".into(),
                field => format!("/properties/{field}"),
            };
            schema = schema.pointer_mut(&path).unwrap_or_else(|| panic!("the CRD has no field {pointer}"));
        }
        push(&mut schema["x-kubernetes-validations"], json!({"rule": rule, "message": message}));
        self
    }

    /// Changes anything else in the CustomResourceDefinition.
    pub fn edit(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        edit(&mut self.0);
        self
    }

    fn version(&mut self) -> &mut Value {
        &mut self.0["spec"]["versions"][0]
    }
}

pub(crate) fn definition<S: CustomResource>() -> Value {
    let (group, version) = S::API_VERSION.split_once('/').expect("API_VERSION must be GROUP/VERSION");
    let singular = S::KIND.to_lowercase();
    let mut crd = S::crd(Crd(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": S::KIND, "singular": singular, "plural": plural(&singular)},
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": root_schema(structural::<S>(), structural::<S::Status>())},
            }],
        },
    })));
    // The server shows Age by itself only while there are no columns.
    if crd.version()["additionalPrinterColumns"].as_array().is_some_and(|all| all.iter().all(|c| c["name"] != "Age")) {
        crd = crd.column("Age", "date", ".metadata.creationTimestamp");
    }
    let Crd(mut crd) = crd;
    crd["metadata"]["name"] = format!("{}.{group}", crd["spec"]["names"]["plural"].as_str().unwrap_or_default()).into();
    crd
}

fn root_schema(mut spec: Schema, mut status: Schema) -> Value {
    // The host writes a status before the plugin has returned one, so none of its fields is required or defaulted.
    status.remove("required");
    let fields = status.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(|p| p.values_mut());
    for field in fields.filter_map(Value::as_object_mut) {
        field.remove("default");
    }
    let mut root = json!({"type": "object"});
    if let Some(description) = spec.get("description") {
        root["description"] = description.clone();
    }
    // Defaults apply only inside an object that is there.
    if ["required", "oneOf", "anyOf", "x-kubernetes-validations"].iter().any(|key| spec.get(*key).is_some()) {
        root["required"] = json!(["spec"]);
    } else {
        spec.insert("default".into(), json!({}));
    }
    root["properties"] = json!({"spec": spec, "status": status});
    root
}

fn structural<T: JsonSchema>() -> Schema {
    let mut formats = RestrictFormats::default();
    formats.infer_from_meta_schema = false;
    formats.allowed_formats.extend(KNOWN_FORMATS.split(' ').map(Into::into));
    let mut schema = SchemaSettings::openapi3()
        .with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        })
        .with_transform(StructuralSchemaRewriter)
        .with_transform(OptionalEnum)
        .with_transform(OptionalIntOrString)
        .with_transform(formats)
        .with_transform(RecursiveTransform(keep_free_form_json))
        .into_generator()
        .into_root_schema_for::<T>();
    assert!(schema.get("components").is_none(), "{} is recursive, which a CRD cannot be", T::schema_name());
    schema.remove("title");
    schema
}

/// The server warns of any other format, such as schemars' `uint16`.
const KNOWN_FORMATS: &str = "int32 int64 float double byte date date-time duration email hostname ipv4 ipv6 uri uuid";

/// A `serde_json::Value` has no type and a `Map` no properties; the server would refuse the one and empty the other.
fn keep_free_form_json(schema: &mut Schema) {
    const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
    let Some(schema) = schema.as_object_mut() else { return };
    if let Some(extra @ Value::Bool(_)) = schema.get("additionalProperties").cloned() {
        schema.remove("additionalProperties");
        if extra == true {
            schema.insert(PRESERVE.into(), extra);
        }
    }
    for (key, value) in schema {
        let members = match (key.as_str(), value) {
            ("properties", Value::Object(properties)) => properties.values_mut().collect(),
            ("items" | "additionalProperties", member) => vec![member],
            _ => continue,
        };
        for member in members.into_iter().filter_map(Value::as_object_mut) {
            if !member.contains_key("type") && !member.contains_key("x-kubernetes-int-or-string") {
                member.insert(PRESERVE.into(), true.into());
            }
        }
    }
}

fn plural(singular: &str) -> String {
    match singular.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
        _ if ["s", "x", "z", "ch", "sh"].iter().any(|end| singular.ends_with(end)) => format!("{singular}es"),
        _ => format!("{singular}s"),
    }
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}
