//! Plugins from the `.wasm` files in a folder.
//!
//! Polling follows a ConfigMap volume's symlink swap and works on any file system; notifications do neither.

use super::{
    document, missing,
    registry::{Origin, Plugins},
    version::{Offer, is_machine_fault, read_wasm},
};
use anyhow::{Context, Result, anyhow};
use std::{
    collections::BTreeMap,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};
use tokio::{sync::watch, time::Instant};
use windlass_core::spec::document::InvalidDocument;

const POLL: Duration = Duration::from_millis(250);
/// For a file that could not be read, though it has not changed.
const REREAD: Duration = Duration::from_secs(2);

type Stamp = Option<(u64, u64, i64, i64)>;

#[derive(Default)]
struct Listing {
    /// For each component, the stamps of it and of its document.
    components: BTreeMap<PathBuf, [Stamp; 2]>,
    /// The folders that have no visible file of any kind.
    empty: Vec<PathBuf>,
}

struct Offered {
    stamps: [Stamp; 2],
    reread_at: Option<Instant>,
}

fn stamps(wasm: &Path) -> [Stamp; 2] {
    [wasm, &document::beside(wasm)]
        .map(|path| path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec())))
}

fn scan(folders: &[PathBuf]) -> Result<Listing> {
    let mut listing = Listing::default();
    for folder in folders {
        let mut has_files = false;
        for entry in folder.read_dir().with_context(|| format!("cannot read the plugin folder {}", folder.display()))? {
            let path = entry?.path();
            if path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) || !path.is_file() {
                continue;
            }
            has_files = true;
            if path.extension().is_some_and(|extension| extension == "wasm") {
                listing.components.insert(path.clone(), stamps(&path));
            }
        }
        listing.empty.extend((!has_files).then(|| folder.clone()));
    }
    Ok(listing)
}

/// Fails only if a folder cannot be read at the start. Later, the plugins keep running without it.
pub async fn follow(folders: Vec<PathBuf>, plugins: &Arc<Plugins>) -> Result<()> {
    let first = scan(&folders)?;
    let (empty, emptied) = watch::channel(first.empty.clone());
    tokio::join!(poll(&folders, first, plugins, empty), missing::follow(plugins, emptied));
    Ok(())
}

async fn poll(folders: &[PathBuf], mut previous: Listing, plugins: &Arc<Plugins>, empty: watch::Sender<Vec<PathBuf>>) {
    let mut offered = BTreeMap::new();
    let mut unreadable = false;
    loop {
        match scan(folders) {
            Ok(current) => {
                reconcile(&mut offered, &previous, &current, plugins).await;
                if current.empty == previous.empty && current.empty != *empty.borrow() {
                    empty.send_replace(current.empty.clone());
                }
                if current.components.keys().all(|path| offered.contains_key(path)) {
                    plugins.mark_sources_read();
                }
                (previous, unreadable) = (current, false);
            }
            Err(error) if !std::mem::replace(&mut unreadable, true) => {
                tracing::error!("{error:#}");
                for (path, offered) in &mut offered {
                    offered.reread_at = Some(Instant::now());
                    if let Ok(name) = document::name_of(path) {
                        plugins.offer(Origin::File, &name, Err(anyhow!("{error:#}")));
                    }
                }
            }
            Err(_) => {}
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Acts on what has looked the same twice running, so that a copy in progress is let finish.
async fn reconcile(
    offered: &mut BTreeMap<PathBuf, Offered>,
    Listing { components: previous, .. }: &Listing,
    Listing { components: current, .. }: &Listing,
    plugins: &Arc<Plugins>,
) {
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
        let stands =
            |offered: &Offered| offered.stamps == *stamp && offered.reread_at.is_none_or(|at| Instant::now() < at);
        if offered.get(path).is_some_and(stands) || previous.get(path) != Some(stamp) {
            continue;
        }
        let file = path.clone();
        let read = move || (read_wasm(&file), document::read_beside(&file).context(InvalidDocument));
        let Ok((wasm, spec)) = tokio::task::spawn_blocking(read).await else { continue };
        // Otherwise the code and the document may be from either side of a swap.
        if stamps(path) != *stamp {
            continue;
        }
        let may_pass = wasm.as_ref().is_err_and(is_machine_fault) || spec.as_ref().is_err_and(is_machine_fault);
        let reread_at = may_pass.then(|| Instant::now() + REREAD);
        offered.insert(path.clone(), Offered { stamps: *stamp, reread_at });
        let name = document::name_of(path).inspect_err(|error| tracing::error!(file = %path.display(), "{error:#}"));
        let Ok(name) = name else { continue };
        let is_twin = |other: &&PathBuf| *other != path && document::name_of(other).is_ok_and(|other| other == name);
        let offer = match current.keys().find(is_twin) {
            Some(twin) => Err(anyhow!("{} and {} both name it", path.display(), twin.display())),
            None => spec.and_then(|spec| {
                let wasm = wasm.inspect_err(|_| plugins.regrant(Origin::File, &name, &spec))?;
                Ok(Offer { wasm, spec })
            }),
        };
        plugins.offer(Origin::File, &name, offer);
    }
}
