//! Plugins from the `.wasm` files in a folder.
//!
//! Polling follows a ConfigMap volume's symlink swap and works on any file system; notifications do neither.

use super::{
    document,
    registry::{Origin, Plugins},
    version::Offer,
};
use anyhow::{Context, Result};
use std::{
    collections::BTreeMap,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

const POLL: Duration = Duration::from_millis(250);

type Stamp = Option<(u64, u64, i64, i64)>;
/// For each component, the stamps of it and of its document.
type Listing = BTreeMap<PathBuf, [Stamp; 2]>;

fn stamps(wasm: &Path) -> [Stamp; 2] {
    [wasm, &document::beside(wasm)]
        .map(|path| path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec())))
}

fn scan(folders: &[PathBuf]) -> Result<Listing> {
    let mut listing = Listing::new();
    for folder in folders {
        for entry in folder.read_dir().with_context(|| format!("cannot read the plugin folder {}", folder.display()))? {
            let path = entry?.path();
            let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            if !hidden && path.extension().is_some_and(|extension| extension == "wasm") && path.is_file() {
                listing.insert(path.clone(), stamps(&path));
            }
        }
    }
    Ok(listing)
}

/// Fails only if a folder cannot be read at the start. Later, the plugins keep running without it.
pub async fn follow(folders: Vec<PathBuf>, plugins: &Arc<Plugins>) -> Result<()> {
    let mut previous = scan(&folders)?;
    let mut offered = Listing::new();
    let mut unreadable = false;
    loop {
        match scan(&folders) {
            Ok(current) => {
                reconcile(&mut offered, &previous, &current, plugins).await;
                (previous, unreadable) = (current, false);
            }
            Err(error) if !std::mem::replace(&mut unreadable, true) => tracing::error!("{error:#}"),
            Err(_) => {}
        }
        plugins.mark_sources_read();
        tokio::time::sleep(POLL).await;
    }
}

/// Acts on what has looked the same twice running, so that a copy in progress is let finish.
async fn reconcile(offered: &mut Listing, previous: &Listing, current: &Listing, plugins: &Arc<Plugins>) {
    let gone: Vec<_> =
        offered.keys().filter(|path| !previous.contains_key(*path) && !current.contains_key(*path)).cloned().collect();
    for path in gone {
        offered.remove(&path);
        if let Ok(name) = document::name_of(&path) {
            plugins.withdraw(Origin::File, &name);
            // A file of the same name that this one had shut out gets its turn.
            offered.retain(|other, _| document::name_of(other).ok().as_ref() != Some(&name));
        }
    }
    for (path, stamp) in current {
        if offered.get(path) == Some(stamp) || previous.get(path) != Some(stamp) {
            continue;
        }
        let file = path.clone();
        let Ok(offer) = tokio::task::spawn_blocking(move || Offer::read(&file, None)).await else { continue };
        // Otherwise the code and the document may be from either side of a swap.
        if stamps(path) != *stamp {
            continue;
        }
        offered.insert(path.clone(), *stamp);
        match document::name_of(path) {
            Ok(name) => match current
                .keys()
                .find(|other| *other != path && document::name_of(other).is_ok_and(|other| other == name))
            {
                Some(twin) => plugins.offer(
                    Origin::File,
                    &name,
                    Err(anyhow::anyhow!("{} and {} both name it", path.display(), twin.display())),
                ),
                None => plugins.offer(Origin::File, &name, offer),
            },
            Err(error) => tracing::error!(file = %path.display(), "{error:#}"),
        }
    }
}
