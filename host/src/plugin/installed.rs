//! The plugins that have a record in the state namespace, whether or not a source offers them.

use crate::{runtime::System, services::Services};
use std::sync::Arc;
use windlass_core::{
    api::{client::Client, error::ApiError, request::Selection},
    k8s::{
        key::is_dns_label,
        kind::{Kind, KindName},
        selector::LabelSelector,
    },
};

pub async fn names(services: &Services) -> Result<Vec<String>, ApiError> {
    let kind = Arc::new(Kind::assume(&KindName::new("v1", "ConfigMap"), &[]));
    let selection = Selection::new(&kind, &services.state_namespace, LabelSelector::default());
    let mut names = vec![];
    let client = Client::new(&services.api, &System);
    client.scan(&selection, |map| names.extend(super::record::plugin_of(&map.key.name).map(String::from))).await?;
    names.retain(|name| is_dns_label(name));
    Ok(names)
}
