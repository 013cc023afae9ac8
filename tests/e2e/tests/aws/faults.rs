use crate::front::Fault;
use crate::moto::Reply;
use crate::*;
use std::time::Duration;

#[test]
fn throttling_and_server_errors_back_off() {
    let setup = Setup::new("throttled");
    let unavailable = Reply { status: 503, headers: Vec::new(), body: "<html>Service Unavailable</html>".into() };
    let cases = [
        (ROLE, role_spec(), "PutRolePolicy", Reply::iam_error(400, "Throttling", "Rate exceeded"), "Throttling"),
        (VAULT, vault_spec(), "PUT vault", unavailable, "Http503"),
    ];
    for (kind, spec, operation, reply, reason) in cases {
        setup.aws.inject(operation, Fault::Reply(reply));
        setup.create(kind, json!({}), spec);
        let object = setup.wait_for_reason(kind, "ACK.Recoverable", reason);
        assert!(has_condition(&object, "ACK.ResourceSynced", "Unknown"), "{object}");
        assert!(!has_condition(&object, "Stalled", "True") && !has_condition(&object, "Ready", "True"), "{object}");
        // A slow machine only widens the gaps.
        let attempts = eventually("a long gap between attempts", || {
            let times = setup.aws.times_of(operation);
            times.windows(2).position(|pair| pair[1] - pair[0] > Duration::from_secs(1))
        });
        assert!(attempts < 12, "{attempts} quick attempts");

        setup.aws.heal();
        assert!(!has_condition(&setup.wait_until(kind, "Ready"), "ACK.Recoverable", "True"));
    }
}

#[test]
fn invalid_input_stalls_with_aws_s_message_until_the_spec_changes() {
    let setup = Setup::new("invalid");
    let cases = [
        (
            ROLE,
            role_spec(),
            "/inlinePolicies/read",
            json!("{"),
            "MalformedPolicyDocument",
            "inlinePolicies.read: Syntax errors",
        ),
        (
            VAULT,
            vault_spec(),
            "/lockConfiguration/minRetentionDays",
            json!(0),
            "InvalidParameterValueException",
            "at least 1 day",
        ),
    ];
    for (kind, valid, pointer, value, reason, message) in cases {
        let mut spec = valid.clone();
        *spec.pointer_mut(pointer).unwrap() = value;
        setup.create(kind, json!({}), spec);
        let object = setup.wait_for_reason(kind, "Stalled", reason);
        assert!(condition(&object, "ACK.Terminal")["message"].as_str().unwrap().contains(message), "{object}");
        assert!(has_condition(&object, "ACK.ResourceSynced", "False"), "{object}");
        setup.host.wait_until_at_rest();
        let changes = setup.aws.take_changes();
        assert!(changes.windows(2).all(|pair| pair[0] != pair[1]), "{changes:?}");

        assert_eq!(setup.change(kind, valid).len(), 1);
        assert!(!has_condition(&setup.ns.get(kind, "it"), "ACK.Terminal", "True"));
    }
}

#[test]
fn an_endpoint_that_hangs_holds_up_no_other_plugin() {
    let (ns, aws) = (Cluster::shared().namespace("slow"), Front::start());
    aws.inject("GetRole", Fault::Hang);
    let host = aws_host(&ns, &aws.url, &aws.url, 36_000).plugin("myapp").start();
    for index in 0..8 {
        let mut role = object(ROLE, &format!("{}-{index}", ns.name), json!({}), role_spec());
        role["metadata"]["name"] = format!("role-{index}").into();
        ns.create(&role);
    }
    eventually("every worker to hang", || aws.calls().len() >= 4);
    ns.create(&json!({
        "apiVersion": "myapp.example.com/v1alpha1", "kind": "MyApp",
        "metadata": {"name": "a"}, "spec": {"image": "nginx", "replicas": 1, "port": 80},
    }));
    ns.wait_for("Deployment", "a-deployment", |_| true);
    assert_eq!(aws.calls().len(), 4, "the MyApp waited for a request to time out");

    if cfg!(target_os = "linux") {
        eventually("the sandbox's clock to stop while calls only wait", || {
            let before = ticker_wake_ups(&host);
            std::thread::sleep(Duration::from_millis(200));
            ticker_wake_ups(&host) == before
        });
    }
}

fn ticker_wake_ups(host: &Host) -> String {
    let threads = std::fs::read_dir(format!("/proc/{}/task", host.process().id())).unwrap();
    let mut threads = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("status")).ok());
    let ticker = threads.find(|status| status.contains("guest-ticker")).unwrap();
    ticker.lines().find(|line| line.starts_with("voluntary_ctxt_switches")).unwrap().to_owned()
}
