//! Requests to an API server, and what its refusals mean.

pub mod client;
pub mod error;
pub mod failure;
pub mod rejection;
pub mod reply;
pub mod request;
