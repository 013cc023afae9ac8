//! Kinds: how a manifest names them, and what the cluster says about them.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{collections::BTreeMap, fmt, sync::Arc};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KindName {
    pub api_version: String,
    pub kind: String,
}

impl KindName {
    pub fn new(api_version: &str, kind: &str) -> Self {
        Self { api_version: api_version.into(), kind: kind.into() }
    }

    pub fn of(object: &Value) -> Option<Self> {
        Some(Self::new(object["apiVersion"].as_str()?, object["kind"].as_str()?))
    }

    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// Versions of one kind are views of the same objects.
    pub fn same_objects(&self, other: &Self) -> bool {
        self.kind == other.kind && self.group() == other.group()
    }

    pub fn is_secret(&self) -> bool {
        self.api_version == "v1" && self.kind == "Secret"
    }

    /// Built-in kinds leave zero values out of their JSON; custom resources keep them.
    pub fn is_built_in(&self) -> bool {
        BUILT_IN.iter().any(|(group, ..)| *group == self.group())
    }
}

impl fmt::Display for KindName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.kind, self.api_version)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    pub name: KindName,
    pub plural: String,
    pub namespaced: bool,
    pub has_status: bool,
}

/// The kinds that are served; a name that is missing is not.
pub type Kinds = BTreeMap<KindName, Arc<Kind>>;

/// What a cluster said of some kinds.
#[derive(Default)]
pub struct Discovery {
    pub kinds: Kinds,
    /// Those of an aggregated API that is down, which may or may not exist.
    pub unanswered: Vec<KindName>,
}

impl Kind {
    /// The best answer with no cluster to ask: a CRD if one defines the kind, else convention.
    pub fn assume(name: &KindName, crds: &[Value]) -> Self {
        let group = name.group();
        let defines = |crd: &&Value| crd["spec"]["group"] == group && crd["spec"]["names"]["kind"] == name.kind;
        let (plural, namespaced) = match crds.iter().find(defines).map(|crd| &crd["spec"]) {
            Some(spec) => (spec["names"]["plural"].as_str().unwrap_or_default().into(), spec["scope"] != "Cluster"),
            None => {
                let cluster_scoped = BUILT_IN.iter().any(|(g, kinds)| *g == group && kinds.contains(&&*name.kind));
                (plural_of(&name.kind), !cluster_scoped)
            }
        };
        Self { name: name.clone(), plural, namespaced, has_status: true }
    }
}

fn plural_of(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        _ if kind == "endpoints" => kind,
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if kind.ends_with(['s', 'x']) || kind.ends_with("ch") || kind.ends_with("sh") => format!("{kind}es"),
        _ => format!("{kind}s"),
    }
}

/// Built-in groups, each with its cluster-scoped kinds.
const BUILT_IN: &[(&str, &[&str])] = &[
    ("", &["Namespace", "Node", "PersistentVolume"]),
    (
        "admissionregistration.k8s.io",
        &[
            "MutatingAdmissionPolicy",
            "MutatingAdmissionPolicyBinding",
            "MutatingWebhookConfiguration",
            "ValidatingAdmissionPolicy",
            "ValidatingAdmissionPolicyBinding",
            "ValidatingWebhookConfiguration",
        ],
    ),
    ("apiextensions.k8s.io", &["CustomResourceDefinition"]),
    ("apiregistration.k8s.io", &["APIService"]),
    ("apps", &[]),
    ("autoscaling", &[]),
    ("batch", &[]),
    ("certificates.k8s.io", &["CertificateSigningRequest", "ClusterTrustBundle"]),
    ("coordination.k8s.io", &[]),
    ("discovery.k8s.io", &[]),
    ("events.k8s.io", &[]),
    ("flowcontrol.apiserver.k8s.io", &["FlowSchema", "PriorityLevelConfiguration"]),
    ("networking.k8s.io", &["IngressClass", "IPAddress", "ServiceCIDR"]),
    ("node.k8s.io", &["RuntimeClass"]),
    ("policy", &[]),
    ("rbac.authorization.k8s.io", &["ClusterRole", "ClusterRoleBinding"]),
    ("resource.k8s.io", &["DeviceClass", "ResourceSlice"]),
    ("scheduling.k8s.io", &["PriorityClass"]),
    ("storage.k8s.io", &["CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"]),
];
