//! `windlass render`, `windlass test`, `windlass dev` on a project, and the tutorial.

mod cases;
mod dev;
mod docs;
mod faults;
mod fixtures;
mod parity;
mod render;
