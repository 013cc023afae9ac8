//! Which source each name belongs to. A file always has precedence over a Plugin resource.

use super::{Plugins, command::Command, version::Offer};
use anyhow::Result;
use std::sync::Arc;
use windlass_core::spec::document::PluginSpec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    File,
    Resource,
}

impl Plugins {
    pub fn origin(&self, name: &str) -> Option<Origin> {
        self.origins.lock().get(name).copied()
    }

    /// A new version from a source, or the reason why the source could not supply it.
    pub fn offer(self: &Arc<Self>, origin: Origin, name: &str, offer: Result<Offer>) {
        let mut origins = self.origins.lock();
        if origin == Origin::File || origins.get(name) != Some(&Origin::File) {
            origins.insert(name.into(), origin);
            self.send(name, Command::Offer(offer));
        }
    }

    /// A document whose code could not be had still says what the versions that are there may do.
    pub fn regrant(self: &Arc<Self>, origin: Origin, name: &str, document: &PluginSpec) {
        let origins = self.origins.lock();
        if origins.get(name) == Some(&origin) {
            self.send(name, Command::Regrant(document.clone()));
        }
    }

    pub fn withdraw(self: &Arc<Self>, origin: Origin, name: &str) {
        let mut origins = self.origins.lock();
        if origins.get(name) == Some(&origin) {
            origins.remove(name);
            self.send(name, Command::Withdraw);
        }
    }

    /// Waits until the plugin's status reflects every offer made so far.
    pub async fn settle(self: &Arc<Self>, name: &str) {
        let (reply, answer) = tokio::sync::oneshot::channel();
        self.send(name, Command::Settle(reply));
        if answer.await.is_err() {
            // The host is shutting down, and the status will not catch up.
            std::future::pending::<()>().await;
        }
    }
}
