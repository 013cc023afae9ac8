//! The Helm chart, Plugin resources, registries, signatures and monitoring.

mod chart;
mod command_line;
mod fixtures;
mod monitoring;
mod oci;
mod registry;
mod resources;
mod signatures;
