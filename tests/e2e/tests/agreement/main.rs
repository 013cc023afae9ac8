//! The same requests go to a real API server and to the in-memory cluster, and both must answer as the tables say.
//!
//! Each SDK's own tests hold its fake to `reads.json` and `fields.json`. A fake takes no writes.

mod fields;
mod reads;
mod servers;
mod writes;
