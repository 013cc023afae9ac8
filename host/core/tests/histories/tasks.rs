//! An executor whose caller chooses which task runs next.

use futures_util::{
    future::{AbortHandle, LocalBoxFuture, abortable},
    task::{ArcWake, waker_ref},
};
use std::{
    cell::RefCell,
    future::poll_fn,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

struct Woken(AtomicBool);

impl ArcWake for Woken {
    fn wake_by_ref(woken: &Arc<Self>) {
        woken.0.store(true, Relaxed);
    }
}

#[derive(Default)]
pub struct Tasks(RefCell<Vec<(Arc<Woken>, LocalBoxFuture<'static, ()>)>>);

impl Tasks {
    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) -> AbortHandle {
        let (task, handle) = abortable(task);
        self.0.borrow_mut().push((Woken(true.into()).into(), Box::pin(async { task.await.unwrap_or_default() })));
        handle
    }

    /// Polls one of the tasks that are awake, counted round and round. Returns whether there was any.
    pub fn poll(&self, choice: usize) -> bool {
        let mut tasks = self.0.borrow_mut();
        let awake = || (0..tasks.len()).filter(|index| tasks[*index].0.0.load(Relaxed));
        let Some(index) = choice.checked_rem(awake().count()).and_then(|choice| awake().nth(choice)) else {
            return false;
        };
        let (woken, mut task) = tasks.remove(index);
        drop(tasks);
        woken.0.store(false, Relaxed);
        if task.as_mut().poll(&mut Context::from_waker(&waker_ref(&woken))).is_pending() {
            self.0.borrow_mut().push((woken, task));
        }
        true
    }

    /// Each stops where it is.
    pub fn kill(&self) {
        drop(self.0.take());
    }
}

/// A point at which anything else may happen.
pub async fn pause() {
    let mut has_paused = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_paused, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
