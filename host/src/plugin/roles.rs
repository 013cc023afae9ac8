//! The RBAC objects that let a host from the Helm chart run one plugin.

use super::version::Version;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use windlass_core::{
    access::controller::{PluginAccess, ResolvedController},
    k8s::{
        kind::{Kind, KindName},
        quirks,
    },
    spec::{contract::Verb, crd, manifest::StatusOwner, webhooks::Export},
    webhook::configuration,
};

const RBAC: &str = "rbac.authorization.k8s.io";
const WATCH: [&str; 3] = ["get", "list", "watch"];

/// The Helm release that the roles are for.
#[derive(clap::Args)]
pub struct Release {
    /// The host's Helm release
    #[arg(long, default_value = "windlass", value_name = "NAME", requires = "rbac")]
    release: String,
    /// The release's namespace
    #[arg(short, long, default_value = "windlass", value_name = "NS", requires = "rbac")]
    namespace: String,
    /// The namespaces that the host is confined to; needed only for a plugin with a serviceAccount
    #[arg(long, value_delimiter = ',', value_name = "NS,...", requires = "rbac")]
    namespaces: Vec<String>,
}

/// Verbs by API group, resource and, for a rule about one object, name.
#[derive(Default)]
struct Rules(BTreeMap<(String, String, Option<String>), BTreeSet<&'static str>>);

impl Rules {
    fn add(&mut self, group: &str, resource: &str, name: Option<&str>, verbs: &[&'static str]) {
        self.0.entry((group.into(), resource.into(), name.map(Into::into))).or_default().extend(verbs);
    }

    fn role(&self, kind: &str, metadata: Value) -> Value {
        let rules = self.0.iter().map(|((group, resource, name), verbs)| {
            let mut rule = json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
            if let Some(name) = name {
                rule["resourceNames"] = json!([name]);
            }
            rule
        });
        json!({"apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": metadata, "rules": rules.collect::<Value>()})
    }
}

/// What one account needs. The two halves are apart because a confined host has the first in its namespaces only.
#[derive(Default)]
struct Needs {
    namespaced: Rules,
    cluster: Rules,
}

impl Needs {
    fn add(&mut self, kind: &Kind, subresource: Option<&str>, verbs: &[&'static str]) {
        let resource = [Some(&*kind.plural), subresource].into_iter().flatten().collect::<Vec<_>>().join("/");
        let rules = if kind.namespaced { &mut self.namespaced } else { &mut self.cluster };
        rules.add(kind.name.group(), &resource, None, verbs);
    }

    /// Watches and bookkeeping, which are always the host's own.
    fn add_hosts_part(&mut self, controller: &ResolvedController, is_own_or_sharded: bool) {
        let core = |kind| Kind::assume(&KindName::new("v1", kind), &[]);
        controller.kinds.values().for_each(|kind| self.add(kind, None, &WATCH));
        self.add(&core("Event"), None, &["get", "create", "patch"]);
        if controller.children.iter().any(|child| child.kind.namespaced) {
            // To tell whether a child's successor fits before the child is deleted.
            self.add(&core("ResourceQuota"), None, &["list"]);
        }
        if is_own_or_sharded || controller.children.iter().any(|child| quirks::runs_to_completion(&child.kind.name)) {
            self.add(&controller.parent, None, &["patch"]);
        }
        if controller.has_remote_children() {
            self.add(&core("ConfigMap"), None, &["get", "list", "watch", "create", "patch", "delete"]);
        }
    }

    fn add_writes(&mut self, controller: &ResolvedController) {
        if controller.wants_finalizer() {
            self.add(&controller.parent, None, &["patch"]);
        }
        if controller.spec.status_owner() != StatusOwner::None {
            self.add(&controller.parent, Some("status"), &["patch"]);
        }
        for child in &controller.children {
            self.add(&child.kind, None, &["create", "patch", "delete"]);
            // For blockOwnerDeletion, under the OwnerReferencesPermissionEnforcement admission plugin.
            self.add(&controller.parent, Some("finalizers"), &["update"]);
        }
        for write in &controller.spec.writes {
            let Some(kind) = controller.kinds.get(&write.kind_name()) else { continue };
            for verb in &write.verbs {
                let verb = match verb {
                    Verb::Apply | Verb::Merge => "patch",
                    Verb::Create => "create",
                    Verb::Delete => "delete",
                };
                self.add(kind, write.subresource.as_deref(), &[verb]);
            }
        }
    }
}

pub fn for_plugin(plugin: &str, version: &Version, release: &Release) -> Vec<Value> {
    let Version { spec, manifest, .. } = version;
    let (kinds, access) = (version.assumed_kinds(&[]), PluginAccess::default());
    let (mut host, mut writer) = (Needs::default(), Needs::default());
    for controller in manifest.controllers.iter().filter_map(|spec| ResolvedController::new(&access, spec, &[], &kinds))
    {
        let is_own = manifest.crds.iter().any(|definition| crd::defines(definition, &controller.parent.name));
        host.add_hosts_part(&controller, is_own || spec.shard_count() > 1);
        if spec.service_account.is_some() { &mut writer } else { &mut host }.add_writes(&controller);
    }
    for definition in &manifest.crds {
        // A create by server-side apply is authorised by name, unlike a POST.
        let name = Some(crd::name(definition));
        host.cluster.add("apiextensions.k8s.io", "customresourcedefinitions", name, &["get", "create", "patch"]);
        if version.guest.exports_webhooks() && crd::versions(definition).len() > 1 {
            // To migrate the stored objects.
            host.add(&Kind::assume(&crd::defined_kind(definition), &manifest.crds), None, &["list", "patch"]);
            host.cluster.add("apiextensions.k8s.io", "customresourcedefinitions/status", name, &["patch"]);
        }
    }
    // Its own reads, and the gate's look at the live objects.
    manifest.webhook_kinds().iter().for_each(|name| host.add(&kinds[name], None, &["get", "list"]));
    for export in [Export::Default, Export::Validate].into_iter().filter(|_| manifest.has_webhooks()) {
        let (kind, name) = (configuration::kind(export), configuration::name(plugin, &release.namespace));
        let writes = manifest.webhooks.iter().any(|webhook| webhook.has(export));
        let verbs = if writes { &["get", "create", "patch", "delete"][..] } else { &["get", "delete"] };
        host.cluster.add(kind.name.group(), &kind.plural, Some(&name), verbs);
    }
    let mut by_namespace = BTreeMap::<&str, Rules>::new();
    for secret in spec.grants.http.iter().filter_map(|grant| Some(&grant.header.as_ref()?.secret_key_ref)) {
        by_namespace.entry(&secret.namespace).or_default().add("", "secrets", Some(&secret.name), &["list", "watch"]);
    }
    if let Some(account) = &spec.service_account {
        let rules = by_namespace.entry(&account.namespace).or_default();
        rules.add("", "serviceaccounts", Some(&account.name), &["impersonate"]);
    }

    let prefix = format!("{}:plugin:{plugin}", release.release);
    let mut objects = vec![];
    for (scope, rules) in [("namespaced", &host.namespaced), ("cluster", &host.cluster)] {
        let labels = json!({format!("windlass.dev/aggregate-{scope}-to"): release.release});
        objects.push(rules.role("ClusterRole", json!({"name": format!("{prefix}:{scope}"), "labels": labels})));
    }
    for (namespace, rules) in by_namespace {
        let role = rules.role("Role", json!({"name": prefix, "namespace": namespace}));
        objects.extend([role.clone(), binding(&role, Some(namespace), &release.namespace, &release.release)]);
    }
    if let Some(account) = &spec.service_account {
        for (scope, rules, confined) in
            [("namespaced", &writer.namespaced, &release.namespaces[..]), ("cluster", &writer.cluster, &[])]
        {
            let role = rules.role("ClusterRole", json!({"name": format!("{prefix}:{scope}-writes")}));
            let places = confined.iter().map(|namespace| Some(&**namespace)).chain(confined.is_empty().then_some(None));
            objects.push(role.clone());
            objects.extend(places.map(|place| binding(&role, place, &account.namespace, &account.name)));
        }
    }
    objects
}

fn binding(role: &Value, namespace: Option<&str>, account_namespace: &str, account: &str) -> Value {
    let name = &role["metadata"]["name"];
    let mut binding = json!({
        "apiVersion": role["apiVersion"],
        "kind": if namespace.is_some() { "RoleBinding" } else { "ClusterRoleBinding" },
        "metadata": {"name": name, "namespace": namespace},
        "roleRef": {"apiGroup": RBAC, "kind": role["kind"], "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": account_namespace, "name": account}],
    });
    windlass_core::k8s::json::drop_nulls(&mut binding);
    binding
}
