//! Kubernetes' own model: objects, kinds, selectors, quantities, field ownership and health.

pub mod discovery;
pub mod drift;
pub mod field_ownership;
pub mod handover;
pub mod health;
mod interner;
pub mod json;
pub mod key;
pub mod kind;
pub mod lists;
pub mod managed_fields;
pub mod marks;
pub mod object;
pub mod obstacles;
pub mod projection;
pub mod quantity;
pub mod quirks;
pub mod quota;
pub mod selector;
pub mod stored_text;
pub mod yielded;
