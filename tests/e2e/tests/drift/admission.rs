//! A mutating webhook whose behaviour is switched child by child.

use crate::path::{self, Field};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use windlass_e2e::*;

#[derive(Clone)]
pub struct Mutation {
    pub rewrite: Field,
    pub injection: Option<Field>,
}

pub struct Admission {
    by_name: Arc<Mutex<HashMap<String, Mutation>>>,
    _webhooks: [Webhook; 2],
}

impl Admission {
    /// Both namespaces get the same.
    pub fn start(namespaces: [&Namespace; 2], resources: &[&str]) -> Self {
        let by_name = Arc::new(Mutex::new(HashMap::<String, Mutation>::new()));
        let webhooks = namespaces.map(|ns| {
            let by_name = by_name.clone();
            Webhook::mutating(ns, resources, &["CREATE", "UPDATE"], move |request| {
                let mutation = by_name.lock().get(name_of(&request["object"])).cloned();
                mutation.map_or(json!([]), |mutation| mutation.patch(&request["object"]))
            })
        });
        Self { by_name, _webhooks: webhooks }
    }

    pub fn set(&self, name: &str, mutation: Option<Mutation>) {
        match mutation {
            Some(mutation) => self.by_name.lock().insert(name.into(), mutation),
            None => self.by_name.lock().remove(name),
        };
    }
}

impl Mutation {
    fn patch(&self, object: &Value) -> Value {
        let mut mutated = object.clone();
        let rewrite = Some(&self.rewrite).filter(|field| path::get(object, &field.path).is_some());
        let injection = self.injection.as_ref().filter(|field| path::get(object, &field.path).is_none());
        rewrite.into_iter().chain(injection).for_each(|field| field.write(&mut mutated));
        let changed = mutated.as_object().unwrap().iter().filter(|(key, value)| object[key] != **value);
        changed.map(|(key, value)| json!({"op": "add", "path": format!("/{key}"), "value": value})).collect()
    }
}
