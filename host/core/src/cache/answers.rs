//! Answers to long lists, kept for the next parent that asks the same.

use crate::access::lookup::Lookup;
use std::sync::Arc;

/// Guests choose the questions, so only the latest few are kept.
const CAPACITY: usize = 8;

#[derive(Default)]
pub struct Answers {
    /// Rises with each change to the store.
    edition: u64,
    kept: Vec<Kept>,
}

struct Kept {
    lookup: Arc<Lookup>,
    answer: Vec<Arc<str>>,
    bytes: usize,
}

impl Answers {
    pub fn outdate(&mut self) {
        self.edition += 1;
        self.kept.clear();
    }

    /// The answer, or the edition under which to [`put`](Self::put) it.
    pub fn get(&self, lookup: &Arc<Lookup>) -> Result<Vec<Arc<str>>, u64> {
        self.kept.iter().find(|kept| kept.lookup == *lookup).map(|kept| kept.answer.clone()).ok_or(self.edition)
    }

    /// `max_bytes` is for all answers together.
    pub fn put(&mut self, edition: u64, lookup: &Arc<Lookup>, answer: &[Arc<str>], max_bytes: usize) {
        if edition != self.edition {
            return;
        }
        let bytes = answer.iter().map(|object| object.len()).sum();
        self.kept.push(Kept { lookup: lookup.clone(), answer: answer.into(), bytes });
        while self.kept.len() > CAPACITY || self.kept.iter().map(|kept| kept.bytes).sum::<usize>() > max_bytes {
            self.kept.remove(0);
        }
    }
}

#[test]
fn an_answer_is_kept_only_while_it_is_current_and_there_is_room() {
    use crate::{access::grants::NamespaceScope, k8s::discovery::KIND};
    let lookup =
        |name: &str| Arc::new(Lookup { name: Some(name.into()), ..Lookup::new(&KIND, NamespaceScope::Everywhere) });
    let (mut answers, answer) = (Answers::default(), vec![Arc::from("four")]);
    let edition = answers.get(&lookup("a")).unwrap_err();
    ["a", "b", "c"].into_iter().for_each(|name| answers.put(edition, &lookup(name), &answer, 8));
    assert_eq!(["a", "b", "c"].map(|name| answers.get(&lookup(name)).is_ok()), [false, true, true]);

    answers.outdate();
    answers.put(edition, &lookup("a"), &answer, 8);
    assert!(["a", "b", "c"].iter().all(|name| answers.get(&lookup(name)).is_err()));
}
