//! Gives each Pod of an annotated StatefulSet its own Service.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::num::NonZeroU16;
use windlass_sdk::k8s_openapi::api::{apps::v1::StatefulSet, core::v1::Service};
use windlass_sdk::k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use windlass_sdk::prelude::*;

const PORTS: &str = "service-per-pod.windlass.dev/ports";
const TYPE: &str = "service-per-pod.windlass.dev/type";
const PUBLISH_NOT_READY: &str = "service-per-pod.windlass.dev/publish-not-ready-addresses";

/// Bounds on what the editor of a StatefulSet can ask for.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// The types of Service that an annotation may choose. NodePort and LoadBalancer reach outside the cluster.
    allowed_types: Vec<ServiceType>,
    /// The most Services for one StatefulSet.
    max_services: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self { allowed_types: vec![ServiceType::ClusterIP], max_services: 500 }
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
enum ServiceType {
    ClusterIP,
    NodePort,
    LoadBalancer,
}

fn reconcile(set: &StatefulSet, context: &Context<Config>) -> Result<Response> {
    let services = services(set, context.config()).map_err(|why| Error::stalled("InvalidServicePerPod", why))?;
    Ok(Response::new().children(services))
}

fn services(set: &StatefulSet, config: &Config) -> Result<Vec<Value>, String> {
    let spec = set.spec.as_ref().ok_or("the StatefulSet has no spec")?;
    let ports = ports(set.annotation(PORTS).unwrap_or_default())?;
    let type_ = set.annotation(TYPE).unwrap_or("ClusterIP");
    if !config.allowed_types.iter().any(|allowed| json!(allowed) == type_) {
        return Err(format!("{TYPE}: {type_:?} is not among the plugin's allowedTypes, {:?}", config.allowed_types));
    }
    let publish_not_ready = set.annotation(PUBLISH_NOT_READY).map(str::parse::<bool>).transpose();
    let publish_not_ready = publish_not_ready.map_err(|_| format!("{PUBLISH_NOT_READY} must be true or false"))?;

    // On a scale-down, a Pod keeps its Service until it is gone.
    let count = i64::from(spec.replicas.unwrap_or(1).max(set.status.as_ref().map_or(0, |status| status.replicas)));
    if count > config.max_services.into() {
        return Err(format!("{count} Pods are more than the plugin's maxServices, {}", config.max_services));
    }
    let first = i64::from(spec.ordinals.as_ref().and_then(|ordinals| ordinals.start).unwrap_or(0));
    let labels = spec.selector.match_labels.clone().unwrap_or_default();
    let service = |ordinal| {
        let pod = format!("{}-{ordinal}", set.name());
        let mut selector = labels.clone();
        selector.insert("statefulset.kubernetes.io/pod-name".into(), pod.clone());
        // Not the Pods' labels: a monitor that selects the set's own Service would scrape each Pod twice.
        json!({
            "apiVersion": "v1", "kind": "Service",
            "metadata": {"name": pod, "labels": {"service-per-pod.windlass.dev/statefulset": set.name()}},
            "spec": {
                "type": type_, "selector": selector, "ports": ports,
                "publishNotReadyAddresses": publish_not_ready.filter(|publish| *publish),
            },
        })
    };
    Ok((first..first + count).map(service).collect())
}

fn ports(annotation: &str) -> Result<Vec<Value>, String> {
    let mut ports: Vec<Value> = Vec::new();
    for entry in annotation.split(',').map(str::trim) {
        let port = port(entry).ok_or_else(|| format!("{PORTS}: {entry:?} is not [NAME=]PORT[:TARGET][/PROTOCOL]"))?;
        let same = |other: &Value, key: &str| other[key] == port[key];
        if ports.iter().any(|other| same(other, "name") || same(other, "port") && same(other, "protocol")) {
            return Err(format!("{PORTS}: {entry:?} repeats a name or a port"));
        }
        ports.push(port);
    }
    Ok(ports)
}

fn port(entry: &str) -> Option<Value> {
    let (rest, protocol) = entry.split_once('/').unwrap_or((entry, "TCP"));
    let protocol = ["TCP", "UDP", "SCTP"].into_iter().find(|known| known.eq_ignore_ascii_case(protocol))?;
    let (name, rest) = rest.split_once('=').map_or((None, rest), |(name, rest)| (Some(name), rest));
    let (port, target) = rest.split_once(':').unwrap_or((rest, rest));
    let port: NonZeroU16 = port.parse().ok()?;
    let is_name = |text: &str| {
        text.bytes().any(|c| c.is_ascii_lowercase())
            && text.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-')
    };
    let target = if is_name(target) { json!(target) } else { json!(target.parse::<NonZeroU16>().ok()?) };
    let name = name.map_or_else(|| format!("{}-{port}", protocol.to_lowercase()), Into::into);
    is_name(&name).then(|| json!({"name": name, "port": port, "targetPort": target, "protocol": protocol}))
}

fn plugin() -> Plugin<Config> {
    let annotated = LabelSelectorRequirement { key: PORTS.into(), operator: "Exists".into(), values: None };
    Plugin::new().controller(
        Controller::new("services", reconcile)
            .annotation_selector(LabelSelector { match_expressions: Some(vec![annotated]), match_labels: None })
            .child(Kind::of::<Service>()),
    )
}

windlass_sdk::export!(plugin);

#[cfg(test)]
mod tests;
