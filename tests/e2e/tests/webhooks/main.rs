//! Validation, defaults, conversion and storage migration, through a real API server.

mod admission;
mod cron;
mod fixtures;
mod gate;
mod migration;
mod offline;
mod replicas;
mod server;
mod uninstall;
