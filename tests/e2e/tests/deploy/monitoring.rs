//! Metrics, the dashboard and alerts that use them, and traces.

use crate::fixtures::*;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use windlass_e2e::*;

fn start(site: &Site, host: HostBuilder) -> Host {
    let host = host.plugin("puppet").document("puppet", &puppet_spec("1.0")).start();
    site.create_parent("a");
    site.wait_for_child("a", "1.0");
    host.wait_until_at_rest();
    host
}

fn create_failing_parent(site: &Site, name: &str) {
    let script =
        json!({"do": [{"log": {"message": "guest words"}}], "outcome": {"retry": {"reason": "No", "message": "no"}}});
    let annotations = json!({"puppet.example.com/script": script.to_string()});
    let metadata = json!({"name": name, "labels": {"role": "parent"}, "annotations": annotations});
    site.ns.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
}

#[test]
fn the_dashboard_and_the_alerts_are_valid_and_use_only_metrics_that_exist() {
    let site = Site::new("metrics");
    let host = start(&site, site.ns.host());
    // Some gauges have samples only while something fails.
    create_failing_parent(&site, "b");
    let metrics = eventually("a failing parent is counted", || {
        Some(host.metrics()).filter(|metrics| metrics.has("windlass_failing_parents", &[]))
    });
    let (controller, queue) = (("controller", "main"), ("name", "main"));
    for name in
        ["reconcile_errors_total", "reconcile_time_seconds_count", "active_workers", "max_concurrent_reconciles"]
    {
        assert!(metrics.has(&format!("controller_runtime_{name}"), &[controller]), "{name}");
    }
    for result in ["success", "error", "requeue", "requeue_after"] {
        assert!(metrics.has("controller_runtime_reconcile_total", &[controller, ("result", result)]));
    }
    for name in ["workqueue_depth", "workqueue_queue_duration_seconds_count"] {
        assert!(metrics.has(name, &[controller, queue]), "{name}");
    }

    let mut render = helm(cluster(), "template", "ops");
    render.args(["--set", "monitoring.alerts=true,monitoring.serviceMonitor=true,monitoring.labels.team=a"]);
    let rendered = render.args(["-s", "templates/monitoring.yaml"]).run().success();
    let mut convert = cluster().kubectl_command();
    let objects = convert.args(["annotate", "--local", "-f-", "-o=json", "a=b"]).run_with_input(&rendered).success();
    let objects: Vec<Value> = serde_json::Deserializer::from_str(&objects).into_iter().map(Result::unwrap).collect();
    let [service, monitor, alerts] = ["Service", "ServiceMonitor", "PrometheusRule"]
        .map(|kind| objects.iter().find(|object| object["kind"] == kind).unwrap());
    assert_eq!(monitor["spec"]["endpoints"][0]["port"], service["spec"]["ports"][0]["name"]);
    assert_eq!(monitor["metadata"]["labels"]["team"], "a");
    let mut rules = alerts["spec"]["groups"][0]["rules"].as_array().unwrap().clone();
    assert!(rules.iter().all(|rule| rule["expr"].as_str().unwrap().contains(r#"job="ops"}"#)));

    let dashboard: Value =
        serde_json::from_slice(&std::fs::read(chart().join("files/dashboard.json")).unwrap()).unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        let query = panel["targets"][0]["expr"].as_str().unwrap().replace("$__rate_interval", "1m");
        rules.push(json!({"record": format!("panel{}", panel["id"]), "expr": query}));
    }
    for query in rules.iter().map(|rule| rule["expr"].as_str().unwrap()) {
        let groups = query.split("by (").skip(1).flat_map(|rest| rest.split_once(')').unwrap().0.split(", "));
        let labels: Vec<_> = groups.collect();
        let names = query.match_indices('{').map(|(at, _)| query[..at].rsplit(['(', ' ']).next().unwrap());
        for name in names.filter(|name| *name != "up") {
            let sample = metrics.0.lines().find(|line| line.split(['{', ' ']).next() == Some(name));
            let sample = sample.unwrap_or_else(|| panic!("there is no metric {name}"));
            assert!(labels.iter().all(|label| sample.contains(&format!("{label}=\""))), "{query} on {sample}");
        }
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    serde_json::to_writer(&file, &json!({"groups": [{"name": "all", "rules": rules}]})).unwrap();
    debian_tool("promtool").args(["check", "rules"]).arg(file.path()).run().success();
}

/// Returns its URL, and the bodies that are posted to `/v1/traces`.
fn collector() -> (String, mpsc::Receiver<Vec<u8>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (bodies, received)) = (format!("http://{}", listener.local_addr().unwrap()), mpsc::channel());
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = BufReader::new(stream.unwrap());
            let lines = stream.by_ref().lines().map(|line| line.unwrap().to_lowercase());
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            assert!(head[0].starts_with("post /v1/traces "), "{head:?}");
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
            let mut body = vec![0; length.parse().unwrap()];
            stream.read_exact(&mut body).unwrap();
            bodies.send(body).unwrap();
            stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").unwrap();
        }
    });
    (url, received)
}

/// The length-delimited fields of a protobuf message that are at this path of field numbers.
fn fields<'a>(mut message: &'a [u8], path: &[usize]) -> Vec<&'a [u8]> {
    fn varint(bytes: &mut &[u8]) -> usize {
        let digits = bytes.split_off(..=bytes.iter().position(|byte| *byte < 0x80).unwrap()).unwrap();
        digits.iter().rev().fold(0, |number, digit| number << 7 | usize::from(digit & 0x7f))
    }
    let Some((wanted, rest)) = path.split_first() else { return vec![message] };
    let mut found = vec![];
    while !message.is_empty() {
        let tag = varint(&mut message);
        let length = match tag & 7 {
            0 => message.iter().position(|byte| *byte < 0x80).unwrap() + 1,
            1 => 8,
            2 => varint(&mut message),
            _ => 4,
        };
        let value = message.split_off(..length).unwrap();
        if tag == wanted << 3 | 2 {
            found.extend(fields(value, rest));
        }
    }
    found
}

#[test]
fn each_pass_is_a_span_and_a_failed_one_is_marked() {
    let (site, (url, bodies)) = (Site::new("traces"), collector());
    let host = start(&site, site.ns.host().arg("--otlp-endpoint").arg(&url).env("RUST_LOG", "info"));
    create_failing_parent(&site, "b");
    site.ns.wait_for_event("b", "No");
    let passes = host.passes();
    assert!(host.terminate().success());

    let bodies: Vec<_> = bodies.try_iter().collect();
    let spans: Vec<_> = bodies.iter().flat_map(|body| fields(body, &[1, 2, 2])).collect();
    assert!(spans.len() as u64 >= passes, "{} spans for {passes} passes", spans.len());
    let attribute = |span: &[u8], key: &str| {
        let pair = fields(span, &[9]).into_iter().find(|pair| fields(pair, &[1]) == [key.as_bytes()]).unwrap();
        String::from_utf8_lossy(fields(pair, &[2, 1])[0]).into_owned()
    };
    for span in &spans {
        assert_eq!(fields(span, &[5]), [b"pass"]);
        assert_eq!((attribute(span, "plugin"), attribute(span, "controller")), ("puppet".into(), "main".into()));
        assert!(!String::from_utf8_lossy(span).contains("guest words"));
    }
    let failed = |parent: &str| {
        let mut spans = spans.iter().filter(|span| attribute(span, "parent") == format!("{}/{parent}", site.name()));
        spans.any(|span| !fields(span, &[15, 2]).is_empty())
    };
    assert_eq!((failed("a"), failed("b")), (false, true));
    assert!(spans.iter().any(|span| fields(span, &[11, 2]).contains(&&b"wrote"[..])));
}

#[test]
fn without_the_flag_nothing_is_exported() {
    let (site, (url, bodies)) = (Site::new("untraced"), collector());
    assert!(start(&site, site.ns.host().env("OTEL_EXPORTER_OTLP_ENDPOINT", url)).terminate().success());
    assert_eq!(bodies.try_iter().count(), 0);
}
