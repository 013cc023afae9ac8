//! The plugin that every history runs: each way of making a child, in five builds.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::sync::{Arc, LazyLock};
use windlass_core::{
    access::controller::PluginAccess,
    k8s::{
        json,
        key::Key,
        kind::{Kind, KindName, Kinds},
    },
    lifecycle::version::PluginVersion,
    simulation::cluster::Id,
    spec::{
        call::Call,
        contract::{Ask, Child, Outcome, Phase, Problem, Response, Update},
        document::PluginSpec,
        manifest::Manifest,
        transcript::Transcript,
    },
};

pub const PLUGIN: &str = "shows";
pub const PARENTS: [&str; 2] = ["one", "two"];
pub const HOME: &str = "home";

pub static KINDS: LazyLock<Kinds> = LazyLock::new(|| {
    let names = ["ConfigMap", "Secret", "Pod"].map(|kind| KindName::new("v1", kind));
    names.into_iter().chain([parent_id("").0]).map(|name| (name.clone(), Kind::assume(&name, &[]).into())).collect()
});

pub static DOCUMENT: LazyLock<PluginSpec> = LazyLock::new(|| {
    let grants = json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}], "namespaces": ["*"]});
    let upgrade = json!({"freeDeletes": 0, "pause": "200ms", "batchTimeout": "20s"});
    serde_json::from_value(json!({"grants": grants, "upgrade": upgrade})).unwrap()
});

pub fn parent_id(name: &str) -> Id {
    (KindName::new("example.com/v1", "Show"), Key::new(HOME, name))
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub value: u8,
    /// A bit for each ConfigMap.
    pub maps: u8,
    /// ConfigMaps with generated names.
    pub workers: usize,
    pub has_pod: bool,
    pub has_secret: bool,
    pub retains_secret: bool,
    pub has_remote_map: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Build {
    First,
    /// Changes every ConfigMap.
    Second,
    /// Gives the ConfigMaps other names.
    Renaming,
    /// Declares no Pods.
    Podless,
    /// Fails for one value.
    Faulty,
}

impl Build {
    pub const ALL: [Self; 5] = [Self::First, Self::Second, Self::Renaming, Self::Podless, Self::Faulty];

    pub fn name(self) -> &'static str {
        ["first", "second", "renaming", "podless", "faulty"][self as usize]
    }

    pub fn fails_on(self, spec: &Spec) -> bool {
        self == Self::Faulty && spec.value == 2
    }
}

#[derive(Clone)]
pub struct Version {
    pub build: Build,
    pub is_remote: bool,
}

/// A child that has a name.
pub struct Wish {
    pub id: Id,
    /// What must hold of it.
    pub content: Value,
    pub update: Update,
    pub retain: bool,
}

impl Version {
    pub fn wishes(&self, parent: &str, spec: &Spec) -> Vec<Wish> {
        let wish = |kind, namespace, suffix: &str, content, update| {
            let id = (KindName::new("v1", kind), Key::new(namespace, &format!("{parent}-{suffix}")));
            Wish { id, content, update, retain: kind == "Secret" && spec.retains_secret }
        };
        let value = spec.value.to_string();
        let data = json!({"data": {"value": value, "second": (self.build == Build::Second).to_string()}});
        let suffixes = if self.build == Build::Renaming { ["c", "d"] } else { ["a", "b"] };
        let maps =
            suffixes.iter().enumerate().filter(|(bit, _)| spec.maps >> bit & 1 == 1).map(|(_, name)| (HOME, *name));
        let maps = maps.chain((self.is_remote && spec.has_remote_map).then_some(("away", "remote")));
        let mut wishes: Vec<_> =
            maps.map(|(within, name)| wish("ConfigMap", within, name, data.clone(), Update::Apply)).collect();
        if spec.has_secret {
            wishes.push(wish("Secret", HOME, "password", json!({}), Update::CreateOnly));
        }
        if spec.has_pod && self.build != Build::Podless {
            let pod = json!({"spec": {"containers": [{"name": "main", "image": value}]}});
            wishes.push(wish("Pod", HOME, "pod", pod, Update::Recreate));
        }
        wishes
    }

    /// The response, with the generated children that it keeps.
    pub async fn respond(
        &self,
        call: &Call,
        parent: &str,
        spec: &Spec,
        transcript: &mut Transcript,
    ) -> Result<(Response, Vec<Id>), Problem> {
        let respond = |children| Response { children, ..Response::default() };
        match call.request.phase {
            Phase::Deleting | Phase::Uninstalling => return Ok((respond(None), vec![])),
            Phase::Detached => return Ok((respond(Some(vec![])), vec![])),
            Phase::Active if self.build.fails_on(spec) => {
                let outcome = Outcome::Stalled(Problem::new("Faulty", "this build cannot"));
                return Ok((Response { outcome, ..respond(None) }, vec![]));
            }
            Phase::Active => {}
        }
        let child = |(kind, key): &Id, name_field: &str, mut object: Value, update, retain| {
            let metadata = json!({name_field: key.name, "namespace": key.namespace});
            json::overlay(&mut object, json!({"apiVersion": "v1", "kind": kind.kind, "metadata": metadata}));
            let wave = (kind.kind == "Pod").into();
            Child { object: object.to_string(), update, wave, retain, yielded: vec![], options: None }
        };
        let mut children = vec![];
        for Wish { id, mut content, update, retain } in self.wishes(parent, spec) {
            if id.0.is_secret() {
                content["stringData"] = json!({"password": hex::encode(&call.seed[..8])});
            }
            children.push(child(&id, "name", content, update, retain));
        }
        let ask = Ask::Children { api_version: "v1".into(), kind: "ConfigMap".into() };
        let maps = call.cluster.ask(&ask).await?;
        transcript.asks.push((ask, Ok(maps.clone())));
        let id = |name: &str| (KindName::new("v1", "ConfigMap"), Key::new(HOME, name));
        let names = maps.iter().map(|map| json::raw::tree_at(map, "metadata.name"));
        let kept: Vec<_> = names.map(|name| id(json::text(&name))).filter(is_worker).take(spec.workers).collect();
        children.extend(kept.iter().map(|id| child(id, "name", json!({}), Update::Keep, false)));
        let new = child(&id(&format!("{parent}-worker-")), "generateName", json!({}), Update::Apply, false);
        children.extend(std::iter::repeat_n(new, spec.workers - kept.len()));
        Ok((Response { status: Some(json!({"value": spec.value}).to_string()), ..respond(Some(children)) }, kept))
    }
}

pub fn is_worker((_, key): &Id) -> bool {
    key.name.contains("-worker-")
}

fn manifest(build: Build, is_remote: bool) -> Manifest {
    let kinds = ["ConfigMap", "Secret", "Pod"].into_iter().filter(|kind| *kind != "Pod" || build != Build::Podless);
    let child = |kind| json!({"apiVersion": "v1", "kind": kind, "anyNamespace": is_remote && kind == "ConfigMap"});
    let parent =
        json!({"apiVersion": "example.com/v1", "kind": "Show", "labelSelector": {"matchLabels": {"in": "yes"}}});
    // No resync comes in time to make up for a lost wake-up.
    let controller = json!({
        "name": "main", "parent": parent, "children": Value::from_iter(kinds.map(child)), "status": "managed", "resyncSeconds": 7200,
    });
    Manifest::parse(&json!({"name": PLUGIN, "version": build.name(), "controllers": [controller]}).to_string()).unwrap()
}

impl PluginVersion for Version {
    type Code = Build;

    fn digest(&self) -> &str {
        self.build.name()
    }

    fn spec(&self) -> &PluginSpec {
        &DOCUMENT
    }

    fn manifest(&self) -> &Manifest {
        static MANIFESTS: LazyLock<[[Arc<Manifest>; 2]; 5]> =
            LazyLock::new(|| Build::ALL.map(|build| [false, true].map(|is_remote| manifest(build, is_remote).into())));
        &MANIFESTS[self.build as usize][usize::from(self.is_remote)]
    }

    fn under(&self, _: &PluginSpec) -> Self {
        self.clone()
    }

    fn check_access(&self, _: &PluginAccess, _: &Kinds) -> Result<()> {
        Ok(())
    }
}
