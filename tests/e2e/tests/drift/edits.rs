//! Writes by other field managers.

use crate::path::Field;
use windlass_e2e::*;

#[derive(Clone, Copy, Debug)]
pub enum Verb {
    Update,
    MergePatch,
    Apply,
    Scale,
}

#[derive(Clone)]
pub struct Edit {
    pub verb: Verb,
    pub fields: Vec<Field>,
}

impl Edit {
    /// `step` gives each apply a manager of its own, or it would withdraw the one before.
    pub fn make(&self, api: &Api, kind: &str, name: &str, step: usize) -> Result<(), ApiError> {
        eventually("an edit to meet no conflict", || match self.attempt(api, kind, name, step) {
            Err(conflict @ ApiError { code: 409, .. }) => Err(conflict),
            other => Ok(other.map(drop)),
        })
    }

    fn attempt(&self, api: &Api, kind: &str, name: &str, step: usize) -> Result<Value, ApiError> {
        let url = format!("{}/{name}", api.path(kind));
        let live = api.request("GET", &url, None)?;
        let edited = |mut object: Value| {
            self.fields.iter().for_each(|field| field.write(&mut object));
            object
        };
        match self.verb {
            Verb::Update => {
                let body = edited(live);
                api.request("PUT", &format!("{url}?fieldManager=kubectl-edit"), Some(("application/json", &body)))
            }
            Verb::MergePatch => {
                let mut patch = merge_patch(&live, &edited(live.clone()));
                // The patch holds whole lists, which must not be stale.
                patch["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
                api.try_patch(kind, name, &patch)
            }
            Verb::Apply => {
                let named = json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": {"name": name}});
                api.try_apply(&format!("operator-{step}"), &edited(named))
            }
            Verb::Scale => api.try_patch(kind, &format!("{name}/scale"), &edited(json!({}))),
        }
    }
}

fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Some(old), Some(new)) = (from.as_object(), to.as_object()) else { return to.clone() };
    let changed = old.keys().chain(new.keys()).filter(|key| from[key] != to[key]);
    changed.map(|key| (key, merge_patch(&from[key], &to[key]))).collect()
}
