//! Follows what a plugin's source offers, grants and withdraws.

use super::{
    machine::{Lifecycle, Source},
    pending::{OfferStep, Pending, Then},
    protocol::{Answer, Handover, Request},
    record::Edit,
    resolved::Resolved,
    state::State,
    version::PluginVersion,
};
use crate::spec::document::{InvalidDocument, PluginSpec};
use anyhow::{Error, Result, anyhow};
use std::sync::Arc;

impl<V: PluginVersion> Lifecycle<V> {
    pub(super) fn offered(&mut self, offer: Result<(V::Code, PluginSpec)>) {
        self.source = Some(Source { latest: self.latest().cloned(), unloadable: None });
        self.attempts = 0;
        // Only an upgrade that is half done is still worth a retry.
        self.retries &= self.state.is_split() || self.unrecorded.is_some();
        match offer {
            Ok((code, document)) => {
                self.follow_access(&document);
                self.then = Some(Then::Load(code, document));
            }
            Err(error) if error.is::<InvalidDocument>() && self.latest().is_some() => self.refuse_offer(&anyhow!(
                "{error:#}. Until it is mended, the grants of the last valid document stay in force"
            )),
            Err(error) => self.refuse_offer(&error),
        }
    }

    pub(super) fn continue_offer(&mut self, step: OfferStep, answer: Answer<V>) {
        match (step, answer) {
            (OfferStep::Loading(_) | OfferStep::Restoring, Answer::Loaded(version)) => {
                let is_same = self.latest().is_some_and(|latest| latest.fingerprint() == version.fingerprint());
                self.set_latest(version);
                self.volunteer();
                // Or a job that copies the files again and again would keep a roll-out from ever ending.
                if !(is_same && self.state.is_upgrading()) {
                    self.converge();
                }
            }
            (OfferStep::Loading(document), answer) => {
                self.refuse_offer(&answer.into_error());
                if self.latest().is_none() {
                    self.edit_record(None, vec![], Pending::Offer(OfferStep::ReadingRecord(document)));
                }
            }
            (OfferStep::ReadingRecord(document), Answer::Recorded(record)) => {
                if let Some(release) = record.releases.last_good {
                    self.restore(release, document, Pending::Offer(OfferStep::Restoring));
                }
            }
            // The status already says why the offer did not load.
            (OfferStep::ReadingRecord(_) | OfferStep::Restoring, _) => {}
        }
    }

    fn set_latest(&mut self, version: Arc<V>) {
        if let Some(source) = &mut self.source {
            source.latest = Some(version);
        }
    }

    fn refuse_offer(&mut self, error: &Error) {
        if let Some(source) = &mut self.source {
            source.unloadable = Some(format!("{error:#}"));
        }
        self.then = Some(Then::ShowUnloadable);
        // An earlier version that lost a grant may have it back.
        if self.state.running().is_none() {
            self.converge();
        }
    }

    /// Access that the operator takes away is lost at once, by whichever version is serving or being tried.
    pub(super) fn follow_access(&mut self, document: &PluginSpec) {
        if let Some(latest) = self.latest().and_then(|latest| latest.with_access_of(document)) {
            self.set_latest(latest.into());
            if self.state.is_upgrading() || self.settings.is_replica {
                self.retries = true;
                self.halt();
            }
        }
        let Some(running) = self.state.running() else { return };
        let Some(version) = running.version.with_access_of(document) else { return };
        // A roll-out has two versions at work. It resumes from the record.
        match running.regranted(version, &self.settings.namespaces).ok().filter(|_| !self.state.is_split()) {
            Some(resolved) => {
                self.ask(Request::Serve(resolved.clone(), Handover::Unchanged), Pending::Regranting(resolved));
            }
            None => self.lose_access(),
        }
    }

    pub(super) fn regranted(&mut self, resolved: Resolved<V>, answer: &Answer<V>) {
        match (answer, self.state.running_mut()) {
            (Answer::Done, Some(running)) => *running = resolved,
            _ => self.lose_access(),
        }
    }

    fn lose_access(&mut self) {
        self.stop();
        self.publish();
    }

    pub(super) fn withdraw(&mut self) {
        self.stop();
        (self.state, self.source, self.retries) = (State::Loading, None, false);
        tracing::info!("stopped, since its source is gone; nothing was deleted");
        // Offering it again is then a new install.
        if self.has(|shards| shards.has(0)) {
            self.edit_record(None, vec![Edit::Uninstalled(None)], Pending::Withdrawing);
        }
    }
}
