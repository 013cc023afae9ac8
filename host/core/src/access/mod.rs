//! What a controller is, what it owns, and what it is granted.

pub mod buckets;
pub mod child_http;
pub mod controller;
pub mod dry_run;
pub mod grants;
pub mod lookup;
pub mod ownership;
pub mod webhooks;
