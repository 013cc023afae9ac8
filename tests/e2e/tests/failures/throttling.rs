//! A server that answers 429.

use crate::checks::*;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use windlass_e2e::stage::*;

#[test]
fn a_write_is_not_sent_again_before_retry_after_and_ready_does_not_flip() {
    let (stage, proxy) = Stage::proxied("retry-after", &managing(&["ConfigMap"]));
    stage.settle("a", json!({"children": [config_map("c", "1")]}));
    let (shows, (arrived, arrivals)) = (stage.watch("Show"), mpsc::channel());
    let throttle = proxy.inject_times(1, Fault::throttle(3), move |request| {
        writes_to("c")(request) && arrived.send(Instant::now()).is_ok()
    });

    stage.show("a", json!({"children": [config_map("c", "2")]}));
    throttle.wait_for_hits(1);
    // A change would otherwise start a pass at once.
    stage.show("a", json!({"children": [config_map("c", "3")]}));

    stage.wait_for("ConfigMap", "c", |child| child["data"]["key"] == "3");
    let arrivals: Vec<_> = arrivals.try_iter().collect();
    assert!(arrivals[1] - arrivals[0] >= Duration::from_secs(3), "sent again after {:?}", arrivals[1] - arrivals[0]);
    assert_never_alarmed(&stage, "a", &shows);
}

#[test]
fn the_rest_of_a_pass_is_held_back_and_lasting_throttling_is_not_blamed_on_the_plugin() {
    let (stage, proxy) = Stage::proxied("throttled", &managing(&["ConfigMap"]));
    let throttle = proxy.inject(Fault::throttle(5), |request| request.is_write() && request.name.starts_with("child-"));

    stage.show("a", json!({"children": [{"$times": 200, "as": config_map("child-${/index}", "1")}]}));

    let show = wait_for_report(&stage, "a", "Throttled", &[]);
    assert!(throttle.hits() < 200, "{} writes were refused", throttle.hits());
    assert!(condition(&show, "Stalled").is_null(), "{}", show["status"]);
    assert!(stage.events("a").iter().all(|event| event["reason"] == "Throttled"), "{:?}", warnings(&stage, "a"));

    drop(throttle);
    stage.wait_for_reason("a", "Reconciled");
    assert_eq!(stage.names("ConfigMap").len(), 200);
    wait_until_none_fails(&stage.host);
    assert_mentions(message_of(condition(&show, "Ready")), &["ConfigMap", "child-"]);
}
