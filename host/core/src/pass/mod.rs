//! The rules of a pass.

pub mod claim;
pub mod desired;
pub mod jobs;
pub mod plan;
pub mod rewrites;
pub mod status;
pub mod write;
