//! The host with MyApp, and with a scripted guest that also misbehaves.

mod cache;
mod costs;
mod dev;
mod fixtures;
mod guests;
mod harness;
mod myapp;
mod operations;
mod passes;
mod plugin_folder;
mod queue;
mod recovery;
