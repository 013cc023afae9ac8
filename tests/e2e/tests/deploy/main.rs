//! The Helm chart, Plugin resources, registries, signatures and monitoring.

mod chart;
mod command_line;
mod compiles;
mod fixtures;
mod image;
mod kubelet;
mod monitoring;
mod oci;
mod registry;
mod resources;
mod signatures;
mod sources;
