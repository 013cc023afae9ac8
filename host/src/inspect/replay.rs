//! Makes a recorded call again, with the recording in place of the cluster and the network.

use super::{recording::Recording, report::describe_ask};
use crate::{
    sandbox::{Guest, Http},
    show::{difference, line, without_query},
};
use anyhow::Result;
use console::style;
use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use std::{fmt::Write, sync::Arc};
use windlass_core::{
    pass::redact::Redactor,
    spec::{
        call::{Call, Cluster},
        contract::{Answer, Ask, Problem, Response},
        transcript::LogLine,
    },
};

const NOT_RECORDED: &str = "NotRecorded";

/// Answers in their recorded order. The last for a question serves any further asking of it.
pub(super) struct Playback(pub Mutex<Vec<(Ask, Answer)>>);

fn is_same(a: &Ask, b: &Ask) -> bool {
    let parse = |query: &str| serde_json::from_str::<Value>(query).ok();
    match (a, b) {
        (Ask::Read { query: a }, Ask::Read { query: b }) => a == b || parse(a).is_some_and(|a| Some(a) == parse(b)),
        _ => a == b,
    }
}

impl Cluster for Playback {
    fn ask<'a>(&'a self, ask: &'a Ask) -> BoxFuture<'a, Answer> {
        let mut unused = self.0.lock();
        let found: Vec<_> = (0..unused.len()).filter(|index| is_same(&unused[*index].0, ask)).take(2).collect();
        let answer = match found[..] {
            [] => Err(Problem::new(NOT_RECORDED, "the recorded call did not ask this")),
            [last] => unused[last].1.clone(),
            [first, ..] => unused.remove(first).1,
        };
        std::future::ready(answer).boxed()
    }
}

/// Secret values are masked in it, even those of a recording that has them.
#[derive(Serialize)]
pub struct Replay {
    pub same: bool,
    /// `same` holds for every byte, rather than for all that was not withheld.
    exact: bool,
    recorded: Result<Response, Problem>,
    replayed: Result<Response, Problem>,
    logs: Vec<LogLine>,
    notes: Vec<String>,
}

impl Replay {
    pub async fn run(recording: &Recording, guest: &Guest) -> Result<Self> {
        let Recording { request, transcript, withheld, .. } = recording;
        let call = Call {
            request: request.clone(),
            seed: recording.seed()?,
            limits: recording.limits.clone(),
            cluster: Arc::new(Playback(transcript.asks.clone().into())),
            http: Http::Recorded(transcript.http.clone()),
        };
        let called = guest.reconcile(call).await;
        let mut redactor = Redactor::of_call(request, &called);
        redactor.learn_returned(&recording.result);
        let (recorded, replayed) = (redactor.result(&recording.result), redactor.result(&called.result));
        let identical = called.result == recording.result;
        let same = identical || (!withheld.is_empty() && as_tree(&recorded) == as_tree(&replayed));

        let mut notes = vec![];
        if guest.digest() != recording.digest {
            notes.push(format!("This build is {:.19}, and the recorded one {:.19}", guest.digest(), recording.digest));
        }
        let is_unrecorded = |problem: Option<&Problem>| problem.is_some_and(|problem| problem.reason == NOT_RECORDED);
        let asks = called.transcript.asks.iter().filter(|(_, answer)| is_unrecorded(answer.as_ref().err()));
        let requests = called.transcript.http.iter().filter(|one| is_unrecorded(one.failure.as_ref()));
        let requests = requests.map(|one| format!("{} {}", one.method, without_query(&one.url)));
        for asked in asks.map(|(ask, _)| describe_ask(ask)).chain(requests) {
            notes.push(redactor.text(&format!("It asked for {asked}, which the recording lacks, and got an error")));
        }
        if !withheld.is_empty() {
            let effect = if same { "Those values were not compared" } else { "That may be why it differs" };
            notes.push(format!(
                "The recording leaves out {}. {effect}; --with-secrets records them",
                withheld.join("; ")
            ));
        }
        let mut logs = called.transcript.logs;
        logs.iter_mut().for_each(|log| log.message = redactor.text(&log.message));
        Ok(Self { same, exact: identical && withheld.is_empty(), recorded, replayed, logs, notes })
    }

    pub fn to_text(&self) -> Result<String> {
        let mut text = String::new();
        for log in &self.logs {
            writeln!(text, "{} {}", style(format!("{:?}:", log.level)).dim(), line(&log.message))?;
        }
        let (recorded, replayed) = (as_tree(&self.recorded), as_tree(&self.replayed));
        let conclusion = if self.same {
            serde_saphyr::to_string(&replayed)?.lines().try_for_each(|one| writeln!(text, "{}", line(one)))?;
            if self.exact { "The response is the same, byte for byte." } else { "The response is the same." }
        } else if recorded == replayed {
            "The response differs, only in Secret values or in how its JSON is written."
        } else {
            text += &difference(&recorded, &replayed)?;
            "The response differs: - is the recording, + is this run."
        };
        writeln!(text, "{}", style(conclusion).bold())?;
        self.notes.iter().try_for_each(|note| writeln!(text, "{}.", line(note)))?;
        Ok(text)
    }
}

/// With its JSON documents unfolded.
fn as_tree(result: &Result<Response, Problem>) -> Value {
    fn unfold(value: Option<&mut Value>) {
        if let Some(value) = value
            && let Some(tree) = value.as_str().and_then(|text| serde_json::from_str(text).ok())
        {
            *value = tree;
        }
    }
    let mut tree = result.as_ref().map_or_else(|problem| json!({"failure": problem}), |response| json!(response));
    unfold(tree.get_mut("status"));
    for (list, field) in [("children", "object"), ("writes", "target"), ("writes", "body")] {
        let items = tree.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        items.for_each(|item| unfold(item.get_mut(field)));
    }
    tree.sort_all_objects();
    tree
}
