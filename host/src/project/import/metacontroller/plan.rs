//! What the guest is told of each controller: its entry in the manifest, its hooks, and its children's strategies.

use super::{
    controller::{Check, Child, Controller, Method, Parent},
    hook::Source,
    kinds::{Catalogue, Resource},
    needs,
    webhook::Version,
};
use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::{Value, json};
use std::{collections::BTreeMap, time::Duration};
use url::Position;
use windlass_core::{
    k8s::{
        discovery::ServedKind,
        json,
        key::is_dns_label,
        kind::{Kind, KindName, Kinds},
        selector::LabelSelector,
    },
    spec::{http_grant::HttpGrant, manifest::Manifest},
};

/// With the plugin's, a controller's name may have 62 characters.
const MAX_NAME: usize = 24;
const DEFAULT_RESYNC_SECONDS: u32 = 1800;
const LONGEST_REQUEST: Duration = Duration::from_secs(30);
const DECORATED_BY: &str = "metacontroller.k8s.io/decorator-controller";

#[derive(Default, Serialize)]
pub struct Plan {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    script: Option<String>,
    http: Vec<String>,
    controllers: Vec<Imported>,
    #[serde(skip)]
    pub kinds: Kinds,
    #[serde(skip)]
    pub webhooks: Vec<HttpGrant>,
    /// The longest that a pass may wait for webhooks.
    #[serde(skip)]
    pub waiting: Duration,
    #[serde(skip)]
    pub notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Imported {
    spec: Value,
    object: Value,
    hooks: BTreeMap<&'static str, Value>,
    children: Vec<ChildRule>,
    related: Vec<ServedKind>,
    generate_selector: bool,
    status: StatusWrite,
    field_paths: Vec<String>,
}

/// Metacontroller syncs again after it has changed a status, and hooks count on that. The host does so after a patch,
/// and not after a status that was returned.
#[derive(PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum StatusWrite {
    Returned,
    Subresource,
    Inline,
}

impl StatusWrite {
    fn of(controller: &Controller, parent: &Parent, kind: &Kind) -> Self {
        // Only one plugin may return a kind's status, and that is not a decorator's place.
        let is_returned = parent.ignore_status_changes && !controller.is_decorator();
        match (kind.has_status && !is_read_only(kind), is_returned) {
            (true, true) => Self::Returned,
            (true, false) => Self::Subresource,
            (false, _) => Self::Inline,
        }
    }
}

fn is_read_only(kind: &Kind) -> bool {
    matches!(kind.name.group(), "apiextensions.k8s.io" | "windlass.dev")
}

#[derive(Clone, Serialize)]
struct ChildRule {
    #[serde(flatten)]
    kind: ServedKind,
    update: &'static str,
    rolling: bool,
    checks: Vec<Check>,
}

pub fn make(
    name: &str,
    controllers: &[Controller],
    catalogue: &Catalogue,
    source: Option<&Source>,
    related: &[Resource],
) -> Result<Plan> {
    let mut plan = Plan { name: name.into(), script: source.map(Source::name), ..Plan::default() };
    let mut related = related.iter().map(|resource| catalogue.get(resource)).collect::<Result<Vec<_>>>()?;
    let customizes = controllers.iter().any(|controller| controller.spec.hooks.customize.is_some());
    ensure!(customizes || related.is_empty(), "--related is for a controller with a customize hook");
    if let Some(source) = source.filter(|_| customizes) {
        needs::add_related(source, catalogue, &mut related, &mut plan.notes);
    }
    for controller in controllers {
        plan.add(controller, catalogue, source.is_some(), &related).with_context(|| controller.refusal())?;
    }
    plan.http = plan.webhooks.iter().map(|grant| grant.origin.clone()).collect();
    Ok(plan)
}

impl Plan {
    pub fn manifest(&self) -> Result<Manifest> {
        let controllers: Vec<_> = self.controllers.iter().map(|imported| &imported.spec).collect();
        Manifest::parse(&json!({"name": self.name, "version": "", "controllers": controllers}).to_string())
    }

    fn add(
        &mut self,
        controller: &Controller,
        catalogue: &Catalogue,
        has_source: bool,
        related: &[Kind],
    ) -> Result<()> {
        let spec = &controller.spec;
        let related = if spec.hooks.customize.is_some() { related } else { &[] };
        ensure!(
            spec.hooks.customize.is_none() || !related.is_empty(),
            "what hooks.customize asks for is not known; name it with the likes of --related v1/configmaps"
        );
        let children = spec.child_resources.iter().map(|child| self.child_rule(controller, child, catalogue));
        let children = children.collect::<Result<Vec<_>>>()?;
        let rolls = children.iter().any(|child| child.rolling);
        let hooks = self.hooks(controller, has_source, rolls)?;
        related.iter().for_each(|kind| self.learn(kind));
        for parent in spec.parents() {
            let kind = catalogue.get(&parent.resource())?;
            self.learn(&kind);
            let paths = &parent.revision_history.field_paths;
            self.controllers.push(Imported {
                spec: entry(controller, parent, &kind, &children, related)?,
                object: controller.object.clone(),
                hooks: hooks.clone(),
                children: children.clone(),
                related: related.iter().map(ServedKind::from).collect(),
                generate_selector: spec.generate_selector,
                status: StatusWrite::of(controller, parent, &kind),
                field_paths: if paths.is_empty() { vec!["spec".into()] } else { paths.clone() },
            });
        }
        if rolls {
            [revision_record(), legacy_revision()].iter().for_each(|name| self.learn(&Kind::assume(name, &[])));
        }
        self.manifest().map(drop)
    }

    fn learn(&mut self, kind: &Kind) {
        self.kinds.insert(kind.name.clone(), kind.clone().into());
    }

    fn child_rule(&mut self, controller: &Controller, child: &Child, catalogue: &Catalogue) -> Result<ChildRule> {
        let (kind, strategy) = (catalogue.get(&child.resource())?, &child.update_strategy);
        self.learn(&kind);
        let (update, rolling) = match strategy.method {
            Method::OnDelete => ("create-only", false),
            Method::InPlace => ("apply", false),
            Method::Recreate => ("recreate", false),
            Method::RollingInPlace => ("apply", true),
            Method::RollingRecreate => ("recreate", true),
        };
        // Metacontroller updates all of a decorator's attachments at once, whatever the method.
        let rolling = rolling && !controller.is_decorator();
        Ok(ChildRule { kind: (&kind).into(), update, rolling, checks: strategy.status_checks.conditions.clone() })
    }

    fn hooks(
        &mut self,
        controller: &Controller,
        has_source: bool,
        rolls: bool,
    ) -> Result<BTreeMap<&'static str, Value>> {
        let (mut hooks, mut waiting, endpoints) = (BTreeMap::new(), Duration::ZERO, &controller.spec.endpoint_configs);
        for (name, hook) in controller.hooks() {
            let place = format!("hooks.{name}");
            let url = hook.url().context(place.clone())?;
            let path = &url[Position::BeforePath..Position::AfterQuery];
            hooks.insert(
                name,
                json!({"url": url.as_str(), "path": path, "version": hook.version, "strict": hook.is_strict()}),
            );
            if has_source {
                if hook.has_credentials(endpoints)? {
                    self.notes.push(format!(
                        "{place} of {} runs in the sandbox, and is sent no credentials",
                        controller.name
                    ));
                }
                continue;
            }
            let (grant, timeout) =
                (hook.grant(endpoints).context(place.clone())?, hook.timeout().context(place.clone())?);
            if timeout > LONGEST_REQUEST {
                self.notes.push(format!("the timeout of {place} of {} is cut to 30 s", controller.name));
            }
            waiting += timeout.min(LONGEST_REQUEST);
            match self.webhooks.iter().find(|known| known.origin == grant.origin) {
                Some(known) if *known != grant => {
                    bail!("{place} has another authorization than the other hooks at {}", grant.origin)
                }
                Some(_) => {}
                None => self.webhooks.push(grant),
            }
        }
        // Each revision has calls of its own.
        self.waiting = self.waiting.max(if rolls { waiting * 2 } else { waiting });
        Ok(hooks)
    }
}

fn revision_record() -> KindName {
    KindName::new("apps/v1", "ControllerRevision")
}

fn legacy_revision() -> KindName {
    KindName::new("metacontroller.k8s.io/v1alpha1", "ControllerRevision")
}

/// It is stored on children, so it depends on nothing that a later import could change.
fn name_of(controller: &Controller, parent: &Kind) -> String {
    let name = &controller.name;
    let name = if controller.is_decorator() { format!("{name}-{}", parent.plural) } else { name.clone() };
    if name.len() <= MAX_NAME && is_dns_label(&name) {
        return name;
    }
    let start = name.chars().take(MAX_NAME - 7).map(|letter| if letter == '.' { '-' } else { letter });
    format!("{}-{}", String::from_iter(start).trim_end_matches('-'), &json::short_hash(&name)[..6])
}

fn with(kind: &KindName, mut options: Value) -> Value {
    json::overlay(&mut options, json!(kind));
    options
}

/// How the children that Metacontroller made are known.
fn take_over(controller: &Controller) -> Value {
    let key = |key, operator| json!({"matchExpressions": [{"key": key, "operator": operator}]});
    if controller.is_decorator() {
        json!({"inherit": {"annotationSelector": {"matchLabels": {DECORATED_BY: controller.name}}}})
    } else if controller.spec.generate_selector {
        json!({"inherit": {"labelSelector": key("controller-uid", "Exists")}})
    } else {
        json!({"adopt": "/spec/selector", "inherit": {"annotationSelector": key(DECORATED_BY, "DoesNotExist")}})
    }
}

/// The manifest's controller for one kind of parent.
fn entry(
    controller: &Controller,
    parent: &Parent,
    kind: &Kind,
    rules: &[ChildRule],
    related: &[Kind],
) -> Result<Value> {
    let hooks = &controller.spec.hooks;
    ensure!(
        !is_read_only(kind) || (controller.is_decorator() && hooks.finalize.is_none()),
        "no plugin may change a {}, so it can have only a decorator with no hooks.finalize",
        kind.name.kind
    );
    let name_of_rule = |rule: &ChildRule| KindName::new(&rule.kind.api_version, &rule.kind.kind);
    let mut children: Vec<_> = rules.iter().map(|rule| with(&name_of_rule(rule), take_over(controller))).collect();
    let any_namespace = hooks.customize.as_ref().is_some_and(|hook| hook.version == Version::V2);
    let read = json!({"anyNamespace": any_namespace, "verbs": ["get", "list"]});
    let mut reads: Vec<_> = related.iter().map(|related| with(&related.name, read.clone())).collect();
    if rules.iter().any(|rule| rule.rolling) {
        children.push(json!(revision_record()));
        reads.push(with(&legacy_revision(), json!({"optional": true, "verbs": ["list"]})));
    }
    let status = StatusWrite::of(controller, parent, kind);
    let places = [(!is_read_only(kind), None), (status == StatusWrite::Subresource, Some("status"))];
    let write = |(_, subresource)| with(&kind.name, json!({"verbs": ["merge"], "subresource": subresource}));
    let writes: Vec<_> = places.into_iter().filter(|(is_written, _)| *is_written).map(write).collect();
    let annotations = parent.annotation_selector.clone().map(LabelSelector::from);
    let mut entry = json!({
        "name": name_of(controller, kind),
        "parent": with(&kind.name, json!({"labelSelector": parent.label_selector, "annotationSelector": annotations})),
        "children": children,
        "reads": reads,
        "writes": writes,
        "finalizer": hooks.finalize.is_some(),
        "status": if status == StatusWrite::Returned { "guest" } else { "none" },
        "resyncSeconds": controller.spec.resync_period_seconds.filter(|seconds| *seconds > 0).unwrap_or(DEFAULT_RESYNC_SECONDS),
    });
    json::drop_nulls(&mut entry);
    Ok(entry)
}
