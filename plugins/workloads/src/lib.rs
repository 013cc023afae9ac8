//! What the workload plugins share. [`Pass`] is the way in for a kind that rolls out ReplicaSets.

mod fleet;
mod pass;
mod progress;
pub mod quantity;
mod response;
pub mod set;
pub mod spec;
pub mod status;
pub mod template;

pub use fleet::Fleet;
pub use pass::{Pass, Stage, UNFINISHED, is_shared, old_pods_kind};
pub use progress::Progress;
