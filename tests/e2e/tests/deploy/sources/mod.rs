//! Plugin sources as people have them: TLS, logins, registries that differ from the specification, and gzip.

mod dialects;
mod gzip;
mod logins;
mod server;
mod tls;
mod token_service;
