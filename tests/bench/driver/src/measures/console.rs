use super::Bench;
use crate::results::Results;
use crate::workload::{self, percentile};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use windlass_e2e::{Host, Run};

/// As in the console's `app.js`.
const POLL: Duration = Duration::from_secs(2);

/// What each view asks for.
const VIEWS: [(&str, &[(&str, &str)]); 3] = [
    ("fleet view", &[("/status", "{}")]),
    (
        "plugin view",
        &[("/status", r#"{"plugin":"myapp"}"#), ("/parents", r#"{"plugin":"myapp","text":"7","limit":50}"#)],
    ),
    ("parent view", &[("/explain?plugin=myapp&kind=myapp&name=app0&diffs=true", "{}")]),
];

fn load(host: &Host, requests: &[(&str, &str)]) {
    for (path, body) in requests {
        let (mut stream, mut answer) = (TcpStream::connect(host.admin_addr()).unwrap(), String::new());
        let head = format!("POST {path} HTTP/1.0\r\nwindlass-command: 1\r\ncontent-length: {}", body.len());
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.0 200"), "{path}: {answer}");
    }
}

pub fn run(bench: &Bench, results: &mut Results) {
    let (ns, apps) = (bench.cluster().namespace("console"), bench.scaled(10_000));
    let busy = bench.scaled(100);
    let host = ns.host().plugin("myapp").start();
    workload::converge(&ns, apps, || workload::create(&ns, 0..apps));
    host.wait_until_at_rest();
    for subject in bench.interleave(vec!["status", VIEWS[0].0, VIEWS[1].0, VIEWS[2].0]) {
        let started = Instant::now();
        match VIEWS.iter().find(|(view, _)| *view == subject) {
            Some((_, requests)) => load(&host, requests),
            None => drop(host.command(&["status"]).run().success()),
        }
        let title = format!("Time to answer with {apps} MyApps (s)");
        results.add("console-answer", &title, subject, started.elapsed().as_secs_f64());
    }
    for subject in bench.interleave(vec!["no console", "all three views open"]) {
        let is_open = AtomicBool::new(subject != "no console");
        let latencies = std::thread::scope(|scope| {
            scope.spawn(|| {
                while is_open.load(Ordering::Relaxed) {
                    VIEWS.iter().for_each(|(_, requests)| load(&host, requests));
                    std::thread::sleep(POLL);
                }
            });
            let latencies = workload::latencies_ms(&ns, busy, bench.scaled(1000));
            is_open.store(false, Ordering::Relaxed);
            latencies
        });
        // Or the next round's first changes could be none.
        workload::converge(&ns, busy, || workload::scale(&ns, 0..busy, 1));
        for percent in [50, 99] {
            let title = format!("p{percent} from a change to the child's write, among {apps} MyApps (ms)");
            results.add(&format!("console-p{percent}"), &title, subject, percentile(&latencies, percent));
        }
    }
    drop(host);
    workload::clear_myapps(&ns);
}
