//! What tells the API server to call a plugin: its two webhook configurations, and a CRD's conversion.

use crate::{
    access::controller::PluginAccess,
    k8s::{
        json,
        kind::{Kind, KindName, Kinds},
        marks::PLUGIN_LABEL,
    },
    spec::{
        crd,
        manifest::Manifest,
        webhooks::{Export, WebhookSpec},
    },
};
use serde_json::{Value, json};

/// Longer than a call may take, with the wait for a replica that is still loading the code.
const TIMEOUT_SECONDS: u32 = 10;
/// A write to finalizers or owners alone is not sent to the host, so it works while the host is down.
const CHANGES_CONTENT: &str = "request.operation != 'UPDATE' || size(object) != size(oldObject) \
    || !object.all(k, k == 'metadata' || (k in oldObject && object[k] == oldObject[k])) \
    || object.metadata.?labels != oldObject.metadata.?labels \
    || object.metadata.?annotations != oldObject.metadata.?annotations";

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Clone, Debug)]
pub enum Address {
    /// With no `/` at its end.
    Url(String),
    /// In the state namespace, on port 443.
    Service(String),
}

/// Where the host is, for the API server.
pub struct Endpoint<'a> {
    pub address: &'a Address,
    pub state_namespace: &'a str,
    /// Those to which the host is confined, if any.
    pub confined: &'a [String],
    /// In base64. Empty for the API server's own roots.
    pub ca_bundle: &'a str,
}

pub fn kind(export: Export) -> Kind {
    let kind = if export == Export::Default { "Mutating" } else { "Validating" };
    Kind::assume(&KindName::new("admissionregistration.k8s.io/v1", &format!("{kind}WebhookConfiguration")), &[])
}

pub fn name(plugin: &str, state_namespace: &str) -> String {
    format!("{plugin}.{state_namespace}.windlass.dev")
}

/// The version of the plugin that a `clientConfig` names, if the host wrote it for this plugin.
pub fn version_in<'a>(client_config: &'a Value, export: Export, plugin: &str) -> Option<&'a str> {
    let path = client_config["url"].as_str().or(client_config["service"]["path"].as_str())?;
    let (rest, version) = path.rsplit_once('/')?;
    rest.ends_with(&format!("/{}/{plugin}", export.name())).then_some(version)
}

/// The digest of the code that converts a CRD's objects.
pub fn converter(crd: &Value, plugin: &str) -> Option<String> {
    let hash = version_in(&crd["spec"]["conversion"]["webhook"]["clientConfig"], Export::Convert, plugin)?;
    Some(format!("sha256:{hash}"))
}

/// Whether a stored list of webhooks is as wanted. Some clusters, such as AKS, exempt their own namespaces by label.
pub fn is_in_force(stored: &Value, wanted: &Value) -> bool {
    let mut stored = stored.clone();
    for webhook in stored.as_array_mut().into_iter().flatten() {
        let mut requirements = json::items(&webhook["namespaceSelector"]["matchExpressions"]).to_vec();
        requirements.retain(|requirement| requirement["key"] == NAME_LABEL);
        json::remove(webhook, "/namespaceSelector/matchExpressions");
        if !requirements.is_empty() {
            webhook["namespaceSelector"]["matchExpressions"] = requirements.into();
        }
    }
    stored == *wanted
}

/// The namespaces in which nothing is hooked. `default` is everybody's, though a host may keep its state there.
pub fn spared_namespaces(state_namespace: &str, is_own_kind: bool) -> Vec<&str> {
    match is_own_kind {
        true => Vec::from_iter(Some(state_namespace).filter(|namespace| *namespace != "default")),
        false => vec![state_namespace, "kube-system", "kube-node-lease"],
    }
}

impl Endpoint<'_> {
    fn client_config(&self, export: Export, plugin: &str, version: &str) -> Value {
        let path = format!("/{}/{plugin}/{version}", export.name());
        let mut config = match self.address {
            Address::Url(url) => json!({"url": format!("{url}{path}")}),
            Address::Service(name) => {
                json!({"service": {"namespace": self.state_namespace, "name": name, "path": path, "port": 443}})
            }
        };
        if !self.ca_bundle.is_empty() {
            config["caBundle"] = self.ca_bundle.into();
        }
        config
    }

    /// A CRD's `spec.conversion`.
    pub fn conversion(&self, plugin: &str, digest: &str) -> Value {
        let client_config = self.client_config(Export::Convert, plugin, digest.trim_start_matches("sha256:"));
        json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client_config}})
    }

    /// `None` if the plugin needs none. `kinds` has every hooked kind that is served, or is about to be.
    pub fn configuration(
        &self,
        export: Export,
        manifest: &Manifest,
        access: &PluginAccess,
        kinds: &Kinds,
        release: &str,
    ) -> Option<Value> {
        let mut webhooks = vec![];
        let specs = Vec::from_iter(manifest.webhooks.iter().filter(|spec| spec.has(export)));
        for (index, spec) in specs.iter().enumerate() {
            let Some(kind) = kinds.get(&spec.kind_name()) else { continue };
            // The host itself takes a converted kind to the webhook of each version, so one entry serves them all.
            let converted =
                manifest.hub_of(&kind.name).and_then(|hub| manifest.crds.iter().find(|one| crd::defines(one, &hub)));
            let is_sibling = |other: &WebhookSpec| converted.is_some() && other.kind_name().same_objects(&kind.name);
            if specs[..index].iter().any(|other| is_sibling(other)) {
                continue;
            }
            let on_delete = spec.on_delete || specs.iter().any(|other| is_sibling(other) && other.on_delete);
            let is_own = access.own_kinds.iter().any(|own| own.same_objects(&kind.name));
            let deletes = (export == Export::Validate && on_delete).then_some(&["DELETE"][..]);
            for operations in [&["CREATE", "UPDATE"][..]].into_iter().chain(deletes) {
                let mut webhook = self.webhook(spec, kind, is_own, operations, &access.plugin);
                webhook["clientConfig"] = self.client_config(export, &access.plugin, release);
                if let Some(definition) = converted {
                    let versions = crd::versions(definition).iter().map(|version| version["name"].clone());
                    webhook["rules"][0]["apiVersions"] = versions.collect();
                }
                if export == Export::Default {
                    webhook["reinvocationPolicy"] = "Never".into();
                }
                webhooks.push(webhook);
            }
        }
        let KindName { api_version, kind } = kind(export).name;
        let metadata =
            json!({"name": name(&access.plugin, self.state_namespace), "labels": {PLUGIN_LABEL: access.plugin}});
        (!webhooks.is_empty())
            .then(|| json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "webhooks": webhooks}))
    }

    /// With every field that the server would default, so that a stored one compares equal.
    fn webhook(&self, spec: &WebhookSpec, kind: &Kind, is_own: bool, operations: &[&str], plugin: &str) -> Value {
        let (group, version) = spec.api_version.rsplit_once('/').unwrap_or(("", &spec.api_version));
        let is_delete = operations == ["DELETE"];
        let parts = [if is_delete { "delete" } else { "" }, &kind.plural, version, group, plugin, "windlass.dev"];
        let by_name = |operator: &str, values: Value| {
            let requirement = json!({"key": NAME_LABEL, "operator": operator, "values": values});
            (!json::is_empty(&values)).then_some(requirement)
        };
        let requirements = [
            by_name("NotIn", json!(spared_namespaces(self.state_namespace, is_own))),
            by_name("In", json!(self.confined)),
        ];
        let requirements: Vec<_> = requirements.into_iter().flatten().collect();
        json!({
            "name": Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("."),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": TIMEOUT_SECONDS,
            "failurePolicy": if is_own && !is_delete { "Fail" } else { "Ignore" },
            "matchPolicy": "Equivalent",
            "matchConditions": [{"name": "changes-content", "expression": CHANGES_CONTENT}],
            "objectSelector": {},
            "namespaceSelector": if requirements.is_empty() { json!({}) } else { json!({"matchExpressions": requirements}) },
            "rules": [{
                "apiGroups": [group], "apiVersions": [version], "resources": [kind.plural], "operations": operations,
                "scope": "*",
            }],
        })
    }
}
