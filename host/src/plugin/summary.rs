//! What a plugin is and asks for, for an operator deciding whether to trust it.

use super::version::{Version, grant_document};
use anyhow::Result;
use serde::Serialize;
use std::fmt::Write;
use windlass_core::{
    access::controller::PluginAccess,
    k8s::kind::KindName,
    spec::{
        crd,
        document::Grants,
        manifest::{ControllerSpec, Manifest},
        webhooks::Export,
    },
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary<'a> {
    digest: &'a str,
    contract: &'a str,
    manifest: &'a Manifest,
    /// What its Plugin document must grant.
    needs: Grants,
    runs_pods: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    packed: Vec<&'a String>,
}

fn runs_pods(kind: &KindName) -> bool {
    matches!(
        (kind.group(), &*kind.kind),
        ("", "Pod" | "ReplicationController")
            | ("apps", "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet")
            | ("batch", _)
    )
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<_> = items.into_iter().collect();
    if items.is_empty() { "none".into() } else { items.join(", ") }
}

impl<'a> Summary<'a> {
    pub fn new(version: &'a Version) -> Self {
        let ungranted = PluginAccess { own_kinds: version.defined_kinds(), ..PluginAccess::default() };
        let mut children = version.manifest.controllers.iter().flat_map(|controller| &controller.children);
        Self {
            digest: version.guest.digest(),
            contract: if version.manifest.has_webhooks() { "1.1.0" } else { version.guest.contract() },
            manifest: &version.manifest,
            needs: version.missing_grants(&ungranted, &version.assumed_kinds(&[])),
            packed: version.guest.files().keys().collect(),
            runs_pods: children.any(|child| runs_pods(&child.kind_name())),
        }
    }

    pub fn to_text(&self, plugin: &str) -> Result<String> {
        let Manifest { name, version, description, .. } = self.manifest;
        let mut text = format!("Name:      {}\nVersion:   {}\n", name.escape_debug(), version.escape_debug());
        if let Some(description) = description {
            writeln!(text, "About:     {}", description.replace(char::is_control, " "))?;
        }
        writeln!(text, "Digest:    {}\nContract:  {}", self.digest, self.contract)?;
        writeln!(
            text,
            "CRDs:      {}",
            list(self.manifest.crds.iter().map(|definition| crd::name(definition).into()))
        )?;
        let children = self.manifest.child_http.then(|| "its parents' Services and Pods".into());
        writeln!(
            text,
            "HTTP:      {}",
            list(self.manifest.http.iter().map(|origin| origin.escape_debug().to_string()).chain(children))
        )?;
        if !self.packed.is_empty() {
            writeln!(text, "Packed:    {}", list(self.packed.iter().map(|path| path.escape_debug().to_string())))?;
        }
        for controller in &self.manifest.controllers {
            write_controller(&mut text, controller)?;
        }
        for webhook in &self.manifest.webhooks {
            let calls =
                Export::ALL.into_iter().filter(|export| webhook.has(*export)).map(|export| export.name().into());
            let reads = self.manifest.reader_for(webhook).reads.into_iter().map(|read| read.kind_name().to_string());
            let calls = list(calls.chain(webhook.on_delete.then(|| "validate on delete".into())));
            writeln!(text, "\nWebhook {}\n  Calls:     {calls}\n  Reads:     {}", webhook.kind_name(), list(reads))?;
        }
        for hub in &self.manifest.conversions {
            writeln!(text, "\nIt converts every version of {} by way of {}.", hub.kind, hub.api_version)?;
        }
        if self.runs_pods {
            text.push_str(
                "\nIt can run Pods, and so use any Secret or ServiceAccount that a Pod in their namespace can.\n",
            );
        }
        match self.needs == Grants::default() {
            true => text.push_str("\nIt needs no grants.\n"),
            false => {
                write!(text, "\nIt needs these grants, in {plugin}.yaml:\n\n{}", grant_document(plugin, &self.needs)?)?
            }
        }
        Ok(text)
    }
}

fn write_controller(text: &mut String, controller: &ControllerSpec) -> std::fmt::Result {
    let anywhere = |any_namespace: bool| if any_namespace { " in any namespace" } else { "" };
    let children = controller.children.iter().map(|child| {
        format!(
            "{}{}{}",
            child.kind_name(),
            anywhere(child.any_namespace),
            if child.takes_over() { ", adopting" } else { "" }
        )
    });
    let reads = controller.reads.iter().map(|read| format!("{}{}", read.kind_name(), anywhere(read.any_namespace)));
    let writes = controller.writes.iter().map(|write| {
        let verbs = write.verbs.iter().map(|verb| format!("{verb:?}").to_lowercase()).collect::<Vec<_>>().join("/");
        let subresource = write.subresource.as_ref().map(|name| format!("the {name} of ")).unwrap_or_default();
        format!("{verbs} {subresource}{}{}", write.kind_name(), anywhere(write.any_namespace))
    });
    writeln!(text, "\nController {}\n  Parent:    {}", controller.name, controller.parent.kind_name())?;
    writeln!(text, "  Children:  {}\n  Reads:     {}\n  Writes:    {}", list(children), list(reads), list(writes))?;
    let status = format!("{:?}", controller.status_owner()).to_lowercase();
    writeln!(text, "  Status:    {status}\n  Finalizer: {}", if controller.finalizer { "yes" } else { "no" })
}
