//! What each member of a rolling group is to be for now. The guest returns only what they should all become, so an
//! annotation on the parent keeps the rest.

use super::{
    desired::invalid,
    write::{Action, Write},
};
use crate::{
    access::controller::ResolvedController,
    api::request::Method,
    k8s::{json, marks::ROLLING_PREFIX, object::Object},
    spec::{contract::Problem, limits::MAX_RESPONSE_BYTES},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use miniz_oxide::{deflate::compress_to_vec, inflate::decompress_to_vec_with_limit};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{collections::BTreeMap, sync::Arc};

/// An object's annotations may have 256 KiB in all.
const MAX_ANNOTATION_BYTES: usize = 192 << 10;
const COMPRESSION: u8 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    /// It has never been healthy.
    New,
    /// It has not been healthy since it was given this content.
    Changing,
    Proven,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub content: Value,
    pub stage: Stage,
    /// What it had before, until it is healthy with the new. The change may be called off before it is written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<Value>,
}

/// By kind and key.
pub type Members = BTreeMap<String, Member>;

impl ResolvedController {
    pub(super) fn members_annotation(&self) -> String {
        format!("{ROLLING_PREFIX}{}.{}", self.identity.plugin, self.identity.controller)
    }

    /// Without it, whoever may edit a parent could have the host create any object.
    fn members_seal(&self, parent: &Object, packed: &str) -> String {
        json::short_hash(format!("{} {} {} {packed}", self.sealing_key, parent.uid, self.members_annotation()))
    }

    pub(super) fn members(&self, parent: &Object) -> Members {
        let read = || {
            let annotations = parent.tree_at("metadata.annotations");
            let (seal, packed) = annotations[self.members_annotation()].as_str()?.split_once(' ')?;
            let bytes = (seal == self.members_seal(parent, packed)).then(|| STANDARD.decode(packed).ok())??;
            serde_json::from_slice(&decompress_to_vec_with_limit(&bytes, 2 * MAX_RESPONSE_BYTES).ok()?).ok()
        };
        parent.marks.has_members.then(read).flatten().unwrap_or_default()
    }

    /// Pinned, so that two passes cannot each let another member change.
    pub(super) fn record_members(&self, parent: &Arc<Object>, members: &Members) -> Result<Write, Problem> {
        let packed = STANDARD.encode(compress_to_vec(&json::to_bytes(&json!(members)), COMPRESSION));
        if packed.len() > MAX_ANNOTATION_BYTES {
            let limit = MAX_ANNOTATION_BYTES >> 10;
            return Err(invalid(format!("the children with the option rolling take over {limit} KiB when compressed")));
        }
        let text = (!members.is_empty()).then(|| format!("{} {packed}", self.members_seal(parent, &packed)));
        let mut metadata = parent.pin();
        metadata["annotations"] = json!({self.members_annotation(): text});
        Ok(Write::to(Action::Mark, &self.parent, parent, Method::MergePatch, json!({"metadata": metadata})))
    }
}
