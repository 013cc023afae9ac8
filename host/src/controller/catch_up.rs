//! A second thread for the passes that check every parent after a start, which are all work and no waiting.

use crate::runtime;
use std::{num::NonZero, sync::LazyLock};
use tokio::{
    runtime::{Handle, Runtime},
    sync::{Semaphore, SemaphorePermit},
};
use windlass_core::pass::{
    queue::{Cause, Turn},
    worker::Worker,
};

/// A shorter queue is gone before another thread would pay.
const BACKLOG: usize = 256;
/// Half of a controller's usual passes.
static PLACES: Semaphore = Semaphore::const_new(8);
static THREAD: LazyLock<Option<Runtime>> = LazyLock::new(|| {
    std::thread::available_parallelism().ok().filter(|cores| cores.get() > 1)?;
    runtime::start(NonZero::<usize>::MIN).ok()
});

/// A place on that thread, if this turn is to run there. A parent with news would mostly wait for its writes.
pub fn place_for(worker: &Worker, turn: &Turn) -> Option<(&'static Handle, SemaphorePermit<'static>)> {
    (turn.cause == Cause::Load && worker.load().0 >= BACKLOG).then_some(())?;
    let place = PLACES.try_acquire().ok()?;
    worker.reconciler().parents.get(&turn.key).filter(|parent| !parent.is_unseen())?;
    Some((THREAD.as_ref()?.handle(), place))
}
