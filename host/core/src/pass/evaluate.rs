//! Calls the guest and plans its response, writing nothing.

use super::{
    execute::Executor,
    jobs,
    plan::{Observed, Plan, Situation, planner},
    reader::{ReadSet, Reader},
    reconciler::{Program, Reconciler},
    rewrites::{Grounds, Rewrites},
    subject::Subject,
    trace::CallRecord,
    write::Action,
};
use crate::{
    access::{controller::ChildKind, lookup::Lookup},
    api::failure::Failure,
    cache::subscribers::Listener,
    k8s::{
        key::Key,
        kind::{Kind, KindName},
        object::Object,
    },
    runtime::Runtime,
    spec::{
        call::{Call, Called, HttpMode},
        contract::{Problem, Request, Response, Verb},
    },
};
use parking_lot::Mutex;
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

/// The time and the seed of a call. With the same of both, only code and objects make two calls differ.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    pub now_ms: u64,
    pub seed: [u8; 32],
}

impl Moment {
    pub fn now(runtime: &dyn Runtime) -> Self {
        Self { now_ms: runtime.unix_ms(), seed: runtime.seed() }
    }
}

/// Checks, by dry runs, the writes that may be pointless.
#[derive(Clone, Copy)]
pub struct Verifier<'a> {
    pub executor: Executor<'a>,
    /// Also those that most likely are not, since nothing is known to have changed.
    pub is_thorough: bool,
}

#[derive(Clone, Default)]
pub struct Inputs {
    pub rejected_writes: Vec<Failure>,
    pub rewrites: Rewrites,
    pub departed: HashMap<Key, Arc<Object>>,
    pub moment: Moment,
    /// Hears when the answer to a read would change.
    pub listener: Option<Arc<dyn Listener>>,
    pub http: HttpMode,
}

pub struct Evaluation {
    pub request: Request,
    pub seed: [u8; 32],
    pub called: Called,
    pub plan: Result<Plan, Problem>,
    pub reads: ReadSet,
    pub rewrites: Rewrites,
}

impl Subject {
    pub async fn evaluate(&self, inputs: Inputs, verifier: Option<Verifier<'_>>) -> Evaluation {
        let ((request, reader), seed) = (self.show(&inputs), inputs.moment.seed);
        let called = match &self.reconciler.program {
            Some(Program { guest, limits, .. }) => {
                let (request, limits, cluster) = (request.clone(), limits.clone(), reader.clone());
                guest.reconcile(Call { request, seed, limits, cluster, http: inputs.http.clone() }).await
            }
            None => Called::new(Ok(Response::default())),
        };
        self.plan(inputs, verifier, &reader, (request, seed, called)).await
    }

    /// Plans an earlier call's response, if the guest would be shown the same now and nothing is to be written.
    pub async fn reevaluate(&self, earlier: &CallRecord, inputs: Inputs) -> Option<Evaluation> {
        let (request, reader) = self.show(&inputs);
        earlier.would_be_shown_the_same(&request, &reader).await.then_some(())?;
        let call = (earlier.request.clone(), earlier.seed, Called { is_reused: true, ..earlier.called.clone() });
        let evaluation = self.plan(inputs, None, &reader, call).await;
        evaluation.plan.as_ref().is_ok_and(Plan::writes_only_status).then_some(evaluation)
    }

    fn show(&self, Inputs { rejected_writes, departed, moment, listener, .. }: &Inputs) -> (Request, Arc<Reader>) {
        let Reconciler { controller, program, .. } = &*self.reconciler;
        let request = Request {
            controller: controller.spec.name.clone(),
            phase: self.phase,
            parent: jobs::without_records(&self.parent),
            config: program.as_ref().map(|program| program.config.clone()).unwrap_or_default(),
            now_ms: moment.now_ms,
        };
        let reader = Arc::new(Reader {
            subject: self.clone(),
            rejected_writes: rejected_writes.iter().map(|one| one.for_guest().to_string().into()).collect(),
            runs: controller.runs_once(&self.parent, &self.observed, departed),
            listener: listener.clone(),
            reads: Mutex::default(),
        });
        (request, reader)
    }

    async fn plan(
        &self,
        Inputs { rejected_writes, mut rewrites, departed, moment: Moment { now_ms, .. }, .. }: Inputs,
        verifier: Option<Verifier<'_>>,
        reader: &Reader,
        (request, seed, called): (Request, [u8; 32], Called),
    ) -> Evaluation {
        let Reconciler { controller, runtime, .. } = &*self.reconciler;
        let plan = async {
            let response = called.result.as_ref().map_err(Clone::clone)?;
            let seen = Seen { subject: self, targets: fetch_targets(reader, response).await? };
            let failed_read = reader.reads.lock().failure.clone();
            let doubt = reader.doubt();
            let observed = self.observed.iter().flatten().chain(seen.targets.values());
            let bytes = observed.map(|object| object.text.text_bytes()).sum::<usize>() + response.json_bytes();
            let make_plan = |rewrites: &Rewrites| {
                let (parent, failed_read) = (&self.parent, failed_read.clone());
                let (phase, orphaning, departed) = (self.phase, self.is_orphaning, &departed);
                let (runs, rejected) = (&reader.runs, &rejected_writes[..]);
                let situation =
                    Situation { parent, phase, orphaning, failed_read, rewrites, departed, runs, rejected, now_ms };
                let plan = planner::plan(controller, &situation, response, &seen)?;
                if doubt.is_none() || !plan.is_irreversible() {
                    return Ok(plan);
                }
                planner::plan(controller, &Situation { failed_read: doubt.clone(), ..situation }, response, &seen)
            };
            let mut plan = runtime.run_cpu_bound(bytes, || make_plan(&rewrites)).await?;
            if let Some(verifier) = verifier {
                // One rewrite that lasts can bring the next to light.
                let (mut checked, mut failures) = (HashSet::new(), vec![]);
                while verifier.check(&plan, &mut rewrites, &mut checked, &mut failures).await {
                    plan = runtime.run_cpu_bound(bytes, || make_plan(&rewrites)).await?;
                }
                let unchecked: HashSet<_> = failures.iter().map(|failure| (&failure.kind, &failure.key)).collect();
                plan.children.retain(|write| !unchecked.contains(&(&write.kind.name, &write.key)));
                plan.failures.extend(failures);
            }
            Ok(plan)
        };
        let plan = plan.await;
        let reads = std::mem::take(&mut *reader.reads.lock());
        Evaluation { request, seed, called, plan, reads, rewrites }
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
    let (Subject { reconciler, parent, .. }, mut targets) = (&reader.subject, Targets::new());
    for write in &response.writes {
        let target = reconciler.controller.target(parent, write)?;
        if target.kind == reconciler.controller.parent && target.key == parent.key {
            targets.insert((target.kind.name.clone(), target.key), parent.clone());
        } else if write.verb != Verb::Create || write.subresource.is_none() {
            let found = reader.find(&Lookup::one(&target.kind, &target.key).into(), true).await?;
            targets.extend(found.into_iter().map(|object| ((target.kind.name.clone(), object.key.clone()), object)));
        }
    }
    Ok(targets)
}

type Targets = HashMap<(KindName, Key), Arc<Object>>;

struct Seen<'a> {
    subject: &'a Subject,
    targets: Targets,
}

impl Observed for Seen<'_> {
    fn children(&self, kind: usize) -> &[Arc<Object>] {
        &self.subject.observed[kind]
    }

    fn occupant(&self, kind: &ChildKind, key: &Key) -> Option<Arc<Object>> {
        let reconciler = &self.subject.reconciler;
        let (view, _) = reconciler
            .children
            .iter()
            .zip(&reconciler.controller.children)
            .find(|(_, known)| std::ptr::eq(*known, kind))?;
        let found =
            self.subject.probed.get(&(kind.kind.name.clone(), key.clone())).cloned().unwrap_or_else(|| view.get(key));
        found.filter(|found| !reconciler.controller.owns(&self.subject.parent, kind, found))
    }

    fn target(&self, kind: &Kind, key: &Key) -> Option<Arc<Object>> {
        self.targets.get(&(kind.name.clone(), key.clone())).cloned()
    }
}
