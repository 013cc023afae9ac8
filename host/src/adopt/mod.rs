//! `windlass adopt`: taking over what Helm, kubectl or an earlier operator made.

mod children;
mod crd;
mod helm_release;
mod restarts;

use crate::{inspect::question::Question, plugin::Plugins};
use anyhow::Result;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Order {
    Children { kind: String, name: String, namespace: String, dry_run: bool },
    Crd { name: String, finalizers: Vec<String>, dry_run: bool },
}

impl Order {
    /// The parent that it is about, if any.
    pub fn question(&self) -> Option<Question> {
        let Self::Children { kind, name, namespace, .. } = self else { return None };
        Some(Question { kind: kind.clone(), name: name.clone(), namespace: namespace.clone(), ..Question::default() })
    }

    /// Returns what was done, for people. Whatever cuts it short, giving the order again finishes it.
    pub async fn carry_out(self, plugins: &Plugins) -> Result<String> {
        let (Self::Children { dry_run, .. } | Self::Crd { dry_run, .. }) = self;
        let text = match &self {
            Self::Children { .. } => {
                children::adopt(plugins, &self.question().unwrap_or_default().resolved(plugins).await, dry_run).await?
            }
            Self::Crd { name, finalizers, .. } => crd::adopt(plugins, name, finalizers, dry_run).await?,
        };
        Ok(text + if dry_run { "This was a dry run: nothing has changed.\n" } else { "" })
    }
}
