//! The MyApp controller on kube-rs, tuned as its optimisation guide advises: filtered watches, stores
//! without managed fields, a generation predicate, and writes only on a difference.
//!
//! `peer-kube-rs NAMESPACE`, with `KUBECONFIG` set.

use futures::{Stream, StreamExt, TryStreamExt, future};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Service};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::runtime::controller::{Action, Config, Controller};
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, predicates, watcher};
use kube::{Api, Client, CustomResource, Resource, ResourceExt};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;
use std::{fmt::Debug, sync::Arc, time::Duration};

const MANAGER: &str = "kube-rs";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize)]
#[kube(group = "myapp.example.com", version = "v1alpha1", kind = "MyApp", namespaced)]
#[kube(status = "Status", schema = "disabled")]
struct Spec {
    image: String,
    replicas: i32,
    port: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: Option<i64>,
    ready_replicas: i32,
    conditions: Vec<Condition>,
}

struct Context {
    apps: Api<MyApp>,
    deployments: (Api<Deployment>, Store<Deployment>),
    services: (Api<Service>, Store<Service>),
    namespace: String,
}

fn deployment_matches(deployment: &Deployment, wanted: &Spec) -> Option<bool> {
    let spec = deployment.spec.as_ref()?;
    let container = spec.template.spec.as_ref()?.containers.first()?;
    let port = container.ports.as_ref()?.first()?.container_port;
    Some(spec.replicas? == wanted.replicas && *container.image.as_ref()? == wanted.image && port == wanted.port)
}

fn service_matches(service: &Service, name: &str, wanted: &Spec) -> Option<bool> {
    let spec = service.spec.as_ref()?;
    Some(spec.ports.as_ref()?.first()?.port == wanted.port && spec.selector.as_ref()?.get("myapp")? == name)
}

async fn reconcile(app: Arc<MyApp>, context: Arc<Context>) -> Result<Action, kube::Error> {
    let (name, Spec { image, replicas, port }) = (app.name_any(), &app.spec);
    let apply = PatchParams::apply(MANAGER).force();
    let metadata = |child: &str| {
        let labels = json!({"myapp": name, MANAGED_BY: MANAGER});
        json!({"name": child, "labels": labels, "ownerReferences": [app.controller_owner_ref(&())]})
    };

    let (child, (api, store)) = (format!("{name}-deployment"), &context.deployments);
    let deployment = match store.get(&ObjectRef::new(&child).within(&context.namespace)) {
        Some(cached) if deployment_matches(&cached, &app.spec) == Some(true) => cached,
        _ => {
            let container = json!({"name": "app-container", "image": image, "ports": [{"containerPort": port}]});
            let wanted = json!({
                "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata(&child),
                "spec": {
                    "replicas": replicas,
                    "selector": {"matchLabels": {"myapp": name}},
                    "template": {"metadata": {"labels": {"myapp": name}}, "spec": {"containers": [container]}},
                },
            });
            Arc::new(api.patch(&child, &apply, &Patch::Apply(wanted)).await?)
        }
    };

    let (child, (api, store)) = (format!("{name}-service"), &context.services);
    let cached = store.get(&ObjectRef::new(&child).within(&context.namespace));
    if cached.and_then(|cached| service_matches(&cached, &name, &app.spec)) != Some(true) {
        let ports = [json!({"name": "http", "port": port, "targetPort": port})];
        let spec = json!({"type": "ClusterIP", "selector": {"myapp": name}, "ports": ports});
        let wanted = json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata(&child), "spec": spec});
        api.patch(&child, &apply, &Patch::Apply(wanted)).await?;
    }

    let status = next_status(&app, &deployment);
    if app.status.as_ref() != Some(&status) {
        context.apps.patch_status(&name, &PatchParams::default(), &Patch::Merge(json!({"status": status}))).await?;
    }
    Ok(Action::await_change())
}

fn next_status(app: &MyApp, deployment: &Deployment) -> Status {
    let observed = deployment.status.as_ref();
    let ready_replicas = observed.and_then(|status| status.ready_replicas).unwrap_or(0);
    let current = observed.and_then(|status| status.observed_generation) == deployment.metadata.generation;
    let ready = current && ready_replicas == app.spec.replicas;
    let (status, reason) = if ready { ("True", "Reconciled") } else { ("False", "WaitingForChildren") };
    let before = app.status.as_ref().and_then(|old| old.conditions.first()).filter(|old| old.status == status);
    let condition = Condition {
        type_: "Ready".into(),
        status: status.into(),
        reason: reason.into(),
        message: String::new(),
        observed_generation: app.metadata.generation,
        last_transition_time: before.map_or_else(|| Time(Timestamp::now()), |old| old.last_transition_time.clone()),
    };
    Status { observed_generation: app.metadata.generation, ready_replicas, conditions: vec![condition] }
}

fn reflect<K>(
    api: Api<K>,
    config: watcher::Config,
) -> (Store<K>, impl Stream<Item = watcher::Result<watcher::Event<K>>>)
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    let (store, writer) = reflector::store();
    let events = watcher(api, config).default_backoff().modify(|object| object.meta_mut().managed_fields = None);
    (store, events.reflect(writer))
}

/// A child's creation is this controller's own doing. A pass on it would only race the stores.
fn changes<K: Resource>(
    events: impl Stream<Item = watcher::Result<watcher::Event<K>>>,
) -> impl Stream<Item = watcher::Result<K>> {
    let mut known = std::collections::HashSet::new();
    events.try_filter_map(move |event| {
        future::ok(match event {
            watcher::Event::Apply(child) | watcher::Event::InitApply(child) => {
                (!known.insert(child.uid())).then_some(child)
            }
            watcher::Event::Delete(child) => {
                known.remove(&child.uid());
                Some(child)
            }
            watcher::Event::Init | watcher::Event::InitDone => None,
        })
    })
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let namespace = std::env::args().nth(1).ok_or("usage: peer-kube-rs NAMESPACE")?;
    let client = Client::try_default().await?;
    let ours = watcher::Config::default().labels(&format!("{MANAGED_BY}={MANAGER}"));
    let apps = Api::<MyApp>::namespaced(client.clone(), &namespace);
    let deployments = Api::<Deployment>::namespaced(client.clone(), &namespace);
    let services = Api::<Service>::namespaced(client, &namespace);
    let (app_store, app_events) = reflect(apps.clone(), watcher::Config::default());
    let (deployment_store, deployment_events) = reflect(deployments.clone(), ours.clone());
    let (service_store, service_events) = reflect(services.clone(), ours);
    let context =
        Context { apps, deployments: (deployments, deployment_store), services: (services, service_store), namespace };

    let triggers = app_events.applied_objects().predicate_filter(predicates::generation, Default::default());
    Controller::for_stream(triggers, app_store)
        .owns_stream(changes(deployment_events))
        .owns_stream(changes(service_events))
        .with_config(Config::default().concurrency(16))
        .run(
            async |app, context: Arc<Context>| {
                // An empty store would pass for missing children.
                let _ = tokio::join!(context.deployments.1.wait_until_ready(), context.services.1.wait_until_ready());
                reconcile(app, context).await
            },
            |_, _, _| Action::requeue(Duration::from_secs(1)),
            Arc::new(context),
        )
        .for_each(async |result| {
            if let Err(error) = result {
                eprintln!("{error}");
            }
        })
        .await;
    Ok(())
}
