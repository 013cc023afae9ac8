//! A value that tasks can wait on, under any executor.

use event_listener::Event;
use parking_lot::Mutex;

#[derive(Default)]
pub struct Signal<T> {
    value: Mutex<T>,
    changed: Event,
}

impl<T> Signal<T> {
    pub fn read<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        read(&self.value.lock())
    }

    pub fn update<R>(&self, update: impl FnOnce(&mut T) -> R) -> R {
        let result = update(&mut self.value.lock());
        self.changed.notify(usize::MAX);
        result
    }

    /// A change that `check` makes wakes nobody.
    pub async fn wait_for<R>(&self, mut check: impl FnMut(&mut T) -> Option<R>) -> R {
        loop {
            let changed = {
                let mut value = self.value.lock();
                match check(&mut value) {
                    Some(result) => return result,
                    None => self.changed.listen(),
                }
            };
            changed.await;
        }
    }
}

/// A flag for one waiter. Raising it twice is as raising it once.
impl Signal<bool> {
    pub fn raise(&self) {
        self.update(|is_raised| *is_raised = true);
    }

    pub async fn raised(&self) {
        self.wait_for(|is_raised| std::mem::take(is_raised).then_some(())).await;
    }
}
