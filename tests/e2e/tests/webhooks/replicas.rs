use crate::fixtures::*;
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

/// Stands in for a Service: each new connection goes to the next of its endpoints.
fn start_service(endpoints: Arc<Mutex<Vec<String>>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (turn, client) in listener.incoming().flatten().enumerate() {
            let endpoints = endpoints.lock().clone();
            let next = turn.checked_rem(endpoints.len()).map(|index| TcpStream::connect(&endpoints[index]));
            let Some(Ok(server)) = next else { continue };
            for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
                to.set_nodelay(true).unwrap();
                std::thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
            }
        }
    });
    url
}

struct RaiseOnDrop<'a>(&'a AtomicBool);

impl Drop for RaiseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn no_request_fails_across_a_rolling_restart_an_upgrade_and_a_new_authority() {
    let (shop, state, endpoints) =
        (Shop::new("fleet"), Cluster::shared().namespace("state"), Arc::<Mutex<Vec<_>>>::default());
    let (url, spec) = (start_service(endpoints.clone()), shop.spec(&["v1", "v2"], "v2", json!({})));
    let join = || {
        let host = shop.host(&spec).state_namespace(&state.name).arg("--leader-elect");
        let host = host.webhooks().arg(format!("--webhook-url={url}")).start();
        endpoints.lock().push(host.webhook_addr());
        host
    };
    let first = join();
    shop.wait_until_hooked(&first);
    shop.ns.create(&shop.object("v1", "a", 1));
    // With no endpoint, it can list its parents only once it has said that it is ready.
    endpoints.lock().clear();
    assert!(first.terminate().success());
    let mut hosts = vec![join(), join()];
    shop.wait_until_hooked(&hosts[0]);

    let (done, rounds, failures) = (AtomicBool::new(false), AtomicUsize::new(0), Mutex::new(vec![]));
    let make_requests = || {
        while !done.load(SeqCst) {
            let size = rounds.fetch_add(1, SeqCst) % 5 + 1;
            let written = shop.ns.try_patch(&shop.kind("v1"), "a", &json!({"spec": {"size": size}}));
            let refused = shop.dry_run(&shop.object("v2", "b", 99));
            if !written.as_ref().is_ok_and(|one| one["spec"]["size"] == size)
                || !refused.as_ref().is_err_and(|error| error.code == 422)
            {
                failures.lock().push(format!("{written:?} {refused:?}"));
            }
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    };
    std::thread::scope(|scope| {
        let _done = RaiseOnDrop(&done);
        scope.spawn(make_requests);
        for _ in 0..2 {
            hosts.push(join());
            let old = hosts.remove(0);
            endpoints.lock().remove(0);
            assert!(old.terminate().success());
        }

        let upgraded = shop.spec(&["v1", "v2"], "v2", json!({"max": 8}));
        hosts.iter().for_each(|host| host.put_document(NAME, &upgraded));
        eventually("the new rule", || shop.dry_run(&shop.object("v1", "b", 9)).is_err());

        let old = state.get("Secret", "windlass-webhook");
        state.delete("Secret", "windlass-webhook");
        let new = state.wait_for("Secret", "windlass-webhook", |new| new["data"]["tls.key"] != old["data"]["tls.key"]);
        let client = client_trusting(&BASE64_STANDARD.decode(text(&new["data"]["ca.crt"])).unwrap());
        for host in &hosts {
            eventually("the new authority to be in use", || {
                client.post(format!("https://{}/", host.webhook_addr())).send("")
            });
        }
        // Each replica alone, on new connections.
        endpoints.lock().remove(0);
        assert!(hosts[0].terminate().success());
        let so_far = rounds.load(SeqCst);
        eventually("more requests", || rounds.load(SeqCst) > so_far + 20);
    });
    assert_eq!(*failures.lock(), [""; 0], "in {rounds:?} rounds");
}
