//! Custom resources, with a schema and without.

use crate::path;
use crate::shape::{Shape, Slot};
use windlass_e2e::stage::{Value, foreign_crd, json};

const GROUP: &str = "drift.example.com";

pub fn crds() -> [Value; 2] {
    let text = json!({"type": "string"});
    let route = json!({"name": text, "host": text, "weight": {"type": "integer", "default": 1}});
    let git = json!({"url": text, "branch": {"type": "string", "default": "main"}});
    let fields = json!({
        "size": {"type": "integer"},
        "limit": {"type": "integer", "minimum": 0},
        "mode": {"type": "string", "default": "auto"},
        "routes": {
            "type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"],
            "items": {"type": "object", "required": ["name"], "properties": route},
        },
        "tags": {"type": "array", "x-kubernetes-list-type": "set", "items": text},
        "steps": {"type": "array", "items": text},
        "settings": {"type": "object", "additionalProperties": text},
        "source": {
            "type": "object",
            "properties": {"git": {"type": "object", "properties": git}, "image": text},
            "x-kubernetes-validations": [{"rule": "has(self.git) != has(self.image)", "message": "choose one source"}],
        },
        "class": {
            "type": "string", "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "is set for good"}],
        },
    });
    let mut blob = foreign_crd(GROUP, "Blob", json!({}));
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    path::set(&mut blob, "spec/versions/name=v1/schema/openAPIV3Schema", anything);
    [foreign_crd(GROUP, "Gadget", fields), blob]
}

pub fn with_schema() -> Shape {
    let (a, b) = (json!({"name": "a", "host": "a"}), json!({"name": "b", "weight": 5}));
    let source = Slot::at("spec/source")
        .member(json!([{"git": {"url": "a"}}, {"git": {"url": "b", "branch": "next"}}]))
        .values(json!([{"image": "app:1"}, {"image": "app:2"}]));
    Shape::new(&format!("{GROUP}/v1"), "Gadget", json!({"spec": {"class": "small"}}))
        .slot(Slot::at("spec/size").values(json!([0, 1, 2])))
        .slot(Slot::at("spec/mode").values(json!(["manual", "auto", ""])).optional())
        .slot(Slot::at("spec/routes").loose(json!([null, [], [a], [a, b], [b, a], [{"name": "b"}]])))
        .slot(Slot::at("spec/routes/name=c").values(json!([{"weight": 2}, {"weight": 3}])).optional())
        .slot(Slot::at("spec/tags").loose(json!([null, [], ["a"], ["a", "b"]])))
        .slot(Slot::at("spec/tags/=c").values(json!(["c"])).optional())
        .slot(Slot::at("spec/steps").values(json!([["a"], ["b", "a"], []])).optional())
        .slot(Slot::at("spec/settings").loose(json!([null, {}, {"a": "1"}, {"a": "2", "b": ""}])))
        .slot(Slot::at("spec/settings/c").values(json!(["1", "1000m"])).optional())
        .slot(source)
        .addition("spec/routes/name=theirs", json!({"name": "theirs"}))
        .addition("spec/tags/=theirs", "theirs")
        .addition("spec/settings/theirs", "1")
        .rewrite("spec/size", 9)
        .injection("spec/routes/name=injected", json!({"weight": 9}))
        .invalid("spec/limit", -1)
        .invalid("spec/source", json!({"git": {"url": "a"}, "image": "app:1"}))
        .invalid("spec/unknown", 1)
        .immutable("spec/class", "large")
}

pub fn without_schema() -> Shape {
    let (a, b) = (json!({"name": "a"}), json!({"name": "b", "port": 80}));
    Shape::new(&format!("{GROUP}/v1"), "Blob", json!({}))
        .slot(Slot::at("spec/amount").values(json!(["1", "1000m", 1, 1.5])))
        .slot(Slot::at("spec/anything").values(json!(["text", {"a": {"b": 1}}, [1, 2], false])).optional())
        .slot(Slot::at("spec/items").values(json!([[a], [a, b], [b, a], []])).optional())
        .slot(Slot::at("spec/map").loose(json!([null, {}, {"a": 1}, {"a": {}}, {"a": {"b": 1}, "c": ""}])))
        .slot(Slot::at("top").values(json!(["a", ""])).optional())
        .addition("spec/theirs", json!({"a": [1]}))
        .addition("spec/map/theirs", 1)
        .rewrite("spec/amount", "rewritten")
        .injection("spec/injected", true)
}
