//! Requests to an API server, and what its refusals mean.

pub mod failure;
