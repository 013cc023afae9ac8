//! Runs `reads.json`. A case finds `NAMESPACE/NAME`s, or null where its query is refused.

use crate::servers::{self, Server};
use serde::Deserialize;
use windlass_core::{
    api::request::{Method, Request, Selection, WriteRequest, escape},
    k8s::{
        json,
        key::Key,
        object::Object,
        selector::{FieldSelector, LabelSelector},
    },
};
use windlass_e2e::Value;

#[derive(Deserialize)]
struct Table {
    objects: Vec<Value>,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    case: String,
    query: Query,
    found: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Query {
    kind: String,
    namespace: String,
    name: Option<String>,
    label_selector: LabelSelector,
    field_selector: String,
}

impl Query {
    fn selection(&self) -> Selection {
        let all = Selection::new(&servers::kind(&self.kind).into(), &self.namespace, self.label_selector.clone());
        Selection { name: self.name.as_deref().map(Into::into), ..all }
    }
}

fn key(object: &Value) -> Key {
    Key::new(json::text(&object["metadata"]["namespace"]), json::text(&object["metadata"]["name"]))
}

fn assert_agrees<S: Server>(mut server: S, mut find: impl FnMut(&mut S, &Query) -> Option<Vec<Value>>) {
    let table: Table = serde_json::from_str(include_str!("reads.json")).unwrap();
    server.add_namespace("here");
    server.add_namespace("there");
    for object in &table.objects {
        let (kind, key) = (servers::kind(json::text(&object["kind"])), key(object));
        server.send(&Request::Write(WriteRequest::new(Method::Post, &kind, &key, object))).unwrap();
    }
    for Case { case, query, found } in table.cases {
        let keys = |objects: Vec<Value>| {
            // The other table's cases share the server.
            let own = objects.iter().map(key).filter(|key| ["", "here", "there"].contains(&&*key.namespace));
            own.map(|key| format!("{}/{}", key.namespace, key.name)).collect()
        };
        assert_eq!(find(&mut server, &query).map(keys), found, "{case}");
    }
}

#[test]
fn the_real_server_reads_as_the_table_says() {
    assert_agrees(servers::real(), |cluster, query| {
        let fields = match &*query.field_selector {
            "" => String::new(),
            fields => format!("fieldSelector={}", escape(fields)),
        };
        match cluster.request("GET", &query.selection().path(&fields), None) {
            Err(error) if error.code == 400 => None,
            list => Some(json::items(&list.unwrap()["items"]).to_vec()),
        }
    });
}

/// The host lists by namespace, name and labels, and evaluates field selectors itself.
#[test]
fn the_in_memory_cluster_reads_as_the_table_says() {
    assert_agrees(servers::in_memory(), |cluster, query| {
        let (selection, fields) = (query.selection(), FieldSelector::parse(&query.field_selector).ok()?);
        let list = cluster.send(&Request::List(&selection, None)).unwrap();
        let selected = |item: &&Value| fields.selects(&Object::parse(&item.to_string(), &selection.kind.name).unwrap());
        Some(json::items(&list["items"]).iter().filter(selected).cloned().collect())
    });
}
