//! Equal values, stored once.

use parking_lot::Mutex;
use std::{borrow::Borrow, collections::HashSet, hash::Hash, sync::Arc};

pub struct Interner<T: ?Sized>(Mutex<Option<Table<T>>>);

struct Table<T: ?Sized> {
    values: HashSet<Arc<T>, foldhash::fast::RandomState>,
    /// At this size, the values that nobody else holds are dropped.
    sweep_at: usize,
}

impl<T: ?Sized + Hash + Eq> Interner<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub fn share(&self, value: impl Borrow<T> + Into<Arc<T>>) -> Arc<T> {
        let mut table = self.0.lock();
        let Table { values, sweep_at } = table.get_or_insert_with(|| Table { values: HashSet::default(), sweep_at: 0 });
        if let Some(found) = values.get(value.borrow()) {
            return found.clone();
        }
        if values.len() >= *sweep_at {
            values.retain(|value| Arc::strong_count(value) > 1);
            *sweep_at = values.len() * 2 + 64;
        }
        let value = value.into();
        values.insert(value.clone());
        value
    }
}

/// For text that many objects have, such as a namespace or a label's key.
pub fn word(text: &str) -> Arc<str> {
    static WORDS: Interner<str> = Interner::new();
    WORDS.share(text)
}

#[test]
fn a_value_is_shared_while_it_is_held_and_forgotten_afterwards() {
    let words = Interner::<str>::new();
    let (held, dropped) = (words.share("held"), Arc::downgrade(&words.share("dropped")));
    (0..1000).for_each(|number| drop(words.share(&*number.to_string())));
    assert!(Arc::ptr_eq(&held, &words.share("held")));
    assert!(dropped.upgrade().is_none());
}
