//! Runs Jobs on a schedule, as a CronJob does. An example of validation, defaults and a kind with two versions.

mod admission;
mod api;
mod convert;
mod job;
mod schedule;

use api::{Concurrency, FAILED_JOBS_KEPT, SUCCESSFUL_JOBS_KEPT, Status, Task};
use job::{Job, State};
use schedule::{Schedule, parse_cron, parse_zone};
use schemars::JsonSchema;
use serde::Deserialize;
use std::time::Duration;
use windlass_sdk::jiff::Timestamp;
use windlass_sdk::prelude::*;
use windlass_sdk::webhook::{Version, Webhook};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The version in which Tasks are stored. The default is v1.
    #[serde(default)]
    storage: Storage,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Storage {
    #[default]
    V1,
    V2,
}

fn reconcile(task: &Task, context: &Context<Config>) -> Result<Response> {
    let (spec, now) = (&task.spec, context.now());
    let schedule = Schedule {
        cron: parse_cron(&spec.schedule).or_stall("InvalidSchedule", "spec.schedule")?,
        zone: parse_zone(spec.time_zone.as_deref()).or_stall("InvalidSchedule", "spec.timeZone")?,
    };
    let mut jobs = context.children::<Job>()?;
    jobs.sort_by_key(Job::turn);
    let status = observe(task, &jobs);
    let policy = spec.concurrency_policy.unwrap_or_default();
    let mut response = Response::new();
    let mut is_replacing = false;

    if spec.suspend != Some(true) {
        let created = task.metadata.creation_timestamp.as_ref().map_or(now, |time| time.0).as_second();
        let since = seconds(status.last_schedule_time.as_deref()).unwrap_or(created);
        match schedule.latest(now.as_second()).filter(|turn| *turn > since) {
            None => {}
            Some(turn) if spec.starting_deadline_seconds.is_some_and(|limit| now.as_second() - turn > limit) => {
                let message = format!("the run of {} missed its deadline", Timestamp::from_second(turn)?);
                response = response.event(Event::warning("MissedSchedule", message));
            }
            Some(turn) if policy == Concurrency::Allow || status.active.is_empty() => {
                response = response.child(job::create(task, turn));
            }
            // The run starts in the pass that sees the active Jobs finished or gone.
            Some(_) => is_replacing = policy == Concurrency::Replace,
        }
        if let Some(next) = schedule.next(now.as_second()) {
            response = response.requeue_after(Duration::from_millis((next * 1000).abs_diff(now.as_millisecond())));
        }
    }

    for (state, limit) in [
        (State::Active, if is_replacing { 0 } else { i64::MAX }),
        (State::Complete, spec.successful_jobs_history_limit.unwrap_or(SUCCESSFUL_JOBS_KEPT)),
        (State::Failed, spec.failed_jobs_history_limit.unwrap_or(FAILED_JOBS_KEPT)),
    ] {
        let newest_first = jobs.iter().rev().filter(|job| job.state() == state && !job.is_gone_or_going());
        response = response.children(newest_first.take(limit.try_into().unwrap_or(usize::MAX)).map(Job::keep));
    }
    Ok(response.status(status))
}

/// A turn counts as taken only once its Job is seen, so one whose create fails stays due.
fn observe(task: &Task, jobs: &[Job]) -> Status {
    let none = Status::default();
    let stored = task.status.as_ref().unwrap_or(&none);
    let latest = |stored: &Option<String>, time: fn(&Job) -> Option<i64>| {
        let latest = jobs.iter().filter_map(time).chain(seconds(stored.as_deref())).max()?;
        Timestamp::from_second(latest).ok().map(|time| time.to_string())
    };
    Status {
        last_schedule_time: latest(&stored.last_schedule_time, Job::turn),
        last_successful_time: latest(&stored.last_successful_time, Job::success),
        active: jobs.iter().filter(|job| job.state() == State::Active).map(|job| job.name().into()).collect(),
    }
}

fn seconds(time: Option<&str>) -> Option<i64> {
    time?.parse().ok().map(Timestamp::as_second)
}

fn plugin(config: &Config) -> Result<Plugin<Config>> {
    let (v1, v2) = (Version::hub(), Version::object(convert::to_v1, convert::to_v2));
    let versions = match config.storage {
        Storage::V1 => [v1, v2],
        Storage::V2 => [v1, v2.storage()],
    };
    // Under managed status, a failed Job would stall its Task for as long as it is kept.
    let controller = Controller::new("task", reconcile).status(StatusOwner::Guest).child(Kind::of::<Job>());
    let webhook = Webhook::new().default(admission::default).validate(admission::validate);
    Ok(Plugin::new().versions(versions).controller(controller).webhook(webhook))
}

windlass_sdk::export!(plugin);

#[cfg(test)]
mod tests;
