//! Which of a parent's Services and Pods a URL names.

use super::grants::not_granted;
use crate::{
    k8s::{json, key::is_dns_label, object::Object},
    spec::{call::ChildAddress, contract::Problem},
};
use serde_json::Value;
use std::{net::IpAddr, sync::Arc};

pub struct Callable<'a> {
    /// The parent's, for names that give none.
    pub namespace: &'a str,
    pub services: &'a [Arc<Object>],
    pub pods: &'a [Arc<Object>],
}

fn number(port: &Value) -> Option<u16> {
    port.as_u64()?.try_into().ok()
}

fn address(text: &Value) -> Option<IpAddr> {
    json::text(text).parse().ok()
}

fn no_address(what: &str) -> Problem {
    Problem::new("RequestFailed", format!("{what} has no address yet"))
}

impl Callable<'_> {
    /// `host` is a Service's or Pod's name as cluster DNS would take it, or its IP address.
    pub fn locate(&self, host: &str, port: u16) -> Result<ChildAddress, Problem> {
        let labels: Vec<_> = host.trim_end_matches('.').split('.').collect();
        let (labels, is_full) = match labels[..] {
            [ref name @ .., "svc"] | [ref name @ .., "svc", "cluster", "local"] if name.len() > 1 => (name, true),
            ref name => (name, false),
        };
        let named = |all: &[Arc<Object>], namespace: &str, name: &str| {
            all.iter().find(|one| &*one.key.namespace == namespace && &*one.key.name == name).cloned()
        };
        let with_address = |all: &[Arc<Object>], field: &str| {
            let wanted = host.trim_matches(['[', ']']).parse::<IpAddr>().ok()?;
            all.iter().find(|one| address(&one.tree_at(field)) == Some(wanted)).cloned()
        };
        let service = |pod, name, namespace| Some((pod, named(self.services, namespace, name)?));
        let found = match *labels {
            [name] => service(None, name, self.namespace),
            [first, second] if is_full => service(None, first, second),
            [first, second] => service(None, first, second).or_else(|| service(Some(first), second, self.namespace)),
            [pod, name, namespace] => service(Some(pod), name, namespace),
            _ => None,
        };
        if let Some((pod, service)) = found.or_else(|| Some((None, with_address(self.services, "spec.clusterIP")?))) {
            return of_service(&service, pod, port);
        }
        let pod = named(self.pods, self.namespace, host).or_else(|| with_address(self.pods, "status.podIP"));
        let refusal = || format!("{} is neither granted nor a Service or Pod of this parent", json::clip(host, 253));
        of_pod(&*pod.ok_or_else(|| not_granted(refusal()))?, port)
    }
}

fn of_service(service: &Object, pod: Option<&str>, port: u16) -> Result<ChildAddress, Problem> {
    let (value, what) = (service.value(), format!("Service {}", service.key));
    let (spec, key) = (&value["spec"], &service.key);
    let is_headless = spec["clusterIP"] == "None";
    // Either could lead anywhere.
    if spec["type"] == "ExternalName" || json::is_empty(&spec["selector"]) {
        return Err(not_granted(format!("{what} selects no Pods")));
    } else if pod.is_some_and(|pod| !is_headless || !is_dns_label(pod)) {
        return Err(not_granted(format!("{what} gives no Pod that name")));
    }
    let has_port = |one: &&Value| one["port"] == port || (is_headless && one["targetPort"] == port);
    let declared = json::items(&spec["ports"]).iter().find(has_port);
    let declared = declared.ok_or_else(|| not_granted(format!("{what} has no port {port}")))?;
    if is_headless {
        let pod = pod.map(|pod| format!("{pod}.")).unwrap_or_default();
        return Ok(ChildAddress { host: format!("{pod}{}.{}.svc", key.name, key.namespace), container_port: port });
    }
    let host = address(&spec["clusterIP"]).ok_or_else(|| no_address(&what))?.to_string();
    Ok(ChildAddress { host, container_port: number(&declared["targetPort"]).unwrap_or(port) })
}

fn of_pod(pod: &Object, port: u16) -> Result<ChildAddress, Problem> {
    let (value, what) = (pod.value(), format!("Pod {}", pod.key));
    let containers = ["containers", "initContainers"].into_iter().flat_map(|list| json::items(&value["spec"][list]));
    let mut ports = containers.flat_map(|container| json::items(&container["ports"]));
    if value["spec"]["hostNetwork"] == true {
        return Err(not_granted(format!("{what} has its Node's address")));
    } else if !ports.any(|one| one["containerPort"] == port) {
        return Err(not_granted(format!("{what} has no port {port}")));
    }
    // One that has ended keeps an address that may be another's by now.
    let host = address(&value["status"]["podIP"]).filter(|_| value["status"]["phase"] == "Running");
    Ok(ChildAddress { host: host.ok_or_else(|| no_address(&what))?.to_string(), container_port: port })
}
