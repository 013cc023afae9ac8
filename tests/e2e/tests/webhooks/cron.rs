use crate::fixtures::*;

const V1: &str = "cron.windlass.dev/v1/Task";
const V2: &str = "cron.windlass.dev/v2/Task";

fn task(version: &str, name: &str, schedule: Value) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "busybox"}]});
    json!({
        "apiVersion": format!("cron.windlass.dev/{version}"), "kind": "Task", "metadata": {"name": name},
        "spec": {"schedule": schedule, "jobTemplate": {"spec": {"template": {"spec": pod}}}},
    })
}

#[test]
fn both_languages_pass_the_same_cases() {
    for wasm in [guest("cron"), guest_in("go", "cron")] {
        let report = windlass().arg("test").arg(repository().join("plugins/cron")).arg("--plugin").arg(wasm).run();
        assert_has(&report.success(), &["ok      round trips"]);
    }
}

/// One test, since the kind's name is fixed.
#[test]
fn tasks_work_in_both_versions_and_no_run_is_doubled_when_the_other_language_takes_over() {
    let (ns, go) = (Cluster::shared().namespace("cron"), guest_in("go", "cron"));
    let mut host = ns.host().plugin("cron").webhooks().start();
    let check = |name: &str| {
        for bad in [task("v1", "bad", json!("61 * * * *")), task("v2", "bad", json!({"hour": "noon"}))] {
            let path = format!("{}?dryRun=All", ns.path(&format!("{}/Task", text(&bad["apiVersion"]))));
            eventually("a refusal", || match ns.request("POST", &path, Some(("application/json", &bad))) {
                Err(error) if error.message.contains("spec.schedule") => Ok(()),
                other => Err(other),
            });
        }
        let made = ns.create(&task("v2", name, json!({"minute": "5", "month": "2", "dayOfMonth": "29"})));
        assert_eq!(made["spec"]["concurrencyPolicy"], "Allow");
        assert_eq!(ns.get(V1, name)["spec"]["schedule"], "5 * 29 2 *");

        // One manager moves its manifest to the other version and back.
        let (name, yearly) = (format!("{name}-applied"), json!({"dayOfMonth": "1", "month": "3"}));
        for (version, schedule) in [("v1", json!("* * 1 2 *")), ("v2", yearly), ("v1", json!("* * 1 4 *"))] {
            assert_eq!(ns.apply(&task(version, &name, schedule.clone()))["spec"]["schedule"], schedule);
        }
        let mut bare = task("v2", "bare", json!({}));
        bare["spec"]["jobTemplate"] = json!({});
        assert_has(&ns.try_create(&bare).unwrap_err().message, &["spec.jobTemplate.spec: Required"]);
    };
    check("rust");

    ns.create(&task("v1", "often", json!("* * * * *")));
    assert_eq!(ns.get(V2, "often")["spec"]["schedule"], json!({}));
    let first = eventually("a run", || ns.list("Job").pop());
    ns.wait_for(V1, "often", |task| task["status"]["lastScheduleTime"].is_string());
    host.kill();
    ns.delete_with("Job", name_of(&first), &json!({"propagationPolicy": "Background"})).unwrap();
    let before = host.requests().len();
    host.put_file("cron.wasm", std::fs::read(go).unwrap());
    host.restart();
    host.wait_for_log("rolled out");
    check("go");
    host.wait_until_at_rest();
    let again = |request: &&AuditedRequest| request.is_write() && request.name == name_of(&first);
    assert_eq!((host.requests()[before..].iter().filter(again).count(), ns.find("Job", name_of(&first))), (0, None));
    host.command(&["uninstall", "cron", "--drop-versions"]).run().success();
}
