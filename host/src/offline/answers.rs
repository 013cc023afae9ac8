//! A guest whose HTTP requests and discovery get the answers that its case gives.

use super::discovery::{Discovering, Discovery};
use crate::sandbox::{Connected, Guest};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use std::sync::Arc;
use windlass_core::spec::{
    call::{Call, Called, Component, HttpMode},
    transcript::Exchange,
};

pub struct Answered {
    guest: Connected,
    discovery: Arc<Discovery>,
    /// Each with whether it has been used.
    answers: Mutex<Vec<(Exchange, bool)>>,
}

fn same_request(one: &Exchange, other: &Exchange) -> bool {
    one.method == other.method && one.url == other.url
}

impl Answered {
    pub fn new(guest: &Guest, answers: &[Exchange], discovery: Discovery) -> Self {
        let answers = Vec::from_iter(answers.iter().map(|answer| (answer.clone(), false))).into();
        Self { guest: Connected(guest.clone(), None), discovery: discovery.into(), answers }
    }

    pub fn unused(&self) -> usize {
        self.answers.lock().iter().filter(|(_, used)| !used).count()
    }

    pub fn use_up(&self, sent: &Exchange) {
        let mut answers = self.answers.lock();
        if let Some((_, used)) = answers.iter_mut().find(|(answer, used)| !used && same_request(answer, sent)) {
            *used = true;
        }
    }
}

impl Component for Answered {
    fn digest(&self) -> &str {
        self.guest.digest()
    }

    /// The last answer to a request serves any further sending of it.
    fn reconcile(&self, call: Call) -> BoxFuture<'_, Called> {
        let answers = self.answers.lock();
        let is_last = |index: usize, one| !answers[index + 1..].iter().any(|(later, _)| same_request(one, later));
        let left = answers.iter().enumerate().filter(|(index, (answer, used))| !used || is_last(*index, answer));
        let http = HttpMode::Recorded(left.map(|(_, (answer, _))| answer.clone()).collect());
        let cluster = Arc::new(Discovering(self.discovery.clone(), call.cluster));
        self.guest.reconcile(Call { http, cluster, ..call })
    }
}
