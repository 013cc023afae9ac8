//! `windlass import metacontroller`, with the controllers and hooks in `hooks/`.

mod command;
mod fixtures;
mod protocol;
mod takeover;
