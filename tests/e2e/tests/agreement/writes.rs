//! Runs `writes.yaml`.

use crate::servers::{self, Server};
use serde::Deserialize;
use std::{collections::BTreeMap, sync::Arc};
use windlass_core::{
    api::request::{Method, Request, Selection, WriteRequest},
    k8s::{json, key::Key, kind::Kind},
};
use windlass_e2e::{Value, json};

/// A request and what must come of it. In any string, `$uid` and `$version` are the object's before the step, and
/// `$firstUid` and `$firstVersion` those that it first had.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Step {
    /// One of these five is the body. That of an apply or a create is given its kind and name.
    apply: Option<Value>,
    create: Option<Value>,
    merge: Option<Value>,
    patch: Option<Value>,
    delete: Option<Value>,
    /// The field manager, by default `us`.
    by: Option<String>,
    /// The subresource.
    to: Option<String>,
    dry_run: bool,
    strict: bool,

    /// The status code, the reason and the class that the host gives the refusal, or only the class, where
    /// `windlass test` has plainer words than the server. Without it the request must succeed.
    refused: Option<String>,
    /// The host must read the refusal as "the name is taken".
    taken: bool,
    /// Whether the stored object differs afterwards, if only in its version. By default a refusal or dry run must leave it.
    changed: Option<bool>,
    gone: bool,
    /// How many objects the namespace has afterwards.
    listed: Option<usize>,
    /// Values by JSON pointer, where null is absent and `$any` is present. `/owners/MANAGER` is a manager's `fieldsV1`.
    stored: BTreeMap<String, Value>,
    reply: BTreeMap<String, Value>,
}

struct Case<'a, S> {
    server: &'a mut S,
    kind: Arc<Kind>,
    key: Key,
    first: Value,
    current: Value,
}

impl<S: Server> Case<'_, S> {
    fn run(&mut self, step: &Value) -> Result<(), String> {
        let step = self.parse(step);
        let (method, body) = self.body(&step);
        let request = WriteRequest {
            manager: step.by.as_deref().unwrap_or("us"),
            subresource: step.to.as_deref(),
            dry_run: step.dry_run,
            strict: step.strict,
            ..WriteRequest::new(method, &self.kind, &self.key, &body)
        };
        let answer = self.server.send(&Request::Write(request));
        let refusal = answer.as_ref().err();
        let refused = refusal.map(|why| match &step.refused {
            Some(class) if !class.contains(' ') => format!("{:?}", why.class()),
            _ => format!("{} {} {:?}", why.code, why.reason, why.class()),
        });
        expect(&format!("the refusal {refusal:?}"), &json!(refused), &json!(step.refused))?;
        if step.taken {
            let taken = refusal.is_some_and(|why| why.is_taken(&self.kind.plural, &self.key.name));
            expect("taken", &json!(taken), &json!(true))?;
        }
        let reply = answer.unwrap_or_default();
        if let Some(generated) = reply["metadata"]["name"].as_str() {
            self.key.name = generated.into();
        }
        expect_fields("the reply's", reply, &step.reply)?;
        self.check_stored(&step)
    }

    fn parse(&self, step: &Value) -> Step {
        let (first, current) = (&self.first["metadata"], &self.current["metadata"]);
        let values = [
            ("$uid", &current["uid"]),
            ("$version", &current["resourceVersion"]),
            ("$firstUid", &first["uid"]),
            ("$firstVersion", &first["resourceVersion"]),
        ];
        let text = values.iter().fold(step.to_string(), |text, (name, value)| text.replace(name, json::text(value)));
        serde_json::from_str(&text).unwrap()
    }

    fn body(&self, step: &Step) -> (Method, Value) {
        let named = |rest: &Value| {
            let name = &self.kind.name;
            let mut body =
                json!({"apiVersion": name.api_version, "kind": name.kind, "metadata": {"name": self.key.name}});
            json::overlay(&mut body, rest.clone());
            body
        };
        let bodies = [
            (Method::Apply, step.apply.as_ref().map(named)),
            (Method::Post, step.create.as_ref().map(named)),
            (Method::MergePatch, step.merge.clone()),
            (Method::JsonPatch, step.patch.clone()),
            (Method::Delete, step.delete.clone()),
        ];
        bodies.into_iter().find_map(|(method, body)| Some((method, body?))).expect("a step has a request")
    }

    fn check_stored(&mut self, step: &Step) -> Result<(), String> {
        let stored = match self.server.send(&Request::Get(&self.kind, &self.key)) {
            Err(why) if why.code == 404 => Value::Null,
            answer => answer.unwrap(),
        };
        let before = std::mem::replace(&mut self.current, stored.clone());
        if self.first.is_null() {
            self.first = stored.clone();
        }
        if let Some(changed) = step.changed.or((step.refused.is_some() || step.dry_run).then_some(false)) {
            expect(&format!("changed, from {before} to {stored},"), &json!(stored != before), &json!(changed))?;
        }
        if step.gone || (step.refused.is_none() && !step.dry_run) {
            expect("gone", &json!(stored.is_null()), &json!(step.gone))?;
        }
        if let Some(count) = step.listed {
            let all = Selection::new(&self.kind, &self.key.namespace, Default::default());
            let list = self.server.send(&Request::List(&all, None)).unwrap();
            expect("listed", &json!(json::items(&list["items"]).len()), &json!(count))?;
        }
        expect_fields("the stored", stored, &step.stored)
    }
}

fn expect(what: &str, found: &Value, wanted: &Value) -> Result<(), String> {
    let holds = if wanted == "$any" { !found.is_null() } else { found == wanted };
    if holds { Ok(()) } else { Err(format!("{what} is {found}, not {wanted}")) }
}

fn expect_fields(whose: &str, mut object: Value, wanted: &BTreeMap<String, Value>) -> Result<(), String> {
    let owner = |entry: &Value| {
        let operation = Some(&entry["operation"]).filter(|operation| *operation != "Apply");
        let words = [Some(&entry["manager"]), operation, entry.get("subresource")];
        (Vec::from_iter(words.into_iter().flatten().filter_map(Value::as_str)).join(" "), entry["fieldsV1"].clone())
    };
    object["owners"] = json::items(&object["metadata"]["managedFields"]).iter().map(owner).collect();
    wanted.iter().try_for_each(|(pointer, wanted)| {
        expect(&format!("{whose} {pointer}"), object.pointer(pointer).unwrap_or(&Value::Null), wanted)
    })
}

fn assert_agrees(mut server: impl Server) {
    let table: BTreeMap<String, BTreeMap<String, Vec<Value>>> =
        serde_saphyr::from_str(include_str!("writes.yaml")).unwrap();
    let cases = table.iter().flat_map(|(kind, cases)| cases.iter().map(move |case| (kind, case)));
    let mut failures = vec![];
    for (number, (kind, (name, steps))) in cases.enumerate() {
        let key = Key::new(&format!("case-{number}"), "a");
        server.add_namespace(&key.namespace);
        let (kind, first, current) = (servers::kind(kind).into(), Value::Null, Value::Null);
        let mut case = Case { server: &mut server, kind, key, first, current };
        let run = |(step, number)| case.run(step).err().map(|why| format!("{name}, step {number}: {why}"));
        failures.extend(steps.iter().zip(1..).find_map(run));
    }
    assert!(failures.is_empty(), "{} cases disagree:\n{}", failures.len(), failures.join("\n"));
}

#[test]
fn the_real_server_writes_as_the_table_says() {
    assert_agrees(servers::real());
}

#[test]
fn the_in_memory_cluster_writes_as_the_table_says() {
    assert_agrees(servers::in_memory());
}
