//! The Deployment controller. The strategies are in `windlass-workloads`, which Rollouts share.

mod legacy_rollback;

use serde::Deserialize;
use windlass_sdk::{k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta, prelude::*};
use windlass_workloads::{
    Pass, Stage, old_pods_kind,
    set::{Fate, REVISION, ROLLBACK_TO, ReplicaSet},
    spec::Spec,
    status::Status,
    template,
};

#[derive(Deserialize)]
struct Deployment {
    metadata: ObjectMeta,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

impl Resource for Deployment {
    const API_VERSION: &str = "apps/v1";
    const KIND: &str = "Deployment";

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }
}

fn plugin() -> Plugin {
    Plugin::new().controller(
        Controller::new("deployment", reconcile)
            .on(Phase::Deleting, count_only)
            .child(Kind::of::<ReplicaSet>().adopt("/spec/selector"))
            .read(old_pods_kind())
            .write(Kind::of::<Deployment>(), &[Verb::Merge])
            .write(Kind::of::<Deployment>().subresource("status"), &[Verb::Merge])
            .status(StatusOwner::Guest),
    )
}

windlass_sdk::export!(plugin);

fn begin<'a>(deployment: &'a Deployment, context: &Context) -> Result<Pass<'a>> {
    let mut pass = Pass::new(deployment, &deployment.spec, deployment.status.clone(), context)?;
    // Templates decide, never names or hashes, so the sets of the built-in controller are taken over as they are.
    let wanted = template::digest(&deployment.spec.template);
    pass.fleet.current = pass.fleet.find(|set| template::digest(&set.live.spec.template) == wanted);
    Ok(pass)
}

fn reconcile(deployment: &Deployment, context: &Context) -> Result<Response> {
    let spec = &deployment.spec;
    let mut pass = begin(deployment, context)?;
    pass.revise();
    let rollback = deployment.annotation(ROLLBACK_TO).and_then(|revision| revision.parse().ok());
    if let Some(revision) = rollback.filter(|_| !spec.paused) {
        return Ok(legacy_rollback::respond(deployment, &pass.fleet, revision));
    }
    pass.annotate();
    pass.note_pause();
    let stage = pass.advance(context)?;
    if (stage == Stage::Complete || spec.paused) && rollback.is_none() {
        pass.fleet.prune(spec.revision_history_limit, &[]);
    }

    let mut response = pass.response().status(pass.status.stored());
    let revision = pass.fleet.current().filter(|set| set.fate != Fate::Create).map(|set| set.revision().to_string());
    if revision.is_some() && revision.as_deref() != deployment.annotation(REVISION) {
        // Any other way of changing an annotation raises a Deployment's generation.
        let metadata = json!({"annotations": {REVISION: revision}});
        response = response.write(Write::new(Verb::Merge, json!({"metadata": metadata})).subresource("status"));
    }
    Ok(response)
}

fn count_only(deployment: &Deployment, context: &Context) -> Result<Response> {
    let mut pass = begin(deployment, context)?;
    pass.count();
    Ok(Response::leave_children().status(pass.status.stored()))
}

#[cfg(test)]
mod tests;
