//! The console, in Chromium. `SCREENSHOTS=FOLDER` keeps a picture of each view.

use crate::{browser::Browser, fixtures::*};

const MARKUP: &str = "<img src=x onerror=document.title='pwned'><b>bold</b>";
const PASSWORD: &str = "correct-horse-battery";

fn console(host: &Host, route: &str) -> Browser {
    Browser::open(&format!("http://{}/ui{route}", host.admin_addr()))
}

fn database(image: &str) -> Value {
    let secret = object("Secret", "orders-password", json!({"stringData": {"password": PASSWORD}}));
    let children = json!([
        secret, config_map("orders-settings", &format!("postgres://app:{PASSWORD}@orders")),
        {"object": workload("Deployment", "orders", image, 2), "wave": 1}, {"object": service("orders", 5432), "wave": 1},
        {"object": job("orders-migration", image), "wave": 2},
    ]);
    json!({"children": children, "do": [{"log": {"message": format!("connecting with {PASSWORD}")}}]})
}

#[test]
fn it_goes_from_empty_to_trouble_to_a_parents_passes_by_keyboard_alone() {
    let ns = plane().namespace("shop");
    let host = ns.host().start();
    let browser = console(&host, "");
    browser.wait_for_text(&["No plugins yet", "windlass new"]);
    browser.screenshot("empty");

    let own = json!({"apiVersion": "shop.example.com/v1", "kind": "Database"});
    let children = ["Secret", "ConfigMap", "Deployment", "Service", "Job"].map(kind);
    let manifest =
        json!({"version": "1.4.0", "controllers": [{"name": "database", "parent": own, "children": children}]});
    host.put_document("databases", &json!({"config": {"kinds": [own], "manifest": manifest}}));
    host.put_file("databases.wasm", std::fs::read(guest("puppet")).unwrap());
    host.add_plugin("myapp");
    ["databases", "myapp"]
        .iter()
        .for_each(|name| drop(host.wait_for_plugin(name, |plugin| plugin["state"] == "running")));
    let stage = Stage { ns, host };
    let parent = |name: &str, script| merged(own.clone(), json!({"metadata": {"name": name}, "spec": script}));
    let apply = |name: &str, script| drop(stage.apply(&parent(name, script)));
    ["billing", "catalogue", "reviews", "sessions", "users"].iter().for_each(|name| apply(name, json!({})));
    for name in ["cart", "checkout", "storefront"] {
        let spec = json!({"image": "nginx", "replicas": 2, "port": 80});
        stage.create(&json!({"apiVersion": "myapp.example.com/v1alpha1", "kind": "MyApp", "metadata": {"name": name}, "spec": spec}));
        finish_rollout(&stage, name_of(&stage.wait_for("Deployment", &format!("{name}-deployment"), |_| true)));
    }
    browser.wait_for_text(&["Everything is healthy", "8 of 8"]);
    browser.screenshot("fleet-healthy");

    let too_small = ending("stalled", "VolumeShrinks", "spec.storage is 5Gi, and a volume cannot shrink from 20Gi");
    (1..=20).for_each(|index| apply(&format!("tenant-{index:02}"), too_small.clone()));
    apply("archive", ending("retry", "BackupFailed", "the bucket answered 503"));
    apply("orders", database("postgres:17.1"));
    browser.wait_for_text(&[
        "1 plugin needs attention",
        "20 stalled",
        "1 failing",
        "VolumeShrinks",
        "and 17 more",
        "WaitingForChildren",
    ]);
    assert_eq!(
        browser.evaluate("[...document.querySelectorAll('h2 a')].map((a) => a.text)"),
        json!(["databases", "myapp"])
    );
    browser.screenshot("fleet-broken");

    browser.activate("databases");
    browser.wait_for_text(&["27 of 27 parents", "Grants"]);
    browser.screenshot("plugin-broken");
    "/ORD".chars().for_each(|key| browser.press(&key.to_string()));
    browser.wait_for_text(&["1 of 1 parent"]);
    let shared = browser.evaluate("location.hash");
    browser.call("Page.reload", json!({}));
    browser.wait_for_text(&["1 of 1 parent"]);
    assert_eq!(
        (shared, browser.evaluate("document.querySelector('input').value")),
        (json!("#/plugin/databases?q=ORD"), json!("ORD"))
    );

    browser.activate(&format!("{}/orders", stage.name));
    browser.wait_for_text(&["WaitingForChildren: ", "Wave 0", "Wave 2", "orders-migration", "it is not made yet"]);
    stage.kubectl(&["set", "image", "deployment/orders", "main=postgres:latest"]);
    browser.wait_for_text(&["last edited by kubectl-set", "- image: postgres:latest"]);
    stage.try_apply("argocd", &parent("orders", database("postgres:17.2"))).unwrap();
    browser.wait_for_text(&["by argocd", "- image: postgres:17.2", "connecting with <withheld>"]);
    browser.screenshot("parent-waiting");
    let number = browser.evaluate("document.querySelector('details[open] summary strong').innerText");
    browser.evaluate("document.querySelector('details[open] button').click()");
    let recording = browser.download(&format!("orders-pass-{}.json", &number.as_str().unwrap()["Pass ".len()..]));
    assert_has(&std::fs::read_to_string(&recording).unwrap(), &["windlassRecording", "<withheld>"]);
    assert!(!(browser.text() + &std::fs::read_to_string(recording).unwrap()).contains(PASSWORD));

    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let light = background();
    browser.activate("Dark theme");
    assert_ne!(background(), light);
    finish_rollout(&stage, "orders");
    finish_job(&stage, name_of(&stage.wait_for("Job", "orders-migration", |_| true)), true);
    eventually("it to be ready", || browser.evaluate("document.querySelector('h1 .badge').innerText") == "Ready");
    browser.screenshot("parent-healthy-dark");
    browser.assert_clean();
}

#[test]
fn a_held_version_shows_its_deletes_and_the_command_and_then_its_roll_out() {
    let grants = json!({"rules": [rule("", "secrets", &["get"])], "namespaces": ["shared"]});
    let version =
        |pages, pause| merged(granted(with_pages(pages), grants.clone()), json!({"upgrade": {"pause": pause}}));
    let stage = start("held", &version(2, "0s"));
    (0..25).for_each(|index| drop(stage.show(&format!("site-{index:02}"), json!({}))));
    let browser = console(&stage.host, "#/plugin/puppet");
    browser.wait_for_text(&["25 ready", "secrets", "shared"]);
    browser.screenshot("plugin-healthy");

    stage.host.put_document("puppet", &version(1, "1h"));
    let first_delete = format!("delete ConfigMap {}/site-", stage.name);
    browser.wait_for_text(&[
        "is held",
        "25 deletes",
        &first_delete,
        "5 more parents",
        "windlass approve puppet",
        "upgrade: {approve:",
    ]);
    browser.activate("delete ConfigMap");
    browser.screenshot("plugin-held");
    let approve =
        "fetch('/plugins/puppet/approve', {method: 'POST', headers: {'windlass-command': '1'}}).then((r) => r.status)";
    assert_eq!((browser.evaluate(approve), stage.names("ConfigMap").len()), (json!(403), 50));

    stage.host.command(&["approve", "puppet"]).run().success();
    browser.wait_for_text(&["is rolling out", "It has 1 of 25 parents", "windlass rollback puppet"]);
    browser.screenshot("plugin-rolling");
    browser.assert_clean();
}

#[test]
fn markup_stays_text_and_the_page_outlives_its_host() {
    let stage = start("markup", &managing(&["ConfigMap"]));
    let hostile = json!({"children": [config_map("c", MARKUP)], "do": [{"log": {"message": MARKUP}}]});
    stage.show("a", merged(ending("stalled", "Bad", MARKUP), hostile));
    let state = stage.host.state_namespace().to_owned();
    let (addr, browser) = (stage.host.admin_addr().to_owned(), console(&stage.host, ""));
    for route in [
        "",
        "plugin/puppet",
        &format!("parent/puppet/Show/{}/a", stage.name),
        &format!("plugin/{}", MARKUP.replace('/', "%2F")),
    ] {
        browser.evaluate(&format!("location.hash = {}", json!(format!("#/{route}"))));
        browser.wait_for_text(&[MARKUP]);
        assert_eq!(browser.evaluate("document.querySelectorAll('main img, main b').length"), 0);
    }
    browser.assert_clean();
    assert_eq!(browser.evaluate("try { document.body.innerHTML = '<b>' } catch (error) { error.name }"), "TypeError");

    browser.evaluate("location.hash = '#/'");
    browser.wait_for_text(&["1 stalled"]);
    stage.host.kill();
    browser.wait_for_text(&["The host does not answer", "Offline", "1 stalled"]);
    browser.screenshot("offline");
    stage.show("a", json!({"children": []}));
    let mut again = with_kubeconfig(&stage.kubeconfig(), &["run", "--admin-addr", &addr, "--namespaces", &stage.name]);
    let _host = Process::spawn(again.args(["--state-namespace", &state, "--plugins"]).arg(stage.host.plugin_dir()));
    browser.wait_for_text(&["Everything is healthy", "Live"]);
    assert_eq!(browser.evaluate("document.getElementById('outage').hidden"), true);
}

#[test]
fn a_copy_of_a_secret_that_the_guest_never_reads_is_masked_too() {
    let mut stage = start("copied", &managing(&["Secret", "ConfigMap"]));
    stage.settle("a", json!({"children": [object("Secret", "s", json!({"stringData": {"password": PASSWORD}}))]}));
    let kept = json!({"object": object("Secret", "s", json!({})), "update": "keep"});
    let script =
        |text: &str| merged(ending("stalled", "Refused", text), json!({"children": [kept, config_map("c", text)]}));
    stage.settle("a", script("nothing yet"));
    stage.host.restart();
    stage.host.wait_until_at_rest();
    stage.settle("a", script(&format!("pg://app:{PASSWORD}@db")));
    let browser = console(&stage.host, &format!("#/parent/puppet/Show/{}/a", stage.name));
    browser.wait_for_text(&["pg://app:<withheld>@db"]);
    let file = tempfile::NamedTempFile::new().unwrap();
    stage.host.command(&["explain", "show/a"]).arg("--record").arg(file.path()).run().success();
    for text in
        [browser.text(), std::fs::read_to_string(file).unwrap(), stage.host.command(&["status"]).run().success()]
    {
        assert!(text.contains("<withheld>") && !text.contains(PASSWORD));
    }
}
