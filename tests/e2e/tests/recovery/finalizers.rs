//! No finalizer outlives its controller, whatever the record says.

use crate::shop::Shop;
use windlass_e2e::stage::*;

const UNINSTALL: &str = "windlass uninstall NAME --no-host --state-namespace STATE";

#[test]
fn parents_that_an_approved_version_abandons_lose_the_finalizer_and_keep_their_children() {
    for change in ["kind", "name"] {
        let shop = Shop::new(change);
        let host = shop.open();
        let before = shop.contents();
        let mut next = shop.version("Cart");
        if change == "name" {
            next["config"]["manifest"]["controllers"][0]["name"] = "renamed".into();
        }
        host.put_document(shop.name(), &next);
        shop.wait_for_hold(&host, "ControllerDropped");
        assert_eq!(shop.held("Till"), 3);

        host.command(&["approve", shop.name()]).run().success();

        eventually("the finalizers to go", || shop.held("Till") == 0);
        host.wait_until_at_rest();
        assert_eq!(shop.contents(), before);
    }
}

#[test]
fn an_uninstall_frees_parents_of_a_kind_that_the_record_does_not_name() {
    for has_host in [true, false] {
        let shop = Shop::new("unnamed");
        shop.open().kill();
        let before = shop.contents();
        shop.lose_record();
        let host = shop.host(&shop.version("Cart")).start();
        assert_eq!(shop.held("Till"), 3);

        if has_host {
            host.command(&["uninstall", shop.name()]).run().success();
        } else {
            host.kill();
            shop.documented(UNINSTALL, &host).run().success();
        }

        assert_eq!((shop.held("Till"), shop.contents()), (0, before));
    }
}

#[test]
fn an_uninstall_with_no_host_and_no_record_frees_only_what_is_the_plugins() {
    let shop = Shop::new("no-record");
    let host = shop.open();
    host.kill();
    shop.lose_record();
    let theirs = json!([format!("windlass.dev/{}-other.main", shop.name()), "example.com/theirs"]);
    let ours = format!("windlass.dev/{}.main", shop.name());
    let finalizers = json!({"metadata": {"finalizers": [theirs[0], ours, theirs[1]]}});
    shop.ns.patch(&shop.path("Till"), "a", &finalizers);
    let before = shop.contents();

    shop.documented(UNINSTALL, &host).run().success();

    assert_eq!(shop.ns.get(&shop.path("Till"), "a")["metadata"]["finalizers"], theirs);
    assert_eq!((shop.held("Till"), shop.contents()), (1, before));
    assert!(shop.ns.list("Secret").iter().all(|secret| owner_of(secret).is_null()));

    let mut mistyped = windlass();
    mistyped.args(["uninstall", "mistyped", "--no-host", "--namespaces", shop.name(), "--kubeconfig"]);
    assert!(mistyped.arg(host.kubeconfig()).run().failure(2).contains("no plugin named \"mistyped\""));
}

#[test]
fn a_parent_that_was_stuck_in_deletion_goes_with_an_uninstall_that_has_no_record() {
    let shop = Shop::new("stuck");
    let host = shop.open();
    host.kill();
    shop.lose_record();
    shop.ns.delete(&shop.path("Till"), "a");

    shop.documented(UNINSTALL, &host).run().success();

    assert!(shop.ns.find(&shop.path("Till"), "a").is_none());
    assert_eq!(shop.held("Till"), 0);
}

#[test]
fn deleting_a_plugin_whose_record_is_lost_frees_its_parents() {
    for loses_the_code_too in [false, true] {
        let shop = Shop::new("deleted");
        let mut host = shop.install_resource().start();
        shop.stock(&host);
        let before = shop.contents();

        shop.lose_record();
        if loses_the_code_too {
            host.kill();
            shop.state.delete("ConfigMap", "code");
        }
        shop.documented("kubectl delete plugin NAME", &host).arg("--wait=false").run().success();
        if loses_the_code_too {
            host.respawn();
        }

        cluster().wait_until_gone("Plugin", shop.name());
        assert_eq!((shop.held("Till"), shop.contents()), (0, before));
    }
}
