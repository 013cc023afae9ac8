use super::{
    Lifecycle, Settings,
    protocol::{Action, Answer, Event, Handover, Request},
    reason,
    record::Record,
    resolved::Resolved,
    shards::Shards,
    state::{Progress, State},
    status::{PluginState, PluginStatus},
    version::PluginVersion,
};
use crate::{
    access::controller::PluginAccess,
    k8s::kind::{Discovery, Kinds},
    spec::{
        contract::Problem,
        document::{InvalidDocument, PluginSpec},
        manifest::Manifest,
    },
};
use anyhow::{Result, anyhow, ensure};
use serde_json::json;
use std::{collections::VecDeque, sync::Arc};

const FORBIDDEN: &str = "forbidden";

#[derive(Clone)]
struct Fake(PluginSpec, Manifest);

impl PluginVersion for Fake {
    type Code = &'static str;

    fn digest(&self) -> &str {
        &self.1.version
    }

    fn spec(&self) -> &PluginSpec {
        &self.0
    }

    fn manifest(&self) -> &Manifest {
        &self.1
    }

    fn under(&self, document: &PluginSpec) -> Self {
        Self(document.clone(), self.1.clone())
    }

    fn check_access(&self, access: &PluginAccess, _: &Kinds) -> Result<()> {
        ensure!(access.grants.namespaces != [FORBIDDEN], "not granted");
        Ok(())
    }
}

fn load(version: &str, spec: PluginSpec) -> Result<Answer<Fake>> {
    ensure!(version != "garbage", "not a component");
    let controller = json!({"name": "main", "parent": {"apiVersion": "v1", "kind": "Pod"}});
    let manifest = json!({"name": "a", "version": version, "controllers": [controller]});
    Ok(Answer::Loaded(Arc::new(Fake(spec, Manifest::parse(&manifest.to_string())?))))
}

/// A driver with nothing behind it but the record.
struct Host {
    lifecycle: Lifecycle<Fake>,
    record: Record,
    grant: Shards,
    /// Each version that was started, and each stop of one.
    served: Vec<String>,
    shown: PluginStatus,
    /// How many requests succeed before one fails.
    fails_after: Option<usize>,
}

impl Host {
    fn new(record: Record, is_replica: bool) -> Self {
        let lifecycle = Lifecycle::new(Settings { plugin: "a".into(), is_replica, ..Settings::default() });
        let (grant, served, shown, fails_after) = Default::default();
        Self { lifecycle, record, grant, served, shown, fails_after }
    }

    fn serving(version: &'static str) -> Self {
        let mut host = Self::new(Record::default(), false);
        host.offer(version);
        host.pass_gate();
        host
    }

    fn pass_gate(&mut self) {
        self.send(Event::Assessed(Ok(vec![])));
    }

    fn rolling_out() -> Self {
        let mut host = Self::serving("1");
        host.offer("2");
        host.send(Event::Assessed(Ok(vec![])));
        host
    }

    fn restart(self, version: &'static str) -> Self {
        let mut host = Self::new(self.record, false);
        host.offer(version);
        host
    }

    fn offer(&mut self, version: &'static str) {
        self.send(Event::Offered(Ok((version, PluginSpec::default()))));
    }

    fn send(&mut self, event: Event<Fake>) -> Option<Result<String>> {
        let (mut actions, mut reply) = (VecDeque::from(self.lifecycle.step(event)), None);
        while let Some(action) = actions.pop_front() {
            match action {
                Action::Ask(request) => {
                    let answer = self.answer(request).unwrap_or_else(Answer::Failed);
                    actions.extend(self.lifecycle.step(Event::Answered(answer)));
                }
                Action::Stop if !self.served.is_empty() => self.served.push("stop".into()),
                Action::Publish(status) => self.shown = status,
                Action::Reply(result) => reply = Some(result),
                _ => {}
            }
        }
        assert_eq!(self.shown, self.lifecycle.status());
        reply
    }

    fn answer(&mut self, request: Request<Fake>) -> Result<Answer<Fake>> {
        let fails = self.fails_after == Some(0);
        self.fails_after = self.fails_after.and_then(|left| left.checked_sub(1));
        ensure!(!fails, "the server is down");
        Ok(match request {
            Request::Load(version, spec) => load(version, spec)?,
            Request::Restore { release, document, .. } => load(&release.version, document)?,
            Request::UpdateRecord { edits, .. } => {
                self.record = self.record.edited(&edits).unwrap_or_else(|| self.record.clone());
                Answer::Recorded(self.record.clone())
            }
            Request::Resolve(version, record) => {
                let (access, kinds, unanswered, wanted, buckets) = Default::default();
                Answer::Resolved(Resolved { version, access, kinds, unanswered, wanted, record, buckets })
            }
            Request::Discover(running) => Answer::Discovered(Discovery { kinds: running.kinds, unanswered: vec![] }),
            Request::Install { resolved, .. } => Answer::Installed { kinds: resolved.kinds, spent: vec![] },
            Request::Serve(resolved, handover) => {
                let how = if matches!(handover, Handover::Gradual { .. }) { " gradually" } else { "" };
                self.served.push(format!("{}{how}", resolved.version.digest()));
                Answer::Done
            }
            Request::Assess { .. } | Request::Uninstall(_) => Answer::Done,
            Request::AwaitGrant => {
                self.grant = Shards::new([true].into_iter());
                Answer::Done
            }
            Request::AcceptGrant(_) => Answer::Granted(self.grant.clone()),
        })
    }

    fn shows(&self) -> (PluginState, Option<&str>) {
        (self.shown.state, self.shown.version.as_deref())
    }

    fn held_for(&self) -> Option<&str> {
        self.shown.hold.as_ref().map(|hold| &*hold.reason)
    }

    fn last_good(&self) -> Option<&str> {
        self.record.releases.last_good.as_ref().map(|release| &*release.version)
    }
}

#[test]
fn a_new_version_is_assessed_rolled_out_and_then_recorded_as_good() {
    let mut host = Host::serving("1");
    host.offer("2");
    assert_eq!((host.shows(), &host.shown.upgrade), ((PluginState::Running, Some("1")), &Some(Progress::Shadow)));
    host.send(Event::Assessed(Ok(vec![])));
    host.send(Event::Progressed { admitted: 1, parents: 5 });
    assert_eq!(
        (&host.shown.upgrade, host.last_good()),
        (&Some(Progress::Rollout { admitted: 1, parents: 5 }), Some("1"))
    );
    host.send(Event::RolledOut(Ok(())));
    assert_eq!((&host.shown.upgrade, host.last_good()), (&None, Some("2")));
    assert_eq!(host.served, ["1", "2 gradually"]);
}

#[test]
fn the_same_offer_again_does_not_start_an_upgrade_over() {
    let mut host = Host::rolling_out();
    host.send(Event::Progressed { admitted: 1, parents: 5 });
    host.offer("2");
    assert_eq!(host.shown.upgrade, Some(Progress::Rollout { admitted: 1, parents: 5 }));
    host.send(Event::RolledOut(Ok(())));
    assert_eq!(host.last_good(), Some("2"));
    assert_eq!(host.served, ["1", "2 gradually"]);
}

#[test]
fn a_hold_outlasts_a_restart_and_an_approval_starts_the_gate_again() {
    let mut host = Host::serving("1");
    host.offer("2");
    host.send(Event::Assessed(Ok(vec![Problem::new(reason::NEW_FAILURES, "it fails")])));
    let mut host = host.restart("2");
    assert_eq!((host.shows(), host.held_for()), ((PluginState::Running, Some("1")), Some(reason::NEW_FAILURES)));
    assert_eq!(host.send(Event::Approve).unwrap().unwrap(), "Approved a 2 (2), although it fails.");
    assert!(matches!(host.lifecycle.state(), State::Assessing { .. }));
    assert_eq!(host.send(Event::Approve).unwrap().unwrap_err().to_string(), "no version of a is held");
}

#[test]
fn a_roll_out_that_fails_or_is_rolled_back_returns_every_parent() {
    let failure = Event::RolledOut(Err(Problem::new(reason::ROLLOUT_FAILED, "")));
    for (event, reason) in [(failure, reason::ROLLOUT_FAILED), (Event::RollBack, reason::ROLLED_BACK)] {
        let mut host = Host::rolling_out();
        host.send(event);
        assert_eq!(host.served, ["1", "2 gradually", "1"]);
        assert_eq!((host.held_for(), &host.record.releases.rolling_out), (Some(reason), &None));
    }
}

#[test]
fn a_newcomer_that_is_refused_undoes_only_a_roll_out_that_has_parents_to_go() {
    let reaching = |admitted| {
        let mut host = Host::rolling_out();
        host.send(Event::Progressed { admitted, parents: 4 });
        host
    };
    let objection = || Ok(vec![Problem::new(reason::TOO_MANY_DELETES, "all")]);
    for refusal in [objection(), Err(anyhow!("its watches fail"))] {
        let mut host = reaching(4);
        host.offer("3");
        host.send(Event::Assessed(refusal));
        assert!(host.record.releases.rolling_out.is_some());
        host.pass_gate();
        host.send(Event::RolledOut(Ok(())));
        host.send(Event::Assessed(objection()));
        assert_eq!(host.served, ["1", "2 gradually", "2 gradually"]);
        assert_eq!((host.last_good(), host.held_for()), (Some("2"), Some(reason::TOO_MANY_DELETES)));
    }

    let mut host = reaching(4);
    host.offer("3");
    host.send(Event::Assessed(objection()));
    host.pass_gate();
    host.send(Event::RolledOut(Err(Problem::new(reason::ROLLOUT_FAILED, ""))));
    assert_eq!((host.served.last().unwrap().as_str(), host.held_for()), ("1", Some(reason::TOO_MANY_DELETES)));

    let mut host = reaching(3);
    host.offer("3");
    host.send(Event::Assessed(objection()));
    assert_eq!(host.served, ["1", "2 gradually", "1"]);
}

#[test]
fn a_restart_in_a_roll_out_does_not_go_back_first() {
    let mut host = Host::rolling_out().restart("2");
    assert_eq!(host.shows(), (PluginState::Loading, None));
    host.send(Event::Assessed(Ok(vec![])));
    assert_eq!(host.served, ["2 gradually"]);
}

#[test]
fn a_lost_record_is_no_way_past_the_gate() {
    let mut host = Host { record: Record::default(), ..Host::serving("1") };
    host.offer("2");
    assert_eq!((host.last_good(), &host.shown.upgrade), (Some("1"), &Some(Progress::Shadow)));
}

#[test]
fn a_record_that_is_lost_across_a_restart_is_no_way_past_the_gate_either() {
    let mut host = Host::new(Record::default(), false);
    host.offer("2");
    host.send(Event::Assessed(Ok(vec![Problem::new(reason::TOO_MANY_DELETES, "all")])));
    let mut host = host.restart("2");
    assert_eq!((host.shows(), host.held_for()), ((PluginState::Failed, None), Some(reason::TOO_MANY_DELETES)));
    host.send(Event::Approve).unwrap().unwrap();
    assert!(host.served.is_empty());
    host.pass_gate();
    assert_eq!((host.last_good(), &*host.served), (Some("2"), &["2".to_owned()][..]));
}

#[test]
fn a_running_version_puts_its_controllers_back_in_a_lost_record() {
    for event in [Event::Overruled, Event::Uninstall] {
        let mut host = Host { record: Record::default(), ..Host::serving("1") };
        host.send(event);
        assert!(host.record.controllers.contains_key("main"));
    }
}

#[test]
fn an_uninstall_needs_neither_a_record_nor_a_version() {
    Host::new(Record::default(), false).send(Event::Uninstall).unwrap().unwrap();
}

#[test]
fn after_a_restart_the_last_good_version_stands_in_for_one_that_does_not_load() {
    let host = Host::serving("1").restart("garbage");
    assert_eq!(
        (host.shows(), host.shown.error.as_deref()),
        ((PluginState::Running, Some("1")), Some("not a component"))
    );
    assert_eq!(Host::serving("garbage").shows(), (PluginState::Failed, None));
}

#[test]
fn access_is_lost_at_once_and_can_be_given_back() {
    let (mut host, mut document) = (Host::serving("1"), PluginSpec::default());
    document.grants.namespaces = vec![FORBIDDEN.into()];
    host.send(Event::Regranted(document));
    assert_eq!(host.shows(), (PluginState::Loading, None));
    host.send(Event::Regranted(PluginSpec::default()));
    host.send(Event::Offered(Err(anyhow!("the registry is down"))));
    assert_eq!(host.served, ["1", "stop", "1"]);
}

#[test]
fn a_document_that_stops_parsing_is_said_to_leave_the_old_grants_on_a_standby_too() {
    for is_replica in [false, true] {
        let mut host = Host::new(Record::default(), is_replica);
        host.offer("1");
        host.send(Event::Offered(Err(anyhow!("line 3").context(InvalidDocument))));
        let error = host.shown.error.clone().unwrap();
        assert!(error.contains("line 3") && error.contains("stay in force"), "{error}");
        host.offer("1");
        assert_eq!(host.shown.error, None);
    }
}

#[test]
fn an_uninstalled_version_stays_off_until_it_is_withdrawn() {
    let mut host = Host::serving("1");
    host.send(Event::Uninstall).unwrap().unwrap();
    let mut host = host.restart("1");
    assert_eq!((host.shows(), host.served.len()), ((PluginState::Uninstalled, None), 0));
    host.send(Event::Withdrawn);
    host.offer("1");
    host.pass_gate();
    assert_eq!(host.shows(), (PluginState::Running, Some("1")));
}

#[test]
fn a_replica_stands_by_and_gathers_the_shards_to_uninstall() {
    let mut host = Host::new(Host::serving("1").record, true);
    host.offer("1");
    assert_eq!((host.shows(), host.served.len()), ((PluginState::Standby, None), 0));
    host.send(Event::Uninstall).unwrap().unwrap();
    assert_eq!(host.served, ["1", "stop"]);
    assert_eq!((host.shown.state, host.shown.shards.as_deref()), (PluginState::Uninstalled, Some("0 of 1")));
}

#[test]
fn an_upgrade_completes_whichever_request_fails() {
    for succeeding in 1..25 {
        let mut host = Host { fails_after: Some(succeeding), ..Host::serving("1") };
        host.offer("2");
        for _ in 0..3 {
            for event in [Event::Assessed(Ok(vec![])), Event::RolledOut(Ok(())), Event::Review] {
                host.send(event);
            }
        }
        assert!(matches!(host.lifecycle.state(), State::Serving(_)), "{succeeding}");
        assert_eq!((host.shows().1, host.last_good()), (Some("2"), Some("2")), "{succeeding}");
    }
}

#[test]
fn news_of_abandoned_work_is_dropped() {
    let mut host = Host::serving("1");
    host.offer("2");
    let Some(Action::Ask(request)) = host.lifecycle.step(Event::Offered(Ok(("3", PluginSpec::default())))).pop() else {
        panic!("it was not loaded")
    };
    assert!(host.lifecycle.step(Event::Assessed(Ok(vec![]))).is_empty());
    let answer = host.answer(request).unwrap();
    host.send(Event::Answered(answer));
    assert!(matches!(host.lifecycle.state(), State::Assessing { candidate, .. } if candidate.digest() == "3"));
}

#[test]
fn a_record_from_the_first_release_loses_nothing() {
    let stored: serde_json::Value =
        serde_json::from_str(include_str!("../../../../tests/compat/0.1.0/record.json")).unwrap();
    let record: Record = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(json!(record)["releases"], stored["releases"]);
}
