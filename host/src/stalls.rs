//! Notices when the whole process stood still, as under SIGSTOP or in a paused machine.

use parking_lot::Mutex;
use std::{
    sync::LazyLock,
    time::{Duration, SystemTime},
};

const TICK: Duration = Duration::from_millis(500);
/// Less than an API server takes to start.
const STALL: Duration = Duration::from_millis(1500);

/// How many there have been since the first call. The wall clock goes on while a machine is suspended.
pub fn count() -> u64 {
    static SEEN: LazyLock<Mutex<(SystemTime, u64)>> = LazyLock::new(|| {
        std::thread::spawn(|| {
            loop {
                std::thread::sleep(TICK);
                count();
            }
        });
        Mutex::new((SystemTime::now(), 0))
    });
    let (last_look, stalls) = &mut *SEEN.lock();
    *stalls += u64::from(last_look.elapsed().is_ok_and(|gap| gap > STALL));
    *last_look = SystemTime::now();
    *stalls
}
