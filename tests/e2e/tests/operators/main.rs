//! What a database's operator needs, and taking over what already runs.

mod adoption;
mod child_http;
mod fixtures;
mod guards;
mod migration;
mod nulls;
mod packed;
mod rolling;
mod run_once;
mod teardown;
