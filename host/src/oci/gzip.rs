//! Components that were gzipped to fit in a ConfigMap.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use std::io::{self, Read};
use windlass_core::spec::limits::MAX_WASM_BYTES;

/// What is not gzipped comes back as it is.
pub async fn unpack(file: Bytes) -> Result<Bytes> {
    if !file.starts_with(&[0x1f, 0x8b]) {
        return Ok(file);
    }
    tokio::task::spawn_blocking(move || {
        // Measured first, so that one which is too large takes no memory.
        let size = io::copy(&mut MultiGzDecoder::new(&*file).take(MAX_WASM_BYTES + 1), &mut io::sink());
        let size = size.context("its gzip data is damaged")?;
        ensure!(size <= MAX_WASM_BYTES, "it is larger than {} MiB when unpacked", MAX_WASM_BYTES >> 20);
        let mut wasm = vec![0; size as usize];
        MultiGzDecoder::new(&*file).read_exact(&mut wasm)?;
        Ok(wasm.into())
    })
    .await?
}
