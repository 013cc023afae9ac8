//! Plugin projects: writing a new one, and building one into a component.

mod assets;
mod build;
mod draft;
mod go;
pub mod import;
mod language;
mod packed;
mod python;
mod rust;
mod scaffold;
mod toolchain;
mod typescript;

pub use build::{build, file_name, publish};
pub use draft::Drafts;
pub use language::Language;
pub use packed::pack;
pub use scaffold::create;

/// A project's Plugin document, relative to the project.
pub const DOCUMENT: &str = "plugin.yaml";
