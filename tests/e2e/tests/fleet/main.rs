//! Seeing and steering the fleet: `status`, `pause`, approval in the document, a laptop's way in, and the console.

mod approval;
mod browser;
mod console;
mod fixtures;
mod laptop;
mod status;
mod steering;
