//! One thread does the host's small jobs, and large ones are moved off it.
//!
//! A pass is a few steps of some microseconds each. More threads would spend longer in waking each other, and in
//! moving data between their caches, than in those steps.

use std::{num::NonZero, sync::LazyLock};
use tokio::{
    runtime::{Builder, Runtime},
    sync::Semaphore,
};

/// JSON that takes about a millisecond to work through.
const LARGE_BYTES: usize = 64 << 10;
/// Tasks between two looks at the network, so that a backlog of passes does not hide a change.
const EVENT_INTERVAL: u32 = 16;

pub fn start(threads: NonZero<usize>) -> std::io::Result<Runtime> {
    Builder::new_multi_thread().worker_threads(threads.get()).event_interval(EVENT_INTERVAL).enable_all().build()
}

/// Does a job on this much JSON. During a large one, another thread takes over the other tasks.
pub async fn run_cpu_bound<T>(bytes: usize, job: impl FnOnce() -> T) -> T {
    static CORES: LazyLock<Semaphore> =
        LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get)));
    if bytes < LARGE_BYTES {
        return job();
    }
    let _core = CORES.acquire().await;
    tokio::task::block_in_place(job)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{sync::mpsc, time::Duration};

    #[test]
    fn other_tasks_go_on_during_a_large_job() {
        let runtime = start(NonZero::<usize>::MIN).unwrap();
        let large = runtime.spawn(run_cpu_bound(LARGE_BYTES, || {
            let (ran, has_run) = mpsc::channel();
            tokio::spawn(async move { ran.send(()) });
            has_run.recv_timeout(Duration::from_secs(60))
        }));
        assert_eq!(runtime.block_on(large).unwrap(), Ok(()));
    }
}
