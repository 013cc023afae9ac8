//! Calls the guest and plans its response, writing nothing. Live passes and offline commands both come here.

use super::{
    reader::{ReadSet, Reader},
    reconciler::{ObservedChildren, Reconciler},
    refreshes::Probed,
};
use crate::{
    cache::Listener,
    execute::Executor,
    runtime::run_cpu_bound,
    sandbox::{Call, Called, Http, Transcript},
};
use parking_lot::Mutex;
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, SystemTime},
};
use windlass_core::{
    access::{controller::ChildKind, lookup::Lookup},
    api::failure::Failure,
    k8s::{
        key::Key,
        kind::{Kind, KindName},
        object::Object,
    },
    pass::{
        jobs,
        plan::{Observed, Plan, Situation, planner},
        rewrites::{Grounds, Rewrites},
        write::Action,
    },
    spec::contract::{Phase, Problem, Request, Response, Verb},
};

/// The time and the seed of a call. With the same of both, only code and objects make two calls differ.
#[derive(Clone, Copy)]
pub struct Moment {
    pub now_ms: u64,
    pub seed: [u8; 32],
}

impl Moment {
    pub fn now() -> Self {
        Self { now_ms: now_ms(), seed: rand::random() }
    }
}

/// Checks, by dry runs, the writes that may be pointless.
#[derive(Clone, Copy)]
pub struct Verifier<'a> {
    pub executor: Executor<'a>,
    /// Also those that most likely are not, since nothing is known to have changed.
    pub is_thorough: bool,
}

#[derive(Clone)]
pub struct Inputs {
    pub parent: Arc<Object>,
    pub phase: Phase,
    /// One snapshot serves the guest and the planner, so nothing is pruned that the guest could not see.
    pub observed: ObservedChildren,
    pub orphaning: bool,
    pub probed: Probed,
    pub rejected_writes: Vec<Arc<str>>,
    pub rewrites: Rewrites,
    pub departed: HashMap<Key, Arc<Object>>,
    pub moment: Moment,
    /// Hears when the answer to a read would change.
    pub listener: Option<Arc<dyn Listener>>,
    /// Replaces the program's own HTTP access.
    pub http: Option<Http>,
}

pub fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64)
}

impl Inputs {
    pub fn new(parent: Arc<Object>, phase: Phase, observed: ObservedChildren, moment: Moment) -> Self {
        Self {
            orphaning: parent.terminating && parent.has_finalizer("orphan"),
            parent,
            phase,
            observed,
            probed: Probed::default(),
            rejected_writes: vec![],
            rewrites: Rewrites::default(),
            departed: HashMap::new(),
            moment,
            listener: None,
            http: None,
        }
    }
}

pub struct Evaluation {
    pub request: Request,
    pub seed: [u8; 32],
    pub called: Called,
    pub plan: Result<Plan, Problem>,
    pub notes: ReadSet,
    pub rewrites: Rewrites,
}

impl Reconciler {
    pub async fn evaluate(self: &Arc<Self>, inputs: Inputs) -> Evaluation {
        self.evaluate_with(inputs, None).await
    }

    pub async fn evaluate_with(self: &Arc<Self>, inputs: Inputs, verifier: Option<Verifier<'_>>) -> Evaluation {
        let Inputs { parent, phase, observed, rejected_writes, listener, mut rewrites, .. } = inputs;
        let Moment { now_ms, seed } = inputs.moment;
        let request = Request {
            controller: self.controller.spec.name.clone(),
            phase,
            parent: jobs::without_job_runs(&parent),
            config: self.program.as_ref().map(|program| program.config.clone()).unwrap_or_default(),
            now_ms,
        };
        let reader = Arc::new(Reader {
            reconciler: self.clone(),
            parent,
            phase,
            observed,
            rejected_writes,
            listener,
            notes: Mutex::default(),
        });
        let called = match &self.program {
            Some(program) => {
                let http = inputs.http.unwrap_or_else(|| program.http.clone());
                let call = Call {
                    request: request.clone(),
                    seed,
                    limits: program.limits.clone(),
                    cluster: reader.clone(),
                    http,
                };
                program.guest.reconcile(call).await
            }
            None => {
                Called { result: Ok(Response::default()), transcript: Transcript::default(), elapsed: Duration::ZERO }
            }
        };
        let plan = async {
            let response = called.result.as_ref().map_err(Clone::clone)?;
            let seen =
                Seen { reader: &reader, probed: &inputs.probed, targets: fetch_targets(&reader, response).await? };
            let failed_read = reader.notes.lock().failure.clone();
            let observed = reader.observed.iter().flatten().chain(seen.targets.values());
            let bytes = observed.map(|object| object.json.len()).sum::<usize>() + response.json_bytes();
            let make_plan = |rewrites: &Rewrites| {
                let (parent, failed_read) = (&reader.parent, failed_read.clone());
                let (orphaning, departed) = (inputs.orphaning, &inputs.departed);
                let situation = Situation { parent, phase, orphaning, failed_read, rewrites, departed, now_ms };
                planner::plan(&self.controller, &situation, response, &seen)
            };
            let mut plan = run_cpu_bound(bytes, || make_plan(&rewrites)).await?;
            if let Some(verifier) = verifier {
                // One rewrite that lasts can bring the next to light.
                let (mut checked, mut failures) = (HashSet::new(), vec![]);
                while verifier.check(&plan, &mut rewrites, &mut checked, &mut failures).await {
                    plan = run_cpu_bound(bytes, || make_plan(&rewrites)).await?;
                }
                let unchecked: HashSet<_> = failures.iter().map(|failure| (&failure.kind, &failure.key)).collect();
                plan.children.retain(|write| !unchecked.contains(&(&write.kind.name, &write.key)));
                plan.failures.extend(failures);
            }
            Ok(plan)
        };
        let plan = plan.await;
        let notes = std::mem::take(&mut *reader.notes.lock());
        Evaluation { request, seed, called, plan, notes, rewrites }
    }
}

impl Verifier<'_> {
    /// Notes the rewrites that last, and returns whether there were any. `failures` gets those of the checks without
    /// which a write must not be sent.
    async fn check(
        self,
        plan: &Plan,
        rewrites: &mut Rewrites,
        checked: &mut HashSet<(Box<str>, Grounds)>,
        failures: &mut Vec<Failure>,
    ) -> bool {
        let mut found = false;
        for write in plan.children.iter().chain(&plan.deferred).chain(&plan.writes) {
            let (Some(suspicion), Some(live)) = (&write.suspicion, &write.before) else { continue };
            let is_needed = matches!(write.action, Action::Recreate | Action::Repair);
            if (is_needed || self.is_thorough) && checked.insert((live.uid.clone(), suspicion.grounds)) {
                match Box::pin(self.executor.is_pointless(write, suspicion)).await {
                    Ok(true) => {
                        rewrites.note(suspicion, live);
                        found = true;
                    }
                    Err(failure) if is_needed => failures.push(*failure),
                    _ => {}
                }
            }
        }
        found
    }
}

/// The targets of the response's other writes, watched so that a write that is undone is made again.
async fn fetch_targets(reader: &Reader, response: &Response) -> Result<Targets, Problem> {
    let mut targets = Targets::new();
    for write in &response.writes {
        let target = reader.reconciler.controller.target(&reader.parent, write)?;
        if target.kind == reader.reconciler.controller.parent && target.key == reader.parent.key {
            targets.insert((target.kind.name.clone(), target.key), reader.parent.clone());
        } else if write.verb != Verb::Create || write.subresource.is_none() {
            let found = reader.find(&Lookup::one(&target.kind, &target.key).into(), true).await?;
            targets.extend(found.into_iter().map(|object| ((target.kind.name.clone(), object.key.clone()), object)));
        }
    }
    Ok(targets)
}

type Targets = HashMap<(KindName, Key), Arc<Object>>;

struct Seen<'a> {
    reader: &'a Reader,
    probed: &'a Probed,
    targets: Targets,
}

impl Observed for Seen<'_> {
    fn children(&self, kind: usize) -> &[Arc<Object>] {
        &self.reader.observed[kind]
    }

    fn occupant(&self, kind: &ChildKind, key: &Key) -> Option<Arc<Object>> {
        let reconciler = &self.reader.reconciler;
        let (view, _) = reconciler
            .children
            .iter()
            .zip(&reconciler.controller.children)
            .find(|(_, known)| std::ptr::eq(*known, kind))?;
        let found = self.probed.get(&(kind.kind.name.clone(), key.clone())).cloned().unwrap_or_else(|| view.get(key));
        found.filter(|found| !reconciler.controller.owns(&self.reader.parent, kind, found))
    }

    fn target(&self, kind: &Kind, key: &Key) -> Option<Arc<Object>> {
        self.targets.get(&(kind.name.clone(), key.clone())).cloned()
    }
}
