//! What objects use of a ResourceQuota, for telling whether one's going makes room for another.

use super::{json, kind::Kind, quantity::nanos};
use serde_json::Value;
use std::collections::BTreeMap;

const ONE: i128 = 1_000_000_000;

/// Amounts in nano-units, by the names that a quota's `hard` uses.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage(BTreeMap<String, i128>);

impl Usage {
    pub fn of(kind: &Kind, object: &Value) -> Self {
        let (group, spec, mut usage) = (kind.name.group(), &object["spec"], Self::default());
        usage.add(format!("count/{}{}{group}", kind.plural, if group.is_empty() { "" } else { "." }), ONE);
        let has_ended = matches!(json::text(&object["status"]["phase"]), "Succeeded" | "Failed");
        if !group.is_empty() || (kind.name.kind == "Pod" && has_ended) {
            return usage;
        }
        usage.add(&kind.plural, ONE);
        match &*kind.name.kind {
            "Pod" => usage.add_pod(spec),
            "Service" => usage.add_service(spec),
            "PersistentVolumeClaim" => {
                let storage = nanos(&spec["resources"]["requests"]["storage"]).unwrap_or(0);
                usage.add("requests.storage", storage);
                if let Some(class) = spec["storageClassName"].as_str() {
                    usage.add(format!("{class}.storageclass.storage.k8s.io/requests.storage"), storage);
                    usage.add(format!("{class}.storageclass.storage.k8s.io/persistentvolumeclaims"), ONE);
                }
            }
            _ => {}
        }
        usage
    }

    fn add_service(&mut self, spec: &Value) {
        let is_balancer = spec["type"] == "LoadBalancer";
        let allocates = spec["type"] == "NodePort" || (is_balancer && spec["allocateLoadBalancerNodePorts"] != false);
        let ports = json::items(&spec["ports"]).iter().filter(|port| allocates || !json::is_zero(&port["nodePort"]));
        self.add("services.nodeports", ONE * ports.count() as i128);
        self.add("services.loadbalancers", ONE * i128::from(is_balancer));
    }

    /// Init containers run one at a time, except for sidecars, which go on beside the rest.
    fn add_pod(&mut self, spec: &Value) {
        let of = |resources: &Value| {
            let mut amounts = Self::default();
            // A limit is also the default request.
            for (list, counts_as) in [("limits", "limits"), ("limits", "requests"), ("requests", "requests")] {
                for (name, amount) in json::members(&resources[list]) {
                    amounts.0.insert(format!("{counts_as}.{name}"), nanos(amount).unwrap_or(0));
                }
            }
            amounts
        };
        let (mut running, mut peak) = (Self::default(), Self::default());
        for container in json::items(&spec["initContainers"]) {
            let own = of(&container["resources"]);
            peak.raise_to(running.among(&own).plus(&own));
            if container["restartPolicy"] == "Always" {
                running = running.plus(&own);
            }
        }
        let containers = json::items(&spec["containers"]).iter();
        peak.raise_to(containers.fold(running, |sum, container| sum.plus(&of(&container["resources"]))));
        peak.raise_to(of(&spec["resources"]));
        for (name, amount) in peak.plus(&of(&serde_json::json!({"limits": spec["overhead"]}))).0 {
            name.strip_prefix("requests.").into_iter().for_each(|short| self.add(short, amount));
            self.add(name, amount);
        }
    }

    fn add(&mut self, name: impl Into<String>, amount: i128) {
        let sum = self.0.entry(name.into()).or_default();
        *sum = sum.saturating_add(amount);
    }

    fn get(&self, name: &str) -> i128 {
        self.0.get(name).copied().unwrap_or(0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn plus(mut self, other: &Self) -> Self {
        other.0.iter().for_each(|(name, amount)| self.add(name, *amount));
        self
    }

    /// Its amounts of the resources that `other` has.
    pub fn among(&self, other: &Self) -> Self {
        Self(other.0.keys().filter_map(|name| Some((name.clone(), *self.0.get(name)?))).collect())
    }

    pub fn raise_to(&mut self, other: Self) {
        other.0.into_iter().for_each(|(name, amount)| self.add(&name, amount.saturating_sub(self.get(&name)).max(0)));
    }

    /// What it needs beyond `before`.
    pub fn growth_from(&self, before: &Self) -> Self {
        let growth = self.0.iter().map(|(name, amount)| (name.clone(), amount.saturating_sub(before.get(name))));
        Self(growth.filter(|(_, amount)| *amount > 0).collect())
    }

    /// Admission fills in what a manifest leaves out, such as by a LimitRange, as it did for the predecessor.
    pub fn with_defaults_of(mut self, predecessor: &Self) -> Self {
        for (name, amount) in predecessor.0.iter().filter(|(name, _)| !name.starts_with("services.")) {
            self.0.entry(name.clone()).or_insert(*amount);
        }
        self
    }

    fn read(list: &Value) -> Self {
        Self(json::members(list).filter_map(|(name, amount)| Some((name.clone(), nanos(amount)?))).collect())
    }
}

/// One quota's side of a create.
#[derive(Debug, PartialEq)]
pub struct Balance {
    pub requested: Usage,
    used: Usage,
    hard: Usage,
}

impl Balance {
    /// Reads `exceeded quota: NAME, requested: a=1,b=2, used: a=1,b=0, limited: a=1,b=1`.
    pub fn of_refusal(message: &str) -> Option<Self> {
        let list = |label: &str| {
            let pairs = message.split_once(label)?.1.split(", ").next()?.split(',');
            let amount = |(name, amount): (&str, &str)| Some((name.to_owned(), nanos(&amount.into())?));
            pairs.map(|pair| amount(pair.split_once('=')?)).collect::<Option<_>>().map(Usage)
        };
        Some(Self { requested: list("requested: ")?, used: list("used: ")?, hard: list("limited: ")? })
    }

    pub fn of_quota(quota: &Value, requested: Usage) -> Self {
        Self { requested, used: Usage::read(&quota["status"]["used"]), hard: Usage::read(&quota["spec"]["hard"]) }
    }

    /// A resource that is still short once `freed` is given back and `promised` is taken.
    pub fn shortfall(&self, freed: &Usage, promised: &Usage) -> Option<&str> {
        let is_short = |(name, hard): &(&String, &i128)| {
            let growth = self.requested.get(name).saturating_sub(freed.get(name));
            let taken = self.used.get(name).saturating_add(if growth > 0 { promised.get(name) } else { 0 });
            self.requested.get(name) > 0 && taken.saturating_add(growth) > **hard
        };
        self.hard.0.iter().find(is_short).map(|(name, _)| &**name)
    }

    pub fn is_eased_by(&self, freed: &Usage) -> bool {
        self.requested.0.keys().any(|name| freed.get(name) > 0)
    }
}

/// Whether an object falls within a quota's scopes. `None` for a scope that is not understood.
pub fn is_in_scope(quota: &Value, object: &Value) -> Option<bool> {
    let spec = &object["spec"];
    let containers = || ["containers", "initContainers"].into_iter().flat_map(|list| json::items(&spec[list]));
    let asks = |container: &Value| {
        let lists = json::members(&container["resources"]).map(|(_, list)| list);
        lists.flat_map(|list| [&list["cpu"], &list["memory"]]).any(|amount| nanos(amount).is_some_and(|n| n > 0))
    };
    let matches = |scope: &Value, operator: &str, values: &[Value]| {
        let class = |field: &str| match operator {
            "In" => values.contains(&spec[field]),
            "NotIn" => !values.contains(&spec[field]),
            _ => json::is_zero(&spec[field]) == (operator == "DoesNotExist"),
        };
        Some(match (json::text(&object["kind"]), json::text(scope)) {
            ("PersistentVolumeClaim", "VolumeAttributesClass") => class("volumeAttributesClassName"),
            ("Pod", "PriorityClass") => class("priorityClassName"),
            ("Pod", "Terminating") => spec["activeDeadlineSeconds"].is_number(),
            ("Pod", "NotTerminating") => !spec["activeDeadlineSeconds"].is_number(),
            ("Pod", "BestEffort") => !containers().any(asks),
            ("Pod", "NotBestEffort") => containers().any(asks),
            ("Pod", _) => return None,
            _ => false,
        })
    };
    let plain = json::items(&quota["spec"]["scopes"]).iter().map(|scope| matches(scope, "Exists", &[]));
    let selected = json::items(&quota["spec"]["scopeSelector"]["matchExpressions"])
        .iter()
        .map(|one| matches(&one["scopeName"], json::text(&one["operator"]), json::items(&one["values"])));
    plain.chain(selected).try_fold(true, |all, one| Some(all && one?))
}
