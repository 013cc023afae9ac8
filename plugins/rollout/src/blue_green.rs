//! The BlueGreen strategy: a whole new side comes up beside the old one, and a Service moves across.

use std::collections::BTreeMap;

use serde::Deserialize;
use windlass_sdk::{
    jiff::{SignedDuration, Timestamp},
    k8s_openapi::apimachinery::pkg::apis::meta::v1::Time,
    prelude::*,
};
use windlass_workloads::{Fleet, Pass, Stage, set::Set, spec::Spec, template::HASH_LABEL};

use crate::resource::{Record, Retiring, Rollout};

/// The revision that may be promoted. A number is never used twice, so a stale one promotes nothing.
pub const PROMOTE: &str = "rollout.windlass.dev/promote";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BlueGreen {
    active_service: Service,
    preview_service: Option<Service>,
    auto_promote: Option<bool>,
    scale_down_delay_seconds: Option<u32>,
}

#[derive(Clone, Deserialize)]
struct Service {
    name: String,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
    spec: Option<BTreeMap<String, Value>>,
}

/// One step, with the status that goes with it. Returns the Services.
pub fn advance(
    rollout: &Rollout,
    pass: &mut Pass,
    record: &mut Record,
    context: &Context,
) -> Result<(Stage, Vec<Child>)> {
    let spec = &rollout.spec.common;
    let settings =
        BlueGreen::deserialize(&spec.strategy.blue_green).or_stall("InvalidStrategy", "spec.strategy.blueGreen")?;
    let live: Vec<Value> = context.children_of_kind("v1", "Service")?;
    if pass.fleet.current.is_none() && !spec.paused {
        pass.create_current(spec.replicas, context)?;
    }

    let fleet = &pass.fleet;
    let active = live.iter().find(|service| service["metadata"]["name"] == settings.active_service.name);
    let selected = active.and_then(|service| service["spec"]["selector"][HASH_LABEL].as_str());
    let serving = selected.and_then(|hash| fleet.find(|set| set.hash() == Some(hash)));
    let mut stable = crate::stable(fleet, record).or(serving);
    let ready = |index: &usize| spec.replicas > 0 && fleet.sets[*index].full(spec.replicas);
    let approved = |index: &usize| {
        let by_hand = rollout.annotation(PROMOTE) == Some(&fleet.sets[*index].revision().to_string());
        let by_itself = settings.auto_promote != Some(false) || stable.is_none() || record.rollback.is_some();
        stable == Some(*index) || (!spec.paused && (by_hand || by_itself))
    };
    let promoted = fleet.current.filter(ready).filter(approved);
    // The Service moves only to a side that is ready. One that was lost is put back if its side can serve at all.
    let restorable = |index: &usize| serving.is_none() && fleet.sets[*index].available() > 0;
    let selecting = promoted.or(stable.filter(|index| ready(index) || restorable(index))).or(serving);
    let stage = match promoted {
        Some(_) if promoted == serving => Stage::Complete,
        None if fleet.current.as_ref().is_some_and(ready) => Stage::AwaitingPromotion,
        None if spec.replicas == 0 && fleet.current.is_some() => Stage::Complete,
        _ => Stage::Moving,
    };

    // The old side's delay starts once the Service is seen to have moved.
    if promoted.is_some() && promoted == serving && promoted != stable {
        let delay = SignedDuration::from_secs(settings.scale_down_delay_seconds.unwrap_or(30).into());
        let until = Time(next_second(context.now().checked_add(delay)?)?);
        record.retiring.extend(stable.map(|index| Retiring { replica_set: fleet.sets[index].name().into(), until }));
        stable = promoted;
    }
    record.stable_replica_set = stable.map(|index| fleet.sets[index].name().into());
    record.retiring.retain(|side| side.until.0 > context.now());

    let hash = |index: Option<usize>| index.and_then(|index| fleet.sets[index].hash());
    let mut services = Vec::from_iter(settings.active_service.selecting(hash(selecting), spec, &live));
    services.extend(settings.preview().and_then(|preview| preview.selecting(hash(fleet.current), spec, &live)));

    resize(&mut pass.fleet, spec, record, stable, serving);
    pass.count();
    if !spec.paused {
        pass.track(stage);
    }
    Ok((stage, services))
}

fn resize(fleet: &mut Fleet, spec: &Spec, record: &Record, stable: Option<usize>, serving: Option<usize>) {
    let current = fleet.current.filter(|index| !spec.paused || fleet.sets[*index].size > 0);
    let retiring = |set: &Set| record.retiring.iter().any(|side| side.replica_set == set.name());
    for index in 0..fleet.sets.len() {
        let set = &fleet.sets[index];
        // Until there is an active Service, a set that another strategy left behind may be taking traffic.
        let in_use = retiring(set) || (serving.is_none() && set.available() > 0);
        let size = match set.size.min(spec.replicas) {
            _ if [current, stable, serving].contains(&Some(index)) => spec.replicas,
            size if in_use || (spec.paused && fleet.current.is_none()) => size,
            _ => 0,
        };
        fleet.resize(index, size);
    }
}

/// Times are stored to the second, and a delay must not come out short.
fn next_second(time: Timestamp) -> Result<Timestamp> {
    Ok(Timestamp::from_second(time.as_second() + i64::from(time.subsec_nanosecond() > 0))?)
}

impl BlueGreen {
    /// By default a ClusterIP Service with the active one's ports.
    fn preview(&self) -> Option<Service> {
        let mut preview = self.preview_service.clone()?;
        if preview.spec.is_none() {
            let mut ports =
                self.active_service.spec.as_ref().and_then(|spec| spec.get("ports").cloned()).unwrap_or_default();
            for port in ports.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
                port.remove("nodePort");
            }
            preview.spec = Some([("ports".into(), ports)].into());
        }
        Some(preview)
    }
}

impl Service {
    /// The Service for one side. With no side to select, it stays as it is, or absent.
    fn selecting(&self, hash: Option<&str>, rollout: &Spec, live: &[Value]) -> Option<Child> {
        let mut service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": self.name}});
        let Some(hash) = hash else {
            let exists = live.iter().any(|service| service["metadata"]["name"] == self.name);
            return exists.then(|| Child::new(service).update(Update::Keep));
        };
        let mut selector = rollout.selector.match_labels.clone().unwrap_or_default();
        selector.insert(HASH_LABEL.into(), hash.into());
        service["metadata"] = json!({"name": self.name, "labels": self.labels, "annotations": self.annotations});
        service["spec"] = json!(self.spec);
        service["spec"]["selector"] = json!(selector);
        Some(Child::new(service))
    }
}
