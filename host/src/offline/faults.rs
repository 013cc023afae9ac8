//! `test --faults`: runs a case again under each single fault, and compares where it comes to rest.

use super::{
    case::{Case, Step},
    settle::{LOST_MS, Run},
    snapshot::{Field, Snapshot},
};
use crate::plugin::version::Version;
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use std::{
    collections::BTreeSet,
    sync::{Arc, atomic::Ordering},
};
use windlass_core::{
    k8s::{json, kind::KindName, marks::PLUGIN_LABEL, object::Object},
    pass::{desired::Listed, jobs},
    simulation::{
        cluster::{Id, describe},
        fault::RequestFault,
        saboteur::{Fault, Sabotage},
    },
    spec::contract::Update,
};

/// Each write costs about ten runs of the case.
const MAX_WRITES: usize = 500;

pub struct FaultSweep<'a> {
    pub version: &'a Arc<Version>,
    pub case: &'a Case,
    pub plugin: Option<&'a str>,
}

/// Where a fault strikes within a stage.
#[derive(Clone)]
enum Point {
    Write(usize),
    /// This child, once the stage has come to rest.
    Rest(Id),
}

/// How a run departs from the first one.
#[derive(Clone, Copy)]
enum Variant<'a> {
    None,
    OtherSeeds,
    /// Each call has a seed of its own, as it has live.
    SeedPerCall,
    /// Other UIDs and versions, and a later clock.
    OtherIncidentals,
    Fault(Fault, &'a Point),
    /// After the fault, there are new random values and the clock has moved on.
    FaultAndNewSeeds(Fault, &'a Point),
}

/// What the runs of one stage with no fault show.
struct Baseline {
    end: StageEnd,
    /// Fields that hold a random value.
    random: Vec<Field>,
    /// Two calls that share a seed can draw one value for two purposes. Here, what agrees is a copy.
    unshared: Snapshot,
    /// Fields that come of a UID, a version or the time.
    incidental: Vec<Field>,
    /// Whether random values or the time make any difference.
    is_sensitive: bool,
}

/// How one stage ended.
struct StageEnd {
    objects: Snapshot,
    sabotage: Sabotage,
    step: Option<String>,
    replaceable: BTreeSet<Id>,
}

fn objects(run: &Run) -> Vec<(Id, Arc<Object>)> {
    run.harness.environment.cluster().all().map(|(id, object)| (id.clone(), object.clone())).collect()
}

impl FaultSweep<'_> {
    /// Says what was tried. The error says which fault made a difference, where, and what differed.
    pub async fn run(&self) -> Result<String> {
        if self.case.settings.passes.is_some() {
            return Ok("no faults, since spec.passes stops it short of rest".into());
        }
        let (mut tried, mut writes, mut failures) = (0, 0, vec![]);
        let mut baselines = vec![];
        for stage in 0..=self.case.settings.steps.len() {
            let baseline =
                self.baseline(stage).await.context("with no fault, and the same random values in every call")?;
            writes += baseline.end.sabotage.sent.len();
            ensure!(writes <= MAX_WRITES, "--faults takes cases of up to {MAX_WRITES} writes; split this one");
            baselines.push(baseline);
        }
        for (stage, baseline) in baselines.iter().enumerate() {
            for (fault, point) in faults_of(&baseline.end) {
                tried += 1;
                let Err(why) = self.compare(stage, baseline, fault, &point).await else { continue };
                let within = baseline
                    .end
                    .step
                    .as_ref()
                    .map_or("before any step".into(), |step| format!("step {stage} ({step})"));
                let place = match &point {
                    Point::Write(index) => format!("write {} ({})", index + 1, baseline.end.sabotage.sent[*index]),
                    Point::Rest(child) => format!("at rest ({})", describe(child)),
                };
                failures.push(format!("fault: {fault}\nwhere: {within}, {place}\n{why:#}"));
            }
        }
        match failures.first() {
            Some(first) => {
                bail!("{}\n{} of {tried} faults made a difference; this is the first", first.trim_end(), failures.len())
            }
            None => Ok(format!("{tried} faults")),
        }
    }

    async fn baseline(&self, stage: usize) -> Result<Baseline> {
        let end = self.play(stage, Variant::None).await?;
        let reseeded = self.play(stage, Variant::OtherSeeds).await?.objects;
        let perturbed = self.play(stage, Variant::OtherIncidentals).await?.objects;
        Ok(Baseline {
            random: end.objects.fields_that_differ(&reseeded),
            unshared: self.play(stage, Variant::SeedPerCall).await?.objects,
            incidental: end.objects.fields_that_differ(&perturbed),
            is_sensitive: end.objects != reseeded || end.objects != perturbed,
            end,
        })
    }

    /// With the same random values, all must end the same. With new ones, what was already stored must not change.
    async fn compare(&self, stage: usize, baseline: &Baseline, fault: Fault, point: &Point) -> Result<()> {
        let comparable = |objects: &Snapshot| match objects.clone().without(&baseline.incidental) {
            // A status may rightly tell that a child is new.
            objects if matches!(fault, Fault::ChildDeleted | Fault::ChildRemade) => objects.without_status_fields(),
            objects => objects,
        };
        let (usual, faulted) =
            (comparable(&baseline.end.objects), self.play(stage, Variant::Fault(fault, point)).await?);
        check_deletes(&baseline.end, &faulted)?;
        if let Some(difference) = usual.difference(&comparable(&faulted.objects))? {
            bail!("{difference}");
        } else if !baseline.is_sensitive {
            return Ok(());
        }

        let faulted = self.play(stage, Variant::FaultAndNewSeeds(fault, point)).await?;
        check_deletes(&baseline.end, &faulted)?;
        let stored = usual.settled_by(&comparable(&Snapshot::of(&faulted.sabotage.witnessed.unwrap_or_default())));
        if let Some(difference) = stored.difference(&comparable(&faulted.objects).within(&stored))? {
            bail!("{difference}The plugin drew a random value again, and one that was already stored changed");
        }
        if let Some([value, copy]) =
            comparable(&baseline.unshared).parted_copy(&comparable(&faulted.objects), &baseline.random)
        {
            let [value, copy] =
                [value, copy].map(|(name, pointer)| format!("{} of {name}", json::tokens(pointer).join(".")));
            bail!(
                "{value} and {copy} no longer agree: the plugin drew their random value again between the two writes"
            );
        }
        Ok(())
    }

    /// Runs the case to the end of this stage. Within a stage a parent's calls share a seed, so that runs can be compared.
    async fn play(&self, last: usize, variant: Variant<'_>) -> Result<StageEnd> {
        let (mut run, mut step) = (Run::start(self.version, self.case, self.plugin).await?, None);
        let (fault, seeds) = match variant {
            Variant::None | Variant::SeedPerCall => (None, ["first"; 2]),
            Variant::OtherSeeds => (None, ["second"; 2]),
            Variant::OtherIncidentals => {
                run.harness.environment.clock.origin_ms.fetch_add(LOST_MS, Ordering::Relaxed);
                run.harness.environment.cluster_mut().perturb();
                (None, ["first"; 2])
            }
            Variant::Fault(fault, point) => (Some((fault, point)), ["first"; 2]),
            Variant::FaultAndNewSeeds(fault, point) => (Some((fault, point)), ["first", "second"]),
        };
        for stage in 0..=last {
            let is_shared = !matches!(variant, Variant::SeedPerCall);
            run.seeds = is_shared.then(|| seeds.map(|seed| format!("{stage} {seed}")));
            let planned = fault.filter(|_| stage == last).map(|(fault, point)| match point {
                Point::Write(index) => (fault, *index),
                Point::Rest(_) => (fault, usize::MAX),
            });
            *run.saboteur.state.lock() = Sabotage { planned, ..Sabotage::default() };
            step = run.stage(stage).await?.step;
        }
        if let Some((fault, Point::Rest(child))) = fault {
            run.saboteur.strike(fault, child);
            run.settle().await?;
        }
        let sabotage = std::mem::take(&mut *run.saboteur.state.lock());
        let replaceable = if fault.is_none() { self.replaceable(&run, &sabotage) } else { BTreeSet::new() };
        Ok(StageEnd { objects: Snapshot::of(&objects(&run)), sabotage, step, replaceable })
    }

    /// The children that the plugin should be able to make again just as they are: it says all that they hold.
    fn replaceable(&self, run: &Run, sabotage: &Sabotage) -> BTreeSet<Id> {
        let cluster = run.harness.environment.cluster();
        let created = sabotage.sent.iter().filter(|sent| sent.verb == "create" && sent.subresource.is_none());
        let is_generated =
            |id: &&Id| cluster.value(id).is_some_and(|child| child["metadata"]["generateName"].is_string());
        let mut children: BTreeSet<_> = created.map(|sent| &sent.id).filter(is_generated).cloned().collect();
        for ((index, key), response) in &run.responses {
            let controller = &run.harness.controllers[*index];
            let parent = cluster.get(&(controller.parent.name.clone(), key.clone()));
            let Some(parent) =
                parent.filter(|parent| !parent.terminating && !parent.marks.paused && controller.selects(parent))
            else {
                continue;
            };
            let declared = response.children.iter().flatten().filter(|child| {
                matches!(child.update, Update::Apply | Update::Recreate) && !child.retain && child.yielded.is_empty()
            });
            children.extend(declared.filter_map(|child| match controller.parse_child(parent, 0, child) {
                // One that guards something is rightly not made again.
                Ok(Listed::Child(child)) if child.options.guards.is_empty() => {
                    Some((child.kind.kind.name.clone(), child.key))
                }
                _ => None,
            }));
        }
        let is_named =
            |object: &Value, (kind, key): &Id| object["kind"] == kind.kind && object["metadata"]["name"] == *key.name;
        let steps = self.case.settings.steps.iter().filter_map(|step| match step {
            Step::Create(object) | Step::Merge(object) => Some(Value::Object(object.clone())),
            _ => None,
        });
        let written_by_the_case: Vec<_> =
            self.case.objects.iter().map(|object| object.value.clone()).chain(steps).collect();
        children.retain(|id| {
            cluster.get(id).is_some_and(|child| child.label(PLUGIN_LABEL).is_some() && child.finalizers.is_empty())
        });
        // The host takes the absence of such a Job for the end of its run.
        children.retain(|id| !cluster.get(id).is_some_and(|child| jobs::is_recorded(&id.0, child)));
        // A certificate that is lost is rightly issued anew.
        children.retain(|id| cluster.value(id).is_none_or(|child| child["type"] != "kubernetes.io/tls"));
        children.retain(|id| !written_by_the_case.iter().any(|object| is_named(object, id)));
        children
    }
}

fn faults_of(StageEnd { sabotage, replaceable, .. }: &StageEnd) -> Vec<(Fault, Point)> {
    let to_children = [Fault::ChildDeleted, Fault::ChildRemade];
    let to_writes = RequestFault::ALL.map(Fault::Request).into_iter().chain([
        Fault::CrashBefore,
        Fault::CrashAfter,
        Fault::StaleCache,
    ]);
    let mut faults = vec![];
    for (index, sent) in sabotage.sent.iter().enumerate() {
        let own = to_children.into_iter().filter(|_| replaceable.contains(&sent.id));
        faults.extend(to_writes.clone().chain(own).map(|fault| (fault, Point::Write(index))));
    }
    faults.extend(replaceable.iter().flat_map(|child| to_children.map(|fault| (fault, Point::Rest(child.clone())))));
    faults
}

/// By kind, since a name may be random.
fn check_deletes(usual: &StageEnd, faulted: &StageEnd) -> Result<()> {
    let [usual, deleted] = [usual, faulted].map(|end| &end.sabotage.deleted);
    let count = |deleted: &[Id], kind: &KindName| deleted.iter().filter(|(other, _)| other == kind).count();
    let extra = deleted.iter().filter(|(kind, _)| count(deleted, kind) > count(usual, kind));
    match extra.min_by_key(|id| usual.contains(id)) {
        Some(extra) => bail!("the host deletes {}, which is one delete more than with no fault", describe(extra)),
        None => Ok(()),
    }
}
