//! Failures that must show, loops that must slow down, and guests that must not stop the host.

mod checks;
mod events;
mod finalizers;
mod lasting;
mod limits;
mod loops;
mod pause;
mod quota;
mod reasons;
mod secrets;
mod throttling;
