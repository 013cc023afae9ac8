//! The answer to `windlass explain`. It shows the content of objects only when it is asked for diffs.

use super::edits::{Edit, Edits};
use crate::show::without_query;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{sync::Arc, time::Duration};
use windlass_core::{
    k8s::{health::Health, json, key::Key, object::Object},
    pass::{
        queue::Cause,
        reconciler::Reconciler,
        redact::Redactor,
        refreshes::Probed,
        status::{Verdict, timestamp},
        trace::{CallRecord, Fate, Step, Trace},
        write::Action,
    },
    spec::{
        contract::{Answer, Ask, Phase, Problem, Update},
        transcript::{Exchange, LogLine},
    },
};

/// A pass and its number, which is 0 for a dry run.
pub type Numbered = (u64, Arc<Trace>);

/// One controller's dealings with the parent.
pub struct Findings {
    pub reconciler: Arc<Reconciler>,
    pub key: Key,
    pub passes: Vec<Numbered>,
}

impl Findings {
    /// Those that the parent has, and those that its passes wrote.
    pub fn secrets(&self) -> Vec<Arc<Object>> {
        let steps = self.passes.iter().flat_map(|(_, trace)| &trace.steps).filter(|step| step.kind.name.is_secret());
        let live = self.reconciler.parents.get(&self.key).map(|parent| self.reconciler.secrets_of(&parent));
        live.into_iter().flatten().chain(steps.flat_map(|step| step.sides.clone().into_iter().flatten())).collect()
    }
}

const MAX_DEPTH: usize = 5;
const MAX_DIFFS: usize = 20;
const MAX_NAMES: usize = 10;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub parent: String,
    pub plugin: String,
    pub controller: String,
    pub exists: bool,
    /// What stands between it and Ready, as of the last pass.
    pub waits_for: Option<Problem>,
    pub children: Vec<Node>,
    /// The children that the last pass wanted and did not make.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<Node>,
    /// Oldest first.
    pub passes: Vec<PassReport>,
}

#[derive(Serialize, Deserialize)]
pub struct Node {
    pub object: String,
    /// `Healthy`, `Progressing` or `Failed`.
    pub health: String,
    pub why: Option<String>,
    #[serde(default)]
    pub wave: i32,
    /// Where a child is itself a parent on this host.
    pub children: Vec<Node>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PassReport {
    /// `None` for a dry run made for this answer.
    pub number: Option<u64>,
    pub at: String,
    pub trigger: String,
    /// What others changed in the parent since the pass before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edit: Option<Edit>,
    pub phase: Option<Phase>,
    pub digest: Option<String>,
    pub guest_seconds: Option<f64>,
    pub read: Vec<String>,
    pub logs: Vec<LogLine>,
    pub written: Vec<Entry>,
    pub skipped: Vec<Entry>,
    /// `Ready`, `Reconciling`, `Stalled`, `Paused` or `Abandoned`.
    pub result: String,
    pub problem: Option<Problem>,
    pub next: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub what: String,
    pub why: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub diff: Vec<String>,
}

impl Explanation {
    pub(super) fn new(findings: &Findings, all: &[Arc<Reconciler>], diffs: bool) -> Self {
        let (Findings { reconciler, key, passes }, secrets) = (findings, findings.secrets());
        let edits = diffs.then(|| Edits::new(passes, &secrets));
        let unmade = passes.last().into_iter().flat_map(|(_, trace)| &trace.steps);
        let missing =
            unmade.filter(|step| step.action == Action::Create && step.fate != Fate::Written).map(|step| Node {
                object: format!("{} {}", step.kind.name.kind, step.key),
                health: "Missing".into(),
                why: Some(
                    if matches!(step.fate, Fate::Failed(_)) { "it was refused" } else { "it is not made yet" }.into(),
                ),
                wave: step.wave,
                children: vec![],
            });
        let earlier = [None].into_iter().chain(passes.iter().map(Some));
        let report = |((number, trace), earlier): (&Numbered, Option<&Numbered>)| PassReport {
            edit: edits.as_ref().zip(earlier).and_then(|(edits, (_, earlier))| edits.between(earlier, trace)),
            ..PassReport::new(*number, trace, edits.as_ref(), &secrets)
        };
        let passes: Vec<_> = passes.iter().zip(earlier).map(report).collect();
        let (controller, parent) = (&reconciler.controller, reconciler.parents.get(key));
        Self {
            parent: format!("{} {key}", controller.parent.name.kind),
            plugin: controller.identity.plugin.clone(),
            controller: controller.identity.controller.clone(),
            exists: parent.is_some(),
            missing: missing.filter(|_| parent.is_some()).collect(),
            waits_for: passes.last().and_then(|pass| pass.problem.clone()).filter(|_| parent.is_some()),
            children: parent.map(|parent| tree(reconciler, &parent, all, &mut vec![])).unwrap_or_default(),
            passes,
        }
    }
}

/// `ancestors` are UIDs. Owner references can form a ring.
fn tree(reconciler: &Reconciler, parent: &Object, all: &[Arc<Reconciler>], ancestors: &mut Vec<Box<str>>) -> Vec<Node> {
    if ancestors.len() >= MAX_DEPTH || ancestors.contains(&parent.uid) {
        return vec![];
    }
    ancestors.push(parent.uid.clone());
    let mut nodes = vec![];
    for (kind, children) in reconciler.controller.children.iter().zip(reconciler.observed(parent, &Probed::default())) {
        let name = &kind.kind.name;
        for child in children {
            let (health, why) = match Health::at(name, &child, reconciler.runtime.unix_ms()) {
                Health::Healthy => ("Healthy", None),
                Health::Progressing(why) => ("Progressing", Some(why)),
                Health::Failed(why) => ("Failed", Some(why)),
            };
            let below = all.iter().filter(|other| other.controller.parent.name.same_objects(name));
            let children = below.flat_map(|other| tree(other, &child, all, ancestors)).collect();
            let object = format!("{} {}", name.kind, child.key);
            nodes.push(Node { object, health: health.into(), why, wave: child.marks.wave, children });
        }
    }
    ancestors.pop();
    nodes
}

impl PassReport {
    fn new(number: u64, trace: &Trace, edits: Option<&Edits>, secrets: &[Arc<Object>]) -> Self {
        let (result, problem) = match trace.verdict.clone() {
            Some(Verdict::Ready) => ("Ready", None),
            Some(Verdict::Reconciling(why)) => ("Reconciling", Some(why)),
            Some(Verdict::Stalled(why)) => ("Stalled", Some(why)),
            Some(Verdict::Paused) => {
                ("Paused", Some(Problem::new("Paused", "the annotation windlass.dev/paused is set")))
            }
            None => ("Abandoned", Some(Problem::new("Stale", "the host's view was out of date or incomplete"))),
        };
        let next = trace.next.as_ref().map(|(delay, cause)| match delay.as_secs_f64().round() as u64 {
            0 => format!("at once: {cause}"),
            seconds => format!("after {}: {cause}", humantime::format_duration(Duration::from_secs(seconds))),
        });
        let is_budgeted = matches!(trace.next, Some((_, Cause::Retry)))
            && problem.as_ref().is_some_and(|why| why.reason == "GuestTimeout");
        let next =
            next.map(|next| next + if is_budgeted { ", or later if its plugin's CPU budget is spent" } else { "" });
        let dry_run = || "a dry run made now, since no pass is remembered in full".into();
        let mut report = Self {
            number: trace.cause.is_some().then_some(number),
            at: timestamp(trace.at_ms),
            trigger: trace.cause.as_ref().map_or_else(dry_run, ToString::to_string),
            result: result.into(),
            problem,
            next,
            ..Self::default()
        };
        trace.steps.iter().for_each(|step| report.add_step(step, edits));
        for line in &trace.blocked {
            let (what, why) = line.split_once(": ").unwrap_or((line, ""));
            report.skip(what, why);
        }
        if trace.call_was_dropped {
            report.read.push("(too large to remember)".into());
        }
        if let Some(call) = &trace.call {
            report.add_call(call, trace, secrets);
        }
        report
    }

    fn skip(&mut self, what: &str, why: &str) {
        self.skipped.push(Entry { what: what.into(), why: why.into(), diff: vec![] });
    }

    fn add_step(&mut self, step: &Step, edits: Option<&Edits>) {
        let what = format!("{} {} {}", step.action, step.kind.name.kind, step.key);
        let why = match step.action {
            Action::Create | Action::Generate => "it did not exist",
            Action::Update | Action::Recreate => "the guest wants it different",
            Action::Repair => "it had drifted",
            Action::Delete => "the guest no longer lists it",
            Action::Adopt => "it matches the parent's selector and had no controller",
            Action::Release => "it is no longer this parent's",
            Action::Mark => "the host's own labels, annotations or owner reference had to change",
            Action::Write => "the guest asked for it",
            Action::Status => "the status changed",
            Action::Finalizer => "the finalizer had to go on or come off",
        };
        match &step.fate {
            Fate::Written => {
                let rival = step.rival.as_ref().map(|rival| format!(", last edited by {rival}")).unwrap_or_default();
                let diff = edits.filter(|_| self.written.len() < MAX_DIFFS).map(|edits| edits.of_step(step));
                self.written.push(Entry { what, why: format!("{why}{rival}"), diff: diff.unwrap_or_default() });
            }
            Fate::NoChange => self.skip(&what, "it was sent, and changed nothing"),
            Fate::Failed(error) => self.skip(&what, &format!("it failed: {error}")),
            Fate::Deferred => self.skip(&what, "it waits for earlier writes, or for another wave"),
            Fate::Planned if self.number.is_none() => self.skip(&what, &format!("this is a dry run; {why}")),
            Fate::Planned => self.skip(&what, "another write failed first"),
        }
    }

    fn add_call(&mut self, call: &CallRecord, trace: &Trace, secrets: &[Arc<Object>]) {
        let transcript = &call.called.transcript;
        (self.phase, self.digest) = (Some(call.request.phase), Some(call.digest.to_string()));
        self.guest_seconds = Some(if call.called.is_reused { 0.0 } else { call.called.elapsed.as_secs_f64() });
        self.read.extend(transcript.asks.iter().map(|(ask, answer)| describe_read(ask, answer)));
        self.read.extend(transcript.http.iter().map(describe_exchange));
        self.logs.clone_from(&transcript.logs);
        if call.called.is_reused {
            self.skip("the guest", "nothing that it reads had changed, so its last response stands");
        }
        let refused =
            ["InvalidResponse", "NotGranted"].map(Some).contains(&self.problem.as_ref().map(|why| &*why.reason));
        match call.called.result.as_ref().map(|response| &response.children) {
            Ok(Some(children)) if !refused && trace.verdict.is_some() => {
                for child in children {
                    self.add_unwritten(&parse(&child.object), child.update, trace);
                }
            }
            Ok(None) => self.skip("all children", "the guest left them as they are"),
            _ => self.skip("all children", "the call gave no response that could be used"),
        }
        if transcript.asks.iter().any(|(_, answer)| answer.is_err()) {
            self.skip("pruning", "a read failed, so the list of children may be incomplete");
        }

        let redactor = Redactor::of_call(&call.request, &call.called).knowing(secrets);
        let whys = self.written.iter_mut().chain(&mut self.skipped).map(|entry| &mut entry.why);
        let logs = self.logs.iter_mut().map(|line| &mut line.message);
        whys.chain(logs).chain(&mut self.read).for_each(|text| *text = redactor.text(text));
        self.problem = self.problem.as_ref().map(|problem| redactor.problem(problem));
    }

    fn add_unwritten(&mut self, child: &Value, update: Update, trace: &Trace) {
        let (kind, name) = (json::text(&child["kind"]), json::text(&child["metadata"]["name"]));
        let namespace = child["metadata"]["namespace"].as_str().unwrap_or(&trace.parent.namespace);
        let is_it = |step: &Step| {
            step.action != Action::Status
                && step.kind.name.kind == kind
                && *step.key.name == *name
                && (step.key.namespace.is_empty() || *step.key.namespace == *namespace)
        };
        let is_blocked = |line: &String| line.starts_with(kind) && line.contains(&format!("{name}: "));
        if name.is_empty() || trace.steps.iter().any(is_it) || trace.blocked.iter().any(is_blocked) {
            return;
        }
        let why = match update {
            _ if self.phase != Some(Phase::Active) => "it needs no change, and nothing is created in this phase",
            Update::Keep => "the guest keeps it as it is",
            Update::CreateOnly => "it exists, and is only ever created",
            Update::Apply | Update::Recreate | Update::Merge => "it needs no change",
        };
        self.skip(&format!("{kind} {name}"), why);
    }
}

fn parse(document: &str) -> Value {
    serde_json::from_str(document).unwrap_or_default()
}

pub fn describe_ask(ask: &Ask) -> String {
    match ask {
        Ask::Children { kind, .. } => format!("children of kind {kind}"),
        Ask::RejectedWrites => "rejected writes".into(),
        Ask::ServerVersion => "the server's version".into(),
        Ask::Kinds { api_version } if api_version.is_empty() => "the served kinds".into(),
        Ask::Kinds { api_version } => json::clip(&format!("the kinds of {api_version}"), 512),
        Ask::Read { query } => {
            let mut query = parse(query);
            json::take(&mut query, "apiVersion");
            let kind = json::take(&mut query, "kind").unwrap_or_default();
            json::drop_nulls(&mut query);
            json::clip(&format!("{} {query}", json::text(&kind)), 512)
        }
    }
}

fn describe_read(ask: &Ask, answer: &Answer) -> String {
    let name = |document: &Arc<str>| {
        let object = parse(document);
        let names = [&object["metadata"]["name"], &object["name"], &object["gitVersion"], &object["kind"]];
        names.into_iter().find_map(Value::as_str).unwrap_or_default().to_owned()
    };
    let answer = match answer {
        Err(problem) => problem.to_string(),
        Ok(found) if found.is_empty() => "none".into(),
        Ok(found) => {
            let more = found.len().checked_sub(MAX_NAMES).filter(|more| *more > 0).map(|more| format!("{more} more"));
            found.iter().take(MAX_NAMES).map(name).chain(more).collect::<Vec<_>>().join(", ")
        }
    };
    format!("{}: {answer}", describe_ask(ask))
}

fn describe_exchange(exchange: &Exchange) -> String {
    let status = || exchange.status.unwrap_or(200).to_string();
    let answer = exchange.failure.as_ref().map_or_else(status, |problem| problem.reason.clone());
    format!("{} {}: {answer}", exchange.method, without_query(&exchange.url))
}
