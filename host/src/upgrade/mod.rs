//! Finding out what a version will do before it does it, and bringing it in by degrees.

pub mod archive;
pub mod diff;
pub mod gate;
pub mod rollout;
