//! The real `kubectl` against the plugins.

use crate::fixtures::*;
use windlass_e2e::*;

fn rolled_out(ns: &Namespace) {
    let output = ns.kubectl(&["rollout", "status", "deployment/web", "--timeout=120s"]);
    assert!(output.contains("successfully rolled out"), "{output}");
}

/// Each revision with its change cause.
fn history(ns: &Namespace) -> Vec<String> {
    let output = ns.kubectl(&["rollout", "history", "deployment/web"]);
    let rows = output.lines().filter(|line| line.starts_with(|c: char| c.is_ascii_digit()));
    rows.map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

fn release(ns: &Namespace, image: &str) {
    let mut patch = with_image(image);
    patch["metadata"] = json!({"annotations": {"kubernetes.io/change-cause": format!("to {image}")}});
    ns.patch("Deployment", "web", &patch);
}

#[test]
fn every_rollout_command_and_scale_work_from_deployment_to_scheduled_pod() {
    let (ns, mut host) = hosted("kubectl", &["deployment", "replicaset", "scheduler"]);
    ns.kubectl(&["create", "deployment", "web", "--image=a", "--replicas=3"]);
    rolled_out(&ns);
    release(&ns, "b");
    rolled_out(&ns);
    assert_eq!(history(&ns), ["1 <none>", "2 to b"]);
    assert!(ns.kubectl(&["rollout", "history", "deployment/web", "--revision=2"]).contains("Image:\tb"));

    ns.kubectl(&["rollout", "pause", "deployment/web"]);
    release(&ns, "c");
    ns.kubectl(&["scale", "deployment/web", "--replicas=4"]);
    let paused = ns.wait_for("Deployment", "web", |web| web["status"]["availableReplicas"] == 4);
    assert_eq!(condition(&paused, "Progressing")["reason"], "DeploymentPaused");
    assert_eq!(history(&ns).len(), 2);
    ns.kubectl(&["rollout", "resume", "deployment/web"]);
    rolled_out(&ns);

    ns.kubectl(&["rollout", "undo", "deployment/web"]);
    wait_until_running(&ns, "Deployment", "b");
    ns.kubectl(&["rollout", "undo", "deployment/web", "--to-revision=1"]);
    wait_until_running(&ns, "Deployment", "a");
    assert_eq!(history(&ns), ["3 to c", "4 to b", "5 <none>"]);

    let before: Vec<_> = ns.list("Pod").iter().map(|pod| uid_of(pod).to_owned()).collect();
    ns.kubectl(&["rollout", "restart", "deployment/web"]);
    rolled_out(&ns);
    let after: Vec<_> = ns.list("Pod").into_iter().filter(is_ready).collect();
    assert!(after.len() == 4 && after.iter().all(|pod| !before.iter().any(|uid| uid == uid_of(pod))));
    assert_eq!(ns.get("Deployment", "web")["metadata"]["annotations"][REVISION], "6");
    ns.wait_for_event("web", "ScalingReplicaSet");

    eventually("the old Pods to go", || ns.list("Pod").len() == 4);
    assert_restart_is_quiet(&mut host, &ns);
}

#[test]
fn rollout_status_fails_when_the_deadline_passes() {
    let (ns, _host) = hosted("deadline", &["deployment", "replicaset"]);
    let mut web = workload("Deployment", 1, json!({"progressDeadlineSeconds": 1}));
    merge(&mut web, with_image(BROKEN));
    ns.create(&web);
    let status = ns.kubectl_command().args(["rollout", "status", "deployment/web", "--timeout=120s"]).run();
    assert!(status.failure(1).contains("exceeded its progress deadline"));
}
