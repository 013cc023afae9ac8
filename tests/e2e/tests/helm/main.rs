//! `windlass import helm`, on the charts in `tests/charts`. The rules themselves are tested natively, in
//! `importers/helm/test`.

mod adoption;
mod fixtures;
mod hooks;
mod import;
mod releases;
