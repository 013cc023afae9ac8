//! Reads a body whole, within the limits of a pass.

use super::exchange::failed;
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use std::sync::atomic::{AtomicUsize, Ordering};
use windlass_core::spec::{contract::Problem, limits};

const MAX_BODY_BYTES: usize = 4 << 20;
const MAX_TOTAL_BYTES: usize = 32 << 20;

/// Counts bytes as they arrive, so that parallel requests cannot together pass the total.
pub async fn read_body<B>(body: B, total: &AtomicUsize) -> Result<Bytes, Problem>
where
    B: hyper::body::Body<Data = Bytes, Error: Into<Box<dyn std::error::Error + Send + Sync>>>,
{
    let mut body = std::pin::pin!(Limited::new(body, MAX_BODY_BYTES));
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| match error.is::<LengthLimitError>() {
            true => limits::exceeded(format!("an HTTP body is larger than {} MiB", MAX_BODY_BYTES >> 20)),
            false => failed(anyhow::Error::from_boxed(error)),
        })?;
        let Some(data) = frame.data_ref() else { continue };
        if total.fetch_add(data.len(), Ordering::Relaxed) + data.len() > MAX_TOTAL_BYTES {
            return Err(limits::exceeded(format!("this pass's HTTP bodies exceed {} MiB", MAX_TOTAL_BYTES >> 20)));
        }
        bytes.extend_from_slice(data);
    }
    Ok(bytes.into())
}
