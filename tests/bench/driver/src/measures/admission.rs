use super::Bench;
use crate::contender::{Contender, sibling};
use crate::results::Results;
use crate::workload::percentile;
use std::net::TcpListener;
use std::process::Command;
use std::time::{Duration, Instant};
use windlass_e2e::{Process, Value, client_trusting, eventually, issue_certificate, json};

const REQUESTS: usize = 3000;
const WARM_UP: usize = 300;
const GAP: Duration = Duration::from_millis(2);

/// Every tenth has a bad schedule.
fn review(index: usize) -> (String, bool) {
    let is_valid = !index.is_multiple_of(10);
    let container = json!({"name": "report", "image": "busybox", "command": ["date"]});
    let task = json!({
        "apiVersion": "cron.windlass.dev/v1", "kind": "Task",
        "metadata": {"name": format!("task{index}"), "namespace": "default"},
        "spec": {
            "schedule": format!("{} * * * *", if is_valid { index % 60 } else { 61 }), "timeZone": "Europe/Berlin",
            "jobTemplate": {"spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}},
        },
    });
    let request = json!({
        "uid": index.to_string(), "operation": "CREATE", "namespace": "default", "userInfo": {"username": "bench"},
        "kind": {"group": "cron.windlass.dev", "version": "v1", "kind": "Task"}, "object": task,
    });
    (json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string(), is_valid)
}

/// Over one kept connection, as the API server has it. Its own work would hide the difference.
fn latencies_ms(url: &str, authority: &str, requests: usize) -> Vec<f64> {
    let client = client_trusting(authority.as_bytes());
    let post = |body: &str| client.post(url).content_type("application/json").send(body)?.body_mut().read_to_string();
    eventually("the webhook to listen", || post(&review(1).0));
    let timed = (0..WARM_UP + requests).map(review).map(|(body, is_valid)| {
        std::thread::sleep(GAP);
        let started = Instant::now();
        let (answer, elapsed) = (post(&body).expect("an answer"), started.elapsed());
        assert_eq!(serde_json::from_str::<Value>(&answer).expect("JSON")["response"]["allowed"], is_valid, "{answer}");
        elapsed.as_secs_f64() * 1e3
    });
    let mut latencies = timed.collect::<Vec<_>>().split_off(WARM_UP);
    latencies.sort_by(f64::total_cmp);
    latencies
}

pub fn run(bench: &Bench, results: &mut Results) {
    let folder = tempfile::tempdir().expect("a folder");
    let (authority, requests) = (issue_certificate(folder.path()), bench.scaled(REQUESTS));
    for contender in bench.interleave(bench.contenders(&[Contender::Windlass, Contender::ControllerRuntime])) {
        let latencies = if contender == Contender::Windlass {
            let host = bench.cluster().host().state_namespace("default").plugin("cron").webhooks();
            let _host = host.arg("--webhook-cert-dir").arg(folder.path()).start();
            let stored = bench.cluster().get("ValidatingWebhookConfiguration", "cron.default.windlass.dev");
            latencies_ms(stored["webhooks"][0]["clientConfig"]["url"].as_str().expect("a URL"), &authority, requests)
        } else {
            let free = TcpListener::bind("127.0.0.1:0").and_then(|probe| probe.local_addr()).expect("a free port");
            let mut peer = Command::new(sibling("../controller-runtime"));
            peer.env_clear().args(["--task-webhook", "--port", &free.port().to_string(), "--cert-dir"]);
            let _peer = Process::spawn(peer.arg(folder.path()));
            latencies_ms(&format!("https://{free}/validate"), &authority, requests)
        };
        for percent in [50, 99] {
            let title = format!("p{percent} from an AdmissionReview to its answer (ms)");
            results.add(&format!("admission-p{percent}"), &title, contender, percentile(&latencies, percent));
        }
    }
}
