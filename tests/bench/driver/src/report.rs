//! The results as Markdown tables, with each target's verdict.

use crate::measures::fanout::EARLIER;
use crate::results::{Results, Spread};

/// A metric, a subject, what it is divided by (if anything), and the most that the result may be.
const TARGETS: &[(&str, &str, Option<&str>, f64)] = &[
    ("cost-create-cpu", "windlass", Some("kube-rs"), 0.8),
    ("cost-create-cpu", "windlass", Some("controller-runtime"), 0.5),
    ("cost-update-cpu", "windlass", Some("kube-rs"), 0.8),
    ("cost-update-cpu", "windlass", Some("controller-runtime"), 0.5),
    ("cost-memory", "windlass", None, 60.0),
    ("converge-time", "windlass", Some("bare client"), 1.1),
    ("converge-time", "windlass", Some("controller-runtime"), 1.0),
    ("converge-time", "windlass", Some("kube-rs"), 1.0),
    ("converge-time", "windlass", Some("kopf"), 1.0),
    ("latency-p99", "windlass", Some("controller-runtime"), 1.0),
    ("admission-p99", "windlass", Some("controller-runtime"), 1.0),
    ("large-memory", "windlass", Some("controller-runtime"), 0.35),
    ("density-memory", "windlass", Some("controller-runtime"), 0.1),
    ("charts-memory", "windlass", Some("controller-runtime"), 0.25),
    ("large-restart-writes", "windlass", None, 0.0),
    ("large-shadow-requests", "windlass", None, 0.0),
    ("large-restart-time", "windlass", Some("controller-runtime"), 0.8),
    ("large-cpu-growth", "windlass", None, 1.2),
    ("large-cpu-growth-update", "windlass", None, 1.2),
    ("large-memory-growth", "windlass", None, 1.2),
    ("huge-cpu-growth", "windlass", None, 1.2),
    ("huge-cpu-growth-update", "windlass", None, 1.2),
    ("huge-memory-growth", "windlass", None, 1.2),
    ("tasks-cpu", "windlass", Some("controller-runtime"), 1.5),
    ("fanout-cpu", "windlass", Some(EARLIER), 0.33),
    ("edit-time", "myapp-python", None, 5.0),
    ("edit-time", "myapp-go", None, 5.0),
    ("edit-time", "cron-go", None, 5.0),
    ("console-answer", "status", None, 1.0),
    ("console-answer", "fleet view", None, 1.0),
    ("console-answer", "plugin view", None, 1.0),
    ("console-answer", "parent view", None, 1.0),
    ("console-p50", "all three views open", Some("no console"), 1.1),
    ("console-p99", "all three views open", Some("no console"), 1.1),
    ("call-time", "rust", Some("native"), 2.5),
    ("rollout-time", "windlass", Some("kube-controller-manager"), 1.25),
    ("neighbour-p99", "beside a runaway", Some("alone"), 1.5),
    ("replicas-cached", "largest of three shards", Some("single host"), 0.45),
    ("replicas-take-over", "SIGKILL", None, 20.0),
    ("soak-growth", "memory", None, 1.1),
    ("soak-growth", "file descriptors", None, 1.1),
    ("soak-growth", "watches", None, 1.0),
];

pub fn markdown(results: &Results) -> String {
    let mut lines = vec![
        "Each figure is the median of the rounds, with the lowest and highest in brackets.".to_owned(),
        "\n| Measure | Of | Result | At most | Met |\n|---|---|---|---|---|".to_owned(),
    ];
    lines.extend(TARGETS.iter().filter_map(|&(id, subject, baseline, limit)| {
        let metric = results.metrics.get(id)?;
        let (of, result) = match baseline {
            Some(baseline) => (format!("{subject} ÷ {baseline}"), metric.ratio(subject, baseline)?),
            None => (subject.to_owned(), Spread::of(metric.samples.get(subject)?)),
        };
        let met = match result {
            Spread { high, .. } if high <= limit => "yes",
            Spread { low, .. } if low <= limit => "in some rounds",
            _ => "no",
        };
        Some(format!("| {} | {of} | {result} | {limit} | {met} |", metric.title))
    }));
    lines.push("\n| Measure | Of | Result | Rounds |\n|---|---|---|---|".to_owned());
    for metric in results.metrics.values().filter(|metric| metric.interval.is_none()) {
        for (index, (subject, samples)) in metric.samples.iter().enumerate() {
            let title = if index == 0 { &metric.title } else { "" };
            lines.push(format!("| {title} | {subject} | {} | {} |", Spread::of(samples), samples.len()));
        }
    }
    lines.join("\n") + "\n"
}
