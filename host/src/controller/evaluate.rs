//! Calls the guest and plans its response, writing nothing. Live passes and offline commands both come here.

use super::{
    binding::{Binding, Family},
    doubts::Probed,
    reader::{Notes, Reader},
};
use crate::{
    cache::Listener,
    plan::{
        self, Observed, Plan, Situation,
        charter::ChildKind,
        contract::{Phase, Problem, Request, Response, Verb},
        kind::Kind,
        lookup::Lookup,
        object::{Key, Object},
    },
    runtime::crunch,
    sandbox::{Call, Called, Http, Transcript},
};
use parking_lot::Mutex;
use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

pub struct Inputs {
    pub parent: Arc<Object>,
    pub phase: Phase,
    /// One snapshot serves the guest and the planner, so nothing is pruned that the guest could not see.
    pub family: Family,
    pub orphaning: bool,
    pub probed: Probed,
    pub rejected_writes: Vec<Arc<str>>,
    pub now_ms: u64,
    pub seed: [u8; 32],
    /// Hears when the answer to a read would change.
    pub listener: Option<Arc<dyn Listener>>,
    /// Replaces the program's own HTTP access.
    pub http: Option<Http>,
}

pub fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64)
}

impl Inputs {
    /// At the present time, with a fresh seed.
    pub fn new(parent: Arc<Object>, phase: Phase, family: Family) -> Self {
        Self {
            orphaning: parent.terminating && parent.has_finalizer("orphan"),
            parent,
            phase,
            family,
            probed: Probed::default(),
            rejected_writes: vec![],
            now_ms: now_ms(),
            seed: rand::random(),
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
    pub notes: Notes,
}

impl Binding {
    pub async fn evaluate(self: &Arc<Self>, inputs: Inputs) -> Evaluation {
        let Inputs { parent, phase, family, rejected_writes, listener, seed, .. } = inputs;
        let request = Request {
            controller: self.charter.spec.name.clone(),
            phase,
            parent: parent.json.clone(),
            config: self.program.as_ref().map(|program| program.config.clone()).unwrap_or_default(),
            now_ms: inputs.now_ms,
        };
        let reader = Arc::new(Reader {
            binding: self.clone(),
            parent,
            phase,
            family,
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
            let situation = Situation { parent: &reader.parent, phase, orphaning: inputs.orphaning, failed_read };
            let observed: usize = reader.family.iter().flatten().map(|child| child.json.len()).sum();
            crunch(observed + response.json_bytes(), || plan::plan(&self.charter, &situation, response, &seen)).await
        };
        let plan = plan.await;
        let notes = std::mem::take(&mut *reader.notes.lock());
        Evaluation { request, seed, called, plan, notes }
    }
}

/// The targets of the response's other writes, watched so that a write that is undone is made again.
async fn fetch_targets(reader: &Reader, response: &Response) -> Result<Vec<(Arc<Kind>, Arc<Object>)>, Problem> {
    let mut targets = vec![];
    for write in &response.writes {
        let target = reader.binding.charter.target(&reader.parent, write)?;
        if target.kind == reader.binding.charter.parent && target.key == reader.parent.key {
            targets.push((target.kind, reader.parent.clone()));
        } else if write.verb != Verb::Create || write.subresource.is_none() {
            let found = reader.find(&Lookup::one(&target.kind, &target.key).into(), true).await?;
            targets.extend(found.into_iter().map(|object| (target.kind.clone(), object)));
        }
    }
    Ok(targets)
}

struct Seen<'a> {
    reader: &'a Reader,
    probed: &'a Probed,
    targets: Vec<(Arc<Kind>, Arc<Object>)>,
}

impl Observed for Seen<'_> {
    fn children(&self, kind: usize) -> &[Arc<Object>] {
        &self.reader.family[kind]
    }

    fn occupant(&self, kind: &ChildKind, key: &Key) -> Option<Arc<Object>> {
        let binding = &self.reader.binding;
        let (view, _) =
            binding.children.iter().zip(&binding.charter.children).find(|(_, known)| std::ptr::eq(*known, kind))?;
        let found = self.probed.get(&(kind.kind.name.clone(), key.clone())).cloned().unwrap_or_else(|| view.get(key));
        found.filter(|found| !binding.charter.owns(&self.reader.parent, kind, found))
    }

    fn target(&self, kind: &Kind, key: &Key) -> Option<Arc<Object>> {
        self.targets
            .iter()
            .find(|(known, object)| **known == *kind && object.key == *key)
            .map(|(_, object)| object.clone())
    }
}
