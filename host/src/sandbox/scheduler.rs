//! Keeps guests that run long away from everything else.
//!
//! A call starts on its caller's thread, where most end. Once it has used its first slice it moves to a few
//! low-priority threads. Those mostly serve the call that has run least, so a big healthy call overtakes endless ones.

use futures::future::{BoxFuture, poll_fn};
use parking_lot::{Condvar, Mutex};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use tokio::sync::{Notify, oneshot};
use wasmtime::Engine;

const TICK: Duration = Duration::from_millis(2);
/// A guest yields at the second tick, because the first may come at once.
pub const TICKS_PER_SLICE: u64 = 2;
const FIRST_SLICE: Duration = TICK;
const LONG_CALL: Duration = Duration::from_millis(20);
/// One turn in so many goes to the call that has waited longest, or a stream of new calls would starve a longer one.
const FAIR_TURN: usize = 4;
/// Low enough to give way, and high enough to finish on a busy node.
pub const NICENESS: i32 = 5;

/// What one guest's calls have lately been like. While they run long they get no first slice, since many parents that
/// start together would otherwise hold every fast thread for a slice each.
#[derive(Default)]
pub struct Habit {
    runs_long: AtomicBool,
}

/// The time that a call has spent on a thread. It outlives a call that is abandoned.
#[derive(Clone, Default)]
pub struct Usage(Arc<Mutex<Duration>>);

impl Usage {
    pub fn get(&self) -> Duration {
        *self.0.lock()
    }
}

pub struct Scheduler {
    shared: Arc<Shared>,
    ticker: Thread,
}

#[derive(Default)]
struct Shared {
    /// Calls that are on a processor now. With none, the ticker sleeps.
    running: AtomicUsize,
    stopped: AtomicBool,
    queue: Mutex<Queue>,
    queued: Condvar,
}

impl Scheduler {
    pub fn start(engines: &[Engine], niceness: i32) -> std::io::Result<Self> {
        let shared = Arc::new(Shared::default());
        let ticker = thread::Builder::new().name("guest-ticker".into()).spawn({
            let (shared, engines) = (shared.clone(), engines.to_vec());
            move || shared.tick(&engines)
        })?;
        let scheduler = Self { shared, ticker: ticker.thread().clone() };
        // One processor stays free of long calls.
        for _ in 0..thread::available_parallelism().map_or(1, |cores| cores.get() - 1).clamp(1, 16) {
            let (shared, ticker) = (scheduler.shared.clone(), scheduler.ticker.clone());
            thread::Builder::new().name("guest-slow".into()).spawn(move || shared.serve(&ticker, niceness))?;
        }
        Ok(scheduler)
    }

    /// Runs a call that yields at least once a slice. `None` means that it panicked.
    pub async fn run<T: Send + 'static>(
        &self,
        habit: &Habit,
        used: &Usage,
        call: impl Future<Output = T> + Send + 'static,
    ) -> Option<T> {
        let mut task = Task { call: Box::pin(call), used: used.clone() };
        if !habit.runs_long.load(Ordering::Relaxed) {
            let first = poll_fn(|context| match self.shared.ticking(&self.ticker, || task.poll(context)) {
                Poll::Pending if task.used.get() < FIRST_SLICE => Poll::Pending,
                polled => Poll::Ready(polled),
            });
            if let Poll::Ready(output) = first.await {
                return output;
            }
        }
        let signal = Arc::new(Signal(Notify::new()));
        loop {
            let (reply, replied) = oneshot::channel();
            let (runtime, span) = (tokio::runtime::Handle::current(), tracing::Span::current());
            let turn = SlowTurn { task, waker: signal.clone().into(), runtime, span, reply };
            self.shared.queue.lock().waiting.push(Box::new(turn));
            self.shared.queued.notify_one();
            let polled;
            (task, polled) = replied.await.ok()?;
            let is_long = task.used.get() > LONG_CALL;
            if is_long || polled.is_ready() {
                habit.runs_long.store(is_long, Ordering::Relaxed);
            }
            if let Poll::Ready(output) = polled {
                return output;
            }
            signal.0.notified().await;
        }
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        let _queue = self.shared.queue.lock();
        self.shared.stopped.store(true, Ordering::SeqCst);
        self.shared.queued.notify_all();
        self.ticker.unpark();
    }
}

impl Shared {
    fn ticking<T>(&self, ticker: &Thread, work: impl FnOnce() -> T) -> T {
        if self.running.fetch_add(1, Ordering::SeqCst) == 0 {
            ticker.unpark();
        }
        let output = work();
        self.running.fetch_sub(1, Ordering::SeqCst);
        output
    }

    fn tick(&self, engines: &[Engine]) {
        loop {
            if self.running.load(Ordering::SeqCst) == 0 {
                if self.stopped.load(Ordering::SeqCst) {
                    return;
                }
                thread::park();
            }
            thread::sleep(TICK);
            engines.iter().for_each(Engine::increment_epoch);
        }
    }

    fn serve(&self, ticker: &Thread, niceness: i32) {
        // Elsewhere the priority belongs to the whole process.
        if cfg!(target_os = "linux") {
            let _ = rustix::process::nice(niceness);
        }
        let mut queue = self.queue.lock();
        while !self.stopped.load(Ordering::SeqCst) {
            let Some(turn) = queue.next() else {
                self.queued.wait(&mut queue);
                continue;
            };
            // Counted while the lock is held, so that the ticker cannot stop under this turn.
            self.ticking(ticker, || parking_lot::MutexGuard::unlocked(&mut queue, || turn.take()));
        }
    }
}

#[derive(Default)]
struct Queue {
    waiting: Vec<Box<dyn Turn>>,
    served: usize,
}

impl Queue {
    fn next(&mut self) -> Option<Box<dyn Turn>> {
        let is_fair_turn = self.served.is_multiple_of(FAIR_TURN);
        // Abandoned calls go first, as taking their turn only frees their instance.
        let rank = |turn: &dyn Turn| (!turn.is_abandoned(), (!is_fair_turn).then(|| turn.used()));
        let next = (0..self.waiting.len()).min_by_key(|&index| rank(&*self.waiting[index]))?;
        self.served = self.served.wrapping_add(1);
        Some(self.waiting.remove(next))
    }
}

struct Task<T> {
    call: BoxFuture<'static, T>,
    used: Usage,
}

impl<T> Task<T> {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Option<T>> {
        let started = Instant::now();
        let polled = catch_unwind(AssertUnwindSafe(|| self.call.as_mut().poll(context)));
        *self.used.0.lock() += started.elapsed();
        polled.map_or(Poll::Ready(None), |polled| polled.map(Some))
    }
}

/// One poll of a call on a slow thread.
trait Turn: Send {
    fn used(&self) -> Duration;
    fn is_abandoned(&self) -> bool;
    fn take(self: Box<Self>);
}

struct SlowTurn<T> {
    task: Task<T>,
    waker: Waker,
    runtime: tokio::runtime::Handle,
    span: tracing::Span,
    reply: oneshot::Sender<(Task<T>, Poll<Option<T>>)>,
}

impl<T: Send> Turn for SlowTurn<T> {
    fn used(&self) -> Duration {
        self.task.used.get()
    }

    fn is_abandoned(&self) -> bool {
        self.reply.is_closed()
    }

    fn take(self: Box<Self>) {
        let Self { mut task, waker, runtime, span, reply } = *self;
        let (_runtime, _span) = (runtime.enter(), span.enter());
        if !reply.is_closed() {
            let polled = task.poll(&mut Context::from_waker(&waker));
            let _ = reply.send((task, polled));
        }
    }
}

/// Remembers a wake-up that comes while the call is still on a slow thread.
struct Signal(Notify);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Turn for Duration {
        fn used(&self) -> Duration {
            *self
        }

        fn is_abandoned(&self) -> bool {
            false
        }

        fn take(self: Box<Self>) {}
    }

    #[test]
    fn new_calls_overtake_a_long_one_but_never_starve_it() {
        let mut queue = Queue { waiting: vec![Box::new(LONG_CALL)], served: 1 };
        let served = (0..FAIR_TURN).map(|_| {
            queue.waiting.push(Box::new(Duration::ZERO));
            queue.next().unwrap().used()
        });
        assert_eq!(Vec::from_iter(served), [Duration::ZERO, Duration::ZERO, Duration::ZERO, LONG_CALL]);
    }

    #[tokio::test]
    async fn a_guest_that_runs_long_starts_on_a_slow_thread_until_it_is_quick_again() {
        let (scheduler, habit) = (Scheduler::start(&[Engine::default()], NICENESS).unwrap(), Habit::default());
        let is_slow = || thread::current().name() == Some("guest-slow");
        let long = async move {
            let at_first = is_slow();
            thread::sleep(2 * LONG_CALL);
            tokio::task::yield_now().await;
            (at_first, is_slow())
        };
        assert_eq!(scheduler.run(&habit, &Usage::default(), long).await, Some((false, true)));

        let quick = async || scheduler.run(&habit, &Usage::default(), async move { is_slow() }).await;
        assert_eq!(quick().await, Some(true));
        // On a busy machine even this call can count as long.
        let mut tries = 0;
        while quick().await == Some(true) {
            tries += 1;
            assert!(tries < 100, "it never returned to the caller's thread");
        }
    }
}
