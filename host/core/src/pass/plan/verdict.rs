//! What a pass amounts to, given its plan and what became of the writes.

use super::Plan;
use crate::{
    api::failure::{Class, Failure},
    k8s::health::{Health, Lagging},
    pass::status::Verdict,
    spec::contract::{Outcome, Problem},
};

fn summarise(mut lines: impl ExactSizeIterator<Item = String>) -> String {
    let shown = lines.by_ref().take(3).collect::<Vec<_>>().join("; ");
    match lines.len() {
        0 => shown,
        more => format!("{shown}; and {more} more"),
    }
}

/// The most serious of a pass's failures, unless all are of the kind that passes by itself.
pub fn of_failures(failures: &[Failure]) -> Option<Verdict> {
    of_any(failures.iter().filter(|failure| !failure.class.is_passing()))
}

pub fn of_any<'a>(failures: impl Iterator<Item = &'a Failure> + Clone) -> Option<Verdict> {
    let class = failures.clone().map(|failure| failure.class).min()?;
    let worst: Vec<_> = failures.filter(|failure| failure.class == class).collect();
    let problem = class.problem(&summarise(worst.iter().map(ToString::to_string)));
    Some(if class.stalls() { Verdict::Stalled(problem) } else { Verdict::Reconciling(problem) })
}

/// A time-out or the cluster's trouble may pass; a guest's other failures come back until someone changes something.
pub fn of_problem(problem: Problem) -> Verdict {
    let may_pass = matches!(&*problem.reason, "GuestTimeout" | "CacheNotSynced" | "ReadFailed")
        || Class::of_reason(&problem.reason).is_some_and(|class| !class.stalls());
    if may_pass { Verdict::Reconciling(problem) } else { Verdict::Stalled(problem) }
}

impl Plan {
    /// `written` holds the children that were written and are not healthy as they came back.
    pub fn verdict(&self, failures: &[Failure], written: &[Lagging]) -> Verdict {
        if let Some(verdict) = of_failures(failures) {
            return verdict;
        }
        match &self.outcome {
            Outcome::Stalled(problem) => return Verdict::Stalled(problem.clone()),
            Outcome::Retry(problem) => return Verdict::Reconciling(problem.clone()),
            Outcome::Waiting(_) | Outcome::Done => {}
        }
        if let Some(problem) = &self.failed_read {
            return Verdict::Reconciling(problem.clone());
        }
        let (mut failed, mut progressing) = (vec![], vec![]);
        for (child, health) in written.iter().chain(&self.lagging) {
            match health {
                Health::Failed(why) => failed.push(format!("{child}: {why}")),
                Health::Progressing(why) => progressing.push(format!("{child}: {why}")),
                Health::Healthy => {}
            }
        }
        if progressing.is_empty() {
            progressing.extend(
                self.deferred
                    .iter()
                    .map(|write| format!("{} {}: waits its turn", write.kind.name.kind, write.key.name)),
            );
        }
        let progress = summarise(self.rolling.iter().cloned());
        let after_progress = |reason: &str, message: &str| {
            let parts: Vec<_> = [&*progress, message].into_iter().filter(|part| !part.is_empty()).collect();
            Problem::new(reason, parts.join("; "))
        };
        match &self.outcome {
            _ if !failed.is_empty() => Verdict::Stalled(after_progress("ChildFailed", &summarise(failed.into_iter()))),
            Outcome::Waiting(problem) => Verdict::Reconciling(after_progress(&problem.reason, &problem.message)),
            _ if !progress.is_empty() && !self.is_finalizing => {
                Verdict::Reconciling(after_progress("RollingUpdate", &summarise(progressing.into_iter())))
            }
            _ if progressing.is_empty() && self.is_finalizing => {
                Verdict::Reconciling(Problem::new("Finalizing", "Cleaning up"))
            }
            _ if progressing.is_empty() => Verdict::Ready,
            _ => Verdict::Reconciling(Problem::new("WaitingForChildren", summarise(progressing.into_iter()))),
        }
    }
}
