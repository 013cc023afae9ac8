//! Repeats passes until nothing changes, and says what keeps changing if that never happens.

use super::{
    case::Settings,
    cluster::{Id, Record, describe},
    pass::Pass,
    readiness::healthy_status,
    simulation::{Simulation, title},
    stage::{Stage, Touched, add_once, name_write},
    suite::diff,
};
use crate::yaml;
use anyhow::{Result, anyhow, bail};
use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};
use windlass_core::{
    api::failure::{Class, Failure},
    k8s::{
        json,
        key::Key,
        marks::{HASH, PLUGIN_LABEL},
        object::Object,
    },
    pass::{
        status::{Verdict, timestamp},
        write::{Action, Write},
    },
    spec::{
        contract::{Event, Phase},
        manifest::StatusOwner,
    },
};

/// Enough to roll fifty Pods one at a time.
const MAX_ROUNDS: usize = 200;
/// So that a plugin that multiplies its children is stopped early.
const MAX_NEW_OBJECTS: usize = 5_000;
/// The rounds that are searched for a cycle.
const RECENT_ROUNDS: usize = 10;

/// What a parent's last pass leaves for its next.
#[derive(Default)]
struct Memory {
    rejected: Vec<Failure>,
    events: Vec<Event>,
    /// It planned nothing for its children, and asked for no timer and no HTTP.
    idle: bool,
}

pub struct Run<'a> {
    pub simulation: Simulation<'a>,
    settings: &'a Settings,
    memories: HashMap<String, Memory>,
    stage: Stage,
    touched: Touched,
}

impl<'a> Run<'a> {
    pub fn new(simulation: Simulation<'a>, settings: &'a Settings) -> Self {
        Self { simulation, settings, memories: HashMap::new(), stage: Stage::default(), touched: Touched::default() }
    }

    pub async fn settle(&mut self) -> Result<Stage> {
        let most_objects = self.simulation.cluster.all().len() + MAX_NEW_OBJECTS;
        let mut rounds = vec![];
        loop {
            let progressed = self.round().await?;
            rounds.push(std::mem::take(&mut self.simulation.cluster.journal));
            if self.settings.passes.is_some_and(|passes| rounds.len() >= passes.get()) {
                break;
            } else if !progressed && !self.make_ready() {
                self.check_clock().await?;
                break;
            } else if rounds.len() >= MAX_ROUNDS || self.simulation.cluster.all().len() > most_objects {
                return Err(unrest(&rounds));
            }
            if let Some(old) = rounds.len().checked_sub(RECENT_ROUNDS + 1) {
                rounds[old].clear();
            }
        }
        self.stage.objects = std::mem::take(&mut self.touched).objects(&self.simulation.cluster);
        Ok(std::mem::take(&mut self.stage))
    }

    /// One pass over each parent. Returns whether another round could go differently.
    async fn round(&mut self) -> Result<bool> {
        let state = |simulation: &Simulation| (simulation.cluster.revision(), simulation.unused_answers());
        let (before, mut news) = (state(&self.simulation), false);
        self.stage.parents.clear();
        for (controller, key) in self.simulation.parents() {
            let title = title(&self.simulation.controllers, &controller, &key);
            let cluster = &mut self.simulation.cluster;
            let first = cluster.journal.len();
            let Some(pass) = Pass::look(cluster, &controller, &key, false) else { continue };
            if pass.parent.marks.paused {
                self.stage.parents.insert(title, "Paused".into());
                continue;
            }
            if let Some(pass) = pass.claim(cluster) {
                news |= self.pass(&pass, title).await?;
            }
            let managed = controller.spec.status_owner() == StatusOwner::Managed;
            for record in &self.simulation.cluster.journal[first..] {
                match self.touched.note(record, managed) {
                    Some(line) if record.changed() => self.stage.writes.push(line),
                    Some(line) => add_once(&mut self.stage.writes, line),
                    None => {}
                }
            }
        }
        let collected = self.simulation.cluster.collect_garbage();
        self.stage.writes.extend(collected.iter().map(|id| format!("garbage-collect {}", describe(id))));
        Ok(news || state(&self.simulation) != before)
    }

    /// Returns whether the guest has yet to hear of a rejected write.
    async fn pass(&mut self, pass: &Pass, title: String) -> Result<bool> {
        let memory = self.memories.entry(title.clone()).or_default();
        let evaluation = self.simulation.call(pass, &memory.rejected).await?;
        let (plan, sent) = (evaluation.plan?, evaluation.called.transcript.http);
        for request in &sent {
            let line =
                format!("{} {} {}", request.method, request.url, String::from_utf8_lossy(&request.request_body.0));
            add_once(&mut self.stage.requests, line.trim_end().into());
        }
        let timer = plan.requeue_after.map(|delay| format!("; again in {}", humantime::format_duration(delay)));
        memory.idle = plan.children.is_empty() && plan.prune.is_empty() && timer.is_none() && sent.is_empty();

        let mut ending = pass.carry_out(&mut self.simulation.cluster, plan);
        for Event { warning, reason, message } in ending.events.iter().filter(|event| !memory.events.contains(event)) {
            let level = if *warning { "Warning" } else { "Normal" };
            self.stage.events.push(format!("{title}: {level} {reason}: {message}"));
        }
        let verdict = match ending.verdict {
            Verdict::Ready => "Ready".into(),
            Verdict::Paused => "Paused".into(),
            Verdict::Reconciling(problem) => format!("Reconciling ({problem})"),
            Verdict::Stalled(problem) => format!("Stalled ({problem})"),
        };
        self.stage.parents.insert(title, verdict + &timer.unwrap_or_default());
        ending.failures.retain(|failure| failure.class != Class::Stale);
        let news = evaluation.notes.saw_rejected_writes && ending.failures != memory.rejected;
        (memory.rejected, memory.events) = (ending.failures, ending.events);
        Ok(news)
    }

    /// Brings up the plugin's workloads, except those whose status the case or the plugin itself sets.
    fn make_ready(&mut self) -> bool {
        let Simulation { cluster, controllers, scripted, .. } = &mut self.simulation;
        let is_ours_to_set = |(id, object): &(&Id, &Arc<Object>)| {
            self.settings.auto_ready != Some(false)
                && !object.terminating
                && scripted.get(id) != Some(&object.generation)
                && controllers.iter().all(|controller| {
                    object.label(PLUGIN_LABEL) == Some(&controller.identity.plugin)
                        && (controller.parent.name != id.0 || controller.spec.status_owner() == StatusOwner::None)
                })
        };
        let (now, before) = (timestamp(cluster.now_ms), cluster.revision());
        let status = |(id, object): (&Id, &Arc<Object>)| {
            Some((id.clone(), object.generation, healthy_status(&id.0, object, &now)?))
        };
        for (id, generation, status) in cluster.all().filter(is_ours_to_set).filter_map(status).collect::<Vec<_>>() {
            // Built-in kinds have no schema here that could refuse it.
            let _ = cluster.merge(&id, "kube-controller-manager", &serde_json::json!({"status": status}));
            scripted.insert(id, generation);
        }
        cluster.revision() != before
    }

    /// The clock stands still in a case, which would hide a child that holds the time of its pass.
    async fn check_clock(&mut self) -> Result<()> {
        let now_ms = self.simulation.cluster.now_ms;
        self.simulation.cluster.now_ms = now_ms.saturating_add(1000);
        for (controller, key) in self.simulation.parents() {
            let title = title(&self.simulation.controllers, &controller, &key);
            let Some(memory) = self.memories.get(&title).filter(|memory| memory.idle) else { continue };
            let pass = Pass::look(&self.simulation.cluster, &controller, &key, false);
            let Some(pass) = pass.filter(|pass| pass.phase == Phase::Active && !pass.parent.marks.paused) else {
                continue;
            };
            let plan = self.simulation.peek(&pass, &memory.rejected).await?.plan.unwrap_or_default();
            if let Some(write) = plan.children.first() {
                bail!(
                    "the plugin never settles: a second later, with nothing else changed, {title} would {}",
                    name_write(write, &write.key)
                );
            }
        }
        self.simulation.cluster.now_ms = now_ms;
        Ok(())
    }
}

/// Explains rounds that did not end in rest.
fn unrest(rounds: &[Vec<Record>]) -> anyhow::Error {
    let changes: Vec<_> = rounds.iter().flatten().filter(|record| record.changed()).collect();
    // A generated child goes by its prefix.
    let family = |Record { write: Write { kind, .. }, before, after, .. }: &Record| {
        let object = before.as_ref().or(after.as_ref())?;
        let prefix = object.value()["metadata"]["generateName"].as_str().map(|prefix| format!("{prefix}*"));
        let key = Key::new(&object.key.namespace, prefix.as_deref().unwrap_or(&object.key.name));
        Some(describe(&(kind.name.clone(), key)))
    };
    let created: BTreeSet<_> =
        changes.iter().filter(|change| change.before.is_none()).filter_map(|c| family(c)).collect();
    let deleted = changes.iter().filter(|change| change.after.is_none());
    if let Some((child, change)) =
        deleted.filter_map(|c| Some((family(c)?, c))).find(|(child, _)| created.contains(child))
    {
        let cause = match change.write.action {
            Action::Recreate => "its desired state is different on every pass",
            _ => "a child that exists must still be returned, or it is deleted",
        };
        return anyhow!("the plugin creates and deletes {child} in a cycle: {cause}");
    }
    let Some(last) = changes.iter().rev().min_by_key(|change| change.write.action == Action::Status) else {
        return anyhow!("the plugin never settles: after {} passes its writes are still refused", rounds.len());
    };
    let show = |object: &Option<Arc<Object>>| {
        let mut value = object.as_ref()?.value();
        let hash = format!("/metadata/annotations/{}", HASH.replace('/', "~1"));
        for noise in ["/metadata/resourceVersion", "/metadata/generation", &hash] {
            json::remove(&mut value, noise);
        }
        yaml::print(&[value]).ok()
    };
    let edit =
        show(&last.before).zip(show(&last.after)).map(|(before, after)| diff(["before", "after"], &before, &after));
    let write = name_write(&last.write, &last.id.1);
    anyhow!("the plugin never settles: pass {} still has to {write}\n{}", rounds.len(), edit.unwrap_or_default())
}
