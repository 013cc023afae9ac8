//! The controller contract, the faults that other hosts shipped, and the bundled ordinary plugins.
//!
//! Most tests drive `tests/guests/puppet`, whose source describes its scripts.

mod adoption;
mod children;
mod crds;
mod dead_api;
mod decorators;
mod drift;
mod fights;
mod grants;
mod lag;
mod lookups;
mod ownership;
mod refusals;
mod scale;
mod secret_sync;
mod service_per_pod;
mod uninstall;
mod webapp;
