//! What the host believes the cluster holds: shared watches, with its own writes laid over them.

mod answers;
pub mod budget;
pub mod store;
pub mod subscribers;
pub mod view;
pub mod watch;
pub mod watches;
