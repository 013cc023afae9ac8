//! Finds the kind of a resource: a controller names the one, and a manifest the other.

use crate::api::connect::Connection;
use anyhow::{Context, Result};
use serde_json::Value;
use std::{fmt, str::FromStr};
use windlass_core::{
    k8s::{
        discovery::Fact,
        kind::{Kind, KindName},
    },
    spec::crd,
};

const BUILT_IN: &[(&str, &str)] = &[
    (
        "",
        "ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume PersistentVolumeClaim Pod PodTemplate \
         ReplicationController ResourceQuota Secret Service ServiceAccount",
    ),
    (
        "admissionregistration.k8s.io",
        "MutatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding \
         ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
    ("apiregistration.k8s.io", "APIService"),
    ("apps", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet"),
    ("autoscaling", "HorizontalPodAutoscaler"),
    ("batch", "CronJob Job"),
    ("certificates.k8s.io", "CertificateSigningRequest"),
    ("coordination.k8s.io", "Lease"),
    ("discovery.k8s.io", "EndpointSlice"),
    ("networking.k8s.io", "Ingress IngressClass NetworkPolicy"),
    ("node.k8s.io", "RuntimeClass"),
    ("policy", "PodDisruptionBudget"),
    ("rbac.authorization.k8s.io", "ClusterRole ClusterRoleBinding Role RoleBinding"),
    ("scheduling.k8s.io", "PriorityClass"),
    ("storage.k8s.io", "CSIDriver StorageClass VolumeAttachment"),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    api_version: String,
    plural: String,
}

impl Resource {
    pub(super) fn new(api_version: &str, plural: &str) -> Self {
        Self { api_version: api_version.into(), plural: plural.into() }
    }
}

impl FromStr for Resource {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (api_version, plural) = text.rsplit_once('/').ok_or("expected the likes of v1/secrets or batch/v1/jobs")?;
        Ok(Self::new(api_version, plural))
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.plural, self.api_version)
    }
}

/// The custom kinds that are known.
pub struct Catalogue(Vec<Kind>);

impl Catalogue {
    pub fn new(documents: &[Value]) -> Self {
        let mut kinds = vec![];
        for definition in documents.iter().filter(|document| KindName::of(document) == Some(crd::kind_name())) {
            kinds.extend(crd::versions(definition).iter().map(|version| Kind {
                has_status: version["subresources"]["status"].is_object(),
                ..Kind::assume(&crd::kind_in(definition, version), std::slice::from_ref(definition))
            }));
        }
        Self(kinds)
    }

    pub fn find(&self, Resource { api_version, plural }: &Resource) -> Option<Kind> {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let names = BUILT_IN.iter().filter(|(known, _)| *known == group).flat_map(|(_, kinds)| kinds.split(' '));
        let built_in = names.map(|kind| Kind::assume(&KindName::new(api_version, kind), &[]));
        let mut all = self.0.iter().cloned().chain(built_in);
        all.find(|kind| kind.name.api_version == *api_version && kind.plural == *plural)
    }

    pub fn get(&self, resource: &Resource) -> Result<Kind> {
        self.find(resource).with_context(|| unknown(resource))
    }

    /// Asks the cluster, but only for what the files do not tell.
    pub async fn complete(&mut self, mut resources: Vec<Resource>, connection: &Connection) -> Result<()> {
        resources.retain(|resource| self.find(resource).is_none());
        let Some(first) = resources.first() else { return Ok(()) };
        let api = connection.open().await.with_context(|| unknown(first))?;
        let facts = api.facts().await.with_context(|| unknown(first))?;
        for resource in &resources {
            let Some(Fact::Kinds(served)) = facts.get(&resource.api_version) else { continue };
            let Some(found) = served.iter().find(|kind| kind.plural == resource.plural) else { continue };
            let kind = api.discover_one(&KindName::new(&found.api_version, &found.kind)).await?;
            self.0.extend(kind.as_deref().cloned());
        }
        Ok(())
    }
}

fn unknown(resource: &Resource) -> String {
    format!(
        "the kind of {resource} is not known; check that this is its plural, or give its CRD with -f too, or a cluster that has it with --kubeconfig"
    )
}
