//! One thread does the host's small jobs, and large ones are moved off it.
//!
//! A pass is a few steps of some microseconds each. More threads would spend longer in waking each other, and in
//! moving data between their caches, than in those steps.

use futures::future::BoxFuture;
use std::{
    num::NonZero,
    sync::LazyLock,
    time::{Duration, Instant, SystemTime},
};
use tokio::{
    runtime::{Builder, Runtime},
    sync::Semaphore,
};
use windlass_core::runtime;

/// Tasks between two looks at the network, so that a backlog of passes does not hide a change.
const EVENT_INTERVAL: u32 = 16;

pub fn start(threads: NonZero<usize>) -> std::io::Result<Runtime> {
    Builder::new_multi_thread().worker_threads(threads.get()).event_interval(EVENT_INTERVAL).enable_all().build()
}

/// The machine's own clocks, randomness and threads.
pub struct System;

impl runtime::Runtime for System {
    fn now(&self) -> runtime::Instant {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        runtime::Instant(ORIGIN.elapsed())
    }

    fn unix_ms(&self) -> u64 {
        now_ms()
    }

    fn seed(&self) -> [u8; 32] {
        rand::random()
    }

    fn fraction(&self) -> f64 {
        rand::random()
    }

    fn sleep(&self, time: Duration) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(time))
    }

    /// Another thread takes over the other tasks meanwhile.
    fn offload<'a>(&'a self, job: &'a mut (dyn FnMut() + Send)) -> BoxFuture<'a, ()> {
        static CORES: LazyLock<Semaphore> =
            LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get)));
        Box::pin(async move {
            let _core = CORES.acquire().await;
            tokio::task::block_in_place(job);
        })
    }
}

pub async fn run_cpu_bound<T: Send>(bytes: usize, job: impl FnOnce() -> T + Send) -> T {
    <dyn runtime::Runtime>::run_cpu_bound(&System, bytes, job).await
}

pub fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64)
}

/// As Go programs do. Behind a gateway with no HTTP/2, each watch takes a connection.
pub fn raise_open_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{sync::mpsc, time::Duration};

    #[test]
    fn other_tasks_go_on_during_a_large_job() {
        let runtime = start(NonZero::<usize>::MIN).unwrap();
        let large = runtime.spawn(run_cpu_bound(usize::MAX, || {
            let (ran, has_run) = mpsc::channel();
            tokio::spawn(async move { ran.send(()) });
            has_run.recv_timeout(Duration::from_secs(60))
        }));
        assert_eq!(runtime.block_on(large).unwrap(), Ok(()));
    }
}
