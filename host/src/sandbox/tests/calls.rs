use super::*;
use futures::future::join_all;
use std::sync::atomic::{AtomicUsize, Ordering};
use windlass_core::spec::{
    call::{Call, Called, Cluster},
    contract::{Answer, Ask},
    transcript::LogLevel,
};

fn steps(steps: Value) -> Call<Http> {
    call("main", json!({"do": steps, "status": {"$get": "/results"}}))
}

#[tokio::test]
async fn a_call_is_a_function_of_its_inputs() {
    let puppet = guest("puppet").await;
    let script = || steps(json!([{"sleep": 5}, {"clock": true}, {"random": true}, {"calls": true}]));
    let first = status(&puppet.reconcile(script()).await);
    assert_eq!((&first["clock"], &first["calls"]), (&json!(1_234_567), &json!(1)));
    assert_eq!(status(&puppet.reconcile(script()).await), first);
    assert_ne!(status(&puppet.reconcile(Call { seed: [2; 32], ..script() }).await)["random"], first["random"]);
}

#[tokio::test]
async fn a_guest_has_no_files_environment_or_sockets() {
    let (file, listener) =
        (tempfile::NamedTempFile::new().unwrap(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let script = json!([{"file": file.path()}, {"env": true}, {"connect": listener.local_addr().unwrap().port()}]);
    let results = status(&guest("puppet").await.reconcile(steps(script)).await);
    assert!(results["file"]["error"].is_string() && results["connect"]["error"].is_string(), "{results}");
    assert_eq!(results["env"], json!(["plugin"]));
}

#[tokio::test]
async fn each_failure_names_its_cause() {
    let puppet = guest("puppet").await;
    let flood = json!({"log": {"level": "stderr", "message": "noise", "times": 1000}});
    let many = |count: usize, item: Value| json!({"$times": count, "as": item});
    let cases = [
        (json!({"do": [{"loop": true}]}), "GuestTimeout", "time limit of 200ms"),
        (json!({"do": [{"sleep": 3_600_000}]}), "GuestTimeout", "time limit of 200ms"),
        (json!({"do": [flood, {"panic": "out of cheese"}]}), "GuestPanicked", ": out of cheese"),
        (json!({"do": [{"allocate": 257}]}), "GuestOutOfMemory", "memory limit of 256Mi"),
        (json!({"do": [{"trap": true}]}), "GuestTrapped", "unreachable"),
        (json!({"do": [{"recurse": true}]}), "GuestTrapped", ""),
        (json!({"do": [{"exit": 1}]}), "GuestTrapped", "exit"),
        (json!({"status": {"$text": 17 << 20}}), "LimitExceeded", "larger than 16 MiB"),
        (json!({"children": many(17, json!({"a": {"$text": 1 << 20}}))}), "LimitExceeded", "larger than 16 MiB"),
        (json!({"children": many(10_001, json!({}))}), "LimitExceeded", "10001 children"),
        (json!({"writes": many(10_001, json!({"verb": "merge"}))}), "LimitExceeded", "10001 writes"),
        (json!({"events": many(1001, json!({}))}), "LimitExceeded", "1001 events"),
    ];
    for (script, reason, message) in cases {
        let mut call = call("main", script.clone());
        if reason == "GuestTimeout" {
            call.limits.timeout = Duration::from_millis(200);
        }
        let problem = puppet.reconcile(call).await.result.map(drop).expect_err(message);
        assert!(problem.reason == reason && problem.message.contains(message), "{script}: {problem}");
        assert!(!problem.message.contains("noise"), "{problem}");
    }
}

#[tokio::test]
async fn a_large_component_runs_and_is_stopped_in_its_own_pool() {
    use wasm_encoder::{ComponentSection, CustomSection};
    let mut padded = wasm("puppet").to_vec();
    CustomSection { name: "padding".into(), data: vec![0; engine::LARGE_BYTES].into() }
        .append_to_component(&mut padded);
    let large = SANDBOX.load(padded.into()).await.unwrap();
    assert!(!Engine::same(large.plugin.engine(), guest("puppet").await.plugin.engine()));

    let mut endless = steps(json!([{"loop": true}]));
    endless.limits.timeout = Duration::from_millis(200);
    assert_eq!(large.reconcile(endless).await.result.unwrap_err().reason, "GuestTimeout");
    assert!(large.reconcile(steps(json!([]))).await.result.is_ok());
}

#[tokio::test]
async fn describe_is_held_to_the_same_limits() {
    let puppet = guest("puppet").await;
    let (usual, short) = (steps(json!([])).limits, Limits { timeout: Duration::from_millis(100), ..Limits::default() });
    assert!(puppet.describe(r#"{"manifest": {}}"#, &usual).await.unwrap().contains("puppet"));
    assert_eq!(puppet.describe("{}", &usual).await.unwrap_err().reason, "NoManifest");
    assert_eq!(puppet.describe(r#"{"describe": [{"loop": true}]}"#, &short).await.unwrap_err().reason, "GuestTimeout");
}

#[tokio::test]
async fn the_transcript_survives_a_failure_and_a_flood() {
    let log = |level, times| json!({"log": {"level": level, "message": level, "times": times}});
    let script = json!({
        "reads": {"mine": {"children": {"apiVersion": "v1", "kind": "Pod"}}},
        "do": [log("error", 1), log("stdout", 1), log("stderr", 1), log("debug", 1000), {"trap": true}],
    });
    let Called { result, transcript, .. } = guest("puppet").await.reconcile(call("main", script)).await;
    assert!(result.is_err());
    let ask = Ask::Children { api_version: "v1".into(), kind: "Pod".into() };
    assert_eq!(transcript.asks, [(ask, Ok(vec![r#"{"n":1}"#.into()]))]);
    let logs: Vec<_> = transcript.logs.iter().map(|line| (line.level, line.message.as_str())).collect();
    assert_eq!(logs[..3], [(LogLevel::Error, "error"), (LogLevel::Info, "stdout"), (LogLevel::Warn, "stderr")]);
    assert_eq!(logs[256..], [(LogLevel::Warn, "747 more log lines were dropped")]);
}

#[tokio::test]
async fn reads_are_limited_in_number_and_size() {
    let puppet = guest("puppet").await;
    let reads: Value = (0..20_001).map(|index| (index.to_string(), "rejected")).collect();
    let numerous = Call { cluster: Arc::new(Objects(Vec::new())), ..call("main", json!({"reads": reads})) };
    assert_eq!(puppet.reconcile(numerous).await.result.unwrap_err().message, "the guest made more than 20000 reads");

    let cluster = Arc::new(Objects(vec![" ".repeat(1 << 20).into(); 257]));
    let large = Call { cluster, ..call("main", json!({"reads": {"all": "rejected"}})) };
    assert_eq!(puppet.reconcile(large).await.result.unwrap_err().message, "the guest read more than 256 MiB");
}

/// Holds every call inside its first read until it is opened.
struct Gate {
    arrived: AtomicUsize,
    open: Semaphore,
}

impl Cluster for Gate {
    fn ask<'a>(&'a self, _: &'a Ask) -> BoxFuture<'a, Answer> {
        self.arrived.fetch_add(1, Ordering::SeqCst);
        Box::pin(async { Ok(self.open.acquire().await.map(|_| Vec::new()).unwrap()) })
    }
}

#[tokio::test]
async fn calls_beyond_the_pool_wait_and_no_guest_can_take_all_of_it() {
    guest("puppet").await;
    let sandbox = Sandbox::new(&crate::paths::cache_dir().unwrap()).unwrap();
    let gate = Arc::new(Gate { arrived: AtomicUsize::new(0), open: Semaphore::new(0) });
    let mut calls = Vec::new();
    for in_flight in [64, 128, 192, 256, 256] {
        let puppet = sandbox.load(wasm("puppet")).await.unwrap();
        for _ in 0..70 {
            let call = Call { cluster: gate.clone(), ..call("main", json!({"reads": {"a": "rejected"}})) };
            let puppet = puppet.clone();
            calls.push(tokio::spawn(async move { puppet.reconcile(call).await.result }));
        }
        let all_arrive = async {
            while gate.arrived.load(Ordering::SeqCst) < in_flight {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), all_arrive).await.unwrap();
        tokio::task::yield_now().await;
        assert_eq!(gate.arrived.load(Ordering::SeqCst), in_flight);
    }
    gate.open.add_permits(1);
    for result in join_all(calls).await {
        result.unwrap().unwrap();
    }
}

#[tokio::test]
async fn healthy_calls_finish_on_one_thread_beside_endless_ones() {
    let puppet = guest("puppet").await;
    let endless = join_all((0..8).map(|_| puppet.reconcile(steps(json!([{"loop": true}])))));
    let healthy = async {
        for script in [json!([{"calls": true}]), json!([{"allocate": 32}, {"sleep": 10}, {"calls": true}])] {
            assert_eq!(status(&puppet.reconcile(steps(script)).await)["calls"], 1);
        }
    };
    tokio::select! {
        biased;
        _ = endless => panic!("the healthy calls waited for the time limit of the others"),
        () = healthy => {}
    }
}
