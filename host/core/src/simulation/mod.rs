//! The cluster in memory, with faults, and hosts that run on it.

pub mod clock;
pub mod cluster;
pub mod environment;
pub mod fault;
pub mod readiness;
pub mod saboteur;
pub mod stepper;
