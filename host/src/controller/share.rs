//! How many passes run at once.

use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Passes in progress, in the whole host and in one plugin. The semaphores are first come, first served
/// and a controller asks for one place at a time, so busy plugins take turns.
const HOST_PASSES: usize = 256;
const PLUGIN_PASSES: usize = 64;

#[derive(Clone)]
pub struct Share {
    host: Arc<Semaphore>,
    plugin: Arc<Semaphore>,
}

impl Share {
    pub fn of_host() -> Self {
        Self { host: Semaphore::new(HOST_PASSES).into(), plugin: Semaphore::new(PLUGIN_PASSES).into() }
    }

    pub fn for_another_plugin(&self) -> Self {
        Self { host: self.host.clone(), ..Self::of_host() }
    }

    pub(super) async fn acquire(&self) -> Option<[OwnedSemaphorePermit; 2]> {
        Some([self.plugin.clone().acquire_owned().await.ok()?, self.host.clone().acquire_owned().await.ok()?])
    }
}
