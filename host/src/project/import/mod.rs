//! Makes plugins of what was written for other tools.

pub mod helm;
pub mod metacontroller;
