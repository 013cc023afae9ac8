//! Runs a web application with a password, a volume, migrations and an autoscaler.

mod api;
mod children;

use api::{Status, WebApp};
use windlass_sdk::k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use windlass_sdk::k8s_openapi::api::core::v1::{PersistentVolumeClaim, Secret, Service};
use windlass_sdk::prelude::*;

const MIGRATE: i32 = 1;
const SERVE: i32 = 2;

fn reconcile(app: &Object<WebApp>, context: &Context) -> Result<Response> {
    let status = status(app, context)?;
    let jobs: Vec<Value> = context.children_of_kind("batch/v1", "Job")?;
    let migration = app.spec.migration.as_ref().map(|migration| (migration, children::job_name(app, migration)));
    let is_current = |job: &&Value| migration.as_ref().is_some_and(|(_, name)| job["metadata"]["name"] == *name);

    // Two migrations must not overlap, and pruning one would cut it off half-way.
    if let Some(running) = jobs.iter().find(|job| !is_current(job) && !holds(job, "Complete") && !holds(job, "Failed"))
    {
        let name = running["metadata"]["name"].as_str().unwrap_or_default();
        let message = format!("the earlier Job {name} has not finished; delete it to go on without it");
        return Ok(Response::leave_children().status(status).waiting("EarlierMigrationRunning", message));
    }

    // The password is retained with the data, which is of no use without it.
    let password = Child::new(children::password(app, context.random_bytes())).update(Update::CreateOnly).retain();
    let claim = app.spec.storage.as_ref().map(|storage| Child::new(children::claim(app, storage)).retain());
    let job = migration.as_ref().map(|(migration, name)| Child::new(children::job(app, migration, name)));
    let autoscaler = app.spec.autoscaling.as_ref().map(|scaling| Child::new(children::autoscaler(app, scaling)));
    let response = Response::new()
        .child(password)
        .children(claim)
        .child(children::service(app))
        .children(job.map(|job| job.update(Update::CreateOnly).wave(MIGRATE)))
        .child(Child::new(children::deployment(app)).yielded("/spec/replicas").wave(SERVE))
        .children(autoscaler.map(|autoscaler| autoscaler.wave(SERVE)))
        .status(status);

    Ok(match (&migration, jobs.iter().find(is_current)) {
        (Some((_, name)), Some(job)) if holds(job, "Failed") => {
            let message = format!("Job {name} failed; change the spec, or delete the Job to run it again");
            response.stalled("MigrationFailed", message)
        }
        _ => response,
    })
}

fn status(app: &Object<WebApp>, context: &Context) -> Result<Status> {
    let deployments: Vec<Value> = context.children_of_kind("apps/v1", "Deployment")?;
    let deployment = deployments.iter().find(|found| found["metadata"]["name"] == app.name()).unwrap_or(&Value::Null);
    let containers = deployment["spec"]["template"]["spec"]["containers"].as_array();
    let web = containers.into_iter().flatten().find(|container| container["name"] == "web");
    Ok(Status {
        ready_replicas: deployment["status"]["readyReplicas"].as_i64().and_then(|n| n.try_into().ok()).unwrap_or(0),
        image: web.and_then(|container| container["image"].as_str()).map(Into::into),
    })
}

fn holds(job: &Value, condition: &str) -> bool {
    let conditions = job["status"]["conditions"].as_array();
    conditions.into_iter().flatten().any(|found| found["type"] == condition && found["status"] == "True")
}

fn plugin() -> Plugin {
    let deployment_fields =
        &["/status/readyReplicas", "/spec/template/spec/containers/*/name", "/spec/template/spec/containers/*/image"];
    Plugin::new().controller(
        Controller::new("webapp", reconcile)
            .child(Kind::of::<Secret>())
            .child(Kind::of::<PersistentVolumeClaim>())
            .child(Kind::of::<Service>())
            .child(Kind::new("batch/v1", "Job").fields(&["/status/conditions"]))
            .child(Kind::new("apps/v1", "Deployment").fields(deployment_fields))
            .child(Kind::of::<HorizontalPodAutoscaler>()),
    )
}

windlass_sdk::export!(plugin);

#[cfg(test)]
mod tests;
