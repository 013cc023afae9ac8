//! Read-only files that are packed into the plugin's `.wasm`. The function given to [`export!`](crate::export) may
//! read them too.
//!
//! In a native test they are the [files](crate::testing::Fake::file) of the fake that this thread used last.

use crate::{OrOutcome, Result};

#[cfg(target_arch = "wasm32")]
use crate::additions::bindings::windlass::plugin1_1_0::packed as source;
#[cfg(not(target_arch = "wasm32"))]
use native as source;

/// Every file's path: sorted, relative, and with `/` between the parts.
pub fn paths() -> Vec<String> {
    source::paths()
}

/// The file's bytes, if there is one at this path.
pub fn read(path: &str) -> Option<Vec<u8>> {
    source::read(path)
}

/// The file's text, if there is one at this path. One that is not UTF-8 stalls the parent.
pub fn read_text(path: &str) -> Result<Option<String>> {
    let text = read(path).map(String::from_utf8).transpose();
    text.or_stall("PackedFileNotText", format_args!("the packed file {path} is not text"))
}

#[cfg(not(target_arch = "wasm32"))]
pub(crate) mod native {
    use std::cell::RefCell;
    use std::collections::BTreeMap;

    thread_local!(pub static FILES: RefCell<BTreeMap<String, Vec<u8>>> = const { RefCell::new(BTreeMap::new()) });

    pub fn paths() -> Vec<String> {
        FILES.with_borrow(|files| files.keys().cloned().collect())
    }

    pub fn read(path: &str) -> Option<Vec<u8>> {
        FILES.with_borrow(|files| files.get(path).cloned())
    }
}
