//! A host that cannot work says so, and recovers by itself.

mod fixtures;
mod host;
mod replicas;
mod signatures;
