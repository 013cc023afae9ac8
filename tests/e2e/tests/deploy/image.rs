//! The archive from `make image`, and the chart's Pods run from it.

use crate::fixtures::{digest_of, helm, signal};
use crate::kubelet::{Container, UnpackedImage};
use crate::registry::Registry;
use std::fs;
use std::path::Path;
use std::process::Command;
use windlass_e2e::{stage::finish_rollout, *};

const TAG: &str = env!("CARGO_PKG_VERSION");

fn make_image(binary: &Path, archive: &Path, umask: &str) -> Finished {
    let mut make = Command::new("sh");
    make.args(["-c", r#"umask "$0"; exec make image "$@""#, umask]).current_dir(repository()).env_remove("MAKEFLAGS");
    make.arg(format!("WINDLASS_BIN={}", binary.display())).arg(format!("IMAGE={}", archive.display())).run()
}

#[test]
fn the_archive_depends_only_on_what_goes_in_and_suits_any_user() {
    let dir = tempfile::tempdir().unwrap();
    // A small program, since compressing the host takes seconds. Its copies differ in name and time.
    let [first, second] = ["022", "077"].map(|umask| {
        let (binary, archive) = (dir.path().join(umask), dir.path().join(format!("{umask}.tar")));
        fs::copy("/bin/true", &binary).unwrap();
        make_image(&binary, &archive, umask).success();
        archive
    });
    assert_eq!(digest_of(&first), digest_of(&second));

    let image = UnpackedImage::new(&first, TAG);
    assert_eq!(image.config["User"], "65532:65532");
    let mut list = Command::new("tar");
    let listing =
        list.args(["--utc", "--numeric-owner", "-tvf"]).arg(image.dir.path().join("layer.tar")).run().success();
    for line in listing.lines() {
        let [mode, owner, _, date, _, path] = line.split_whitespace().collect::<Vec<_>>()[..] else { panic!("{line}") };
        assert_eq!(date, "1970-01-01");
        // Bubblewrap makes every file its user's own, so running there does not show this.
        let expected: &[_] = match path {
            "var/cache/windlass/" => &[("drwxrwx---", "65532/0")],
            "tmp/" => &[("drwxrwxrwt", "0/0")],
            _ => &[("drwxr-xr-x", "0/0"), ("-rwxr-xr-x", "0/0"), ("-rw-r--r--", "0/0")],
        };
        assert!(expected.contains(&(mode, owner)), "{line}");
    }
    let roots = fs::read_to_string(image.root().join("etc/ssl/certs/ca-certificates.crt")).unwrap();
    assert!(roots.contains("ISRG Root X1") && roots.contains("Amazon Root CA 1"));

    let error = make_image(&repository().join("LICENSE"), &first, "022").failure(2);
    assert!(error.contains("LICENSE is not a program for Linux"), "{error}");
}

#[test]
fn two_pods_from_the_image_converge_a_myapp_and_fail_over() {
    let dir = tempfile::tempdir().unwrap();
    let archive = dir.path().join("image.tar");
    make_image(&windlass_bin(), &archive, "022").success();
    let image = UnpackedImage::new(&archive, TAG);

    // Its own, since another test's host would take this MyApp too.
    let cluster = Cluster::builder().controllers("clusterrole-aggregation,root-ca-cert-publisher").start();
    let (home, shop, registry) = (cluster.namespace("home"), cluster.namespace("shop"), Registry::open());
    helm(&cluster, "install", "windlass").args(["-n", &home.name, "--set=flowSchema.enabled=true"]).run().success();
    let roles = windlass().args(["inspect", "--rbac", "-n", &home.name]).arg(guest("myapp")).run().success();
    cluster.all_namespaces().kubectl_command().args(["apply", "-f-"]).run_with_input(&roles).success();
    cluster.wait_for("ClusterRole", "windlass:plugins-cluster", |role| role["rules"][0].is_object());
    cluster.wait_for("ClusterRole", "windlass:plugins-namespaced", |role| role["rules"][0].is_object());
    cluster.apply(&json!({
        "apiVersion": "windlass.dev/v1alpha1", "kind": "Plugin", "metadata": {"name": "myapp"},
        "spec": {"source": {"oci": registry.push(&guest("myapp"), "v1")}},
    }));

    let own = home.get("Deployment", "windlass")["spec"]["template"]["spec"].take();
    let context = &own["securityContext"];
    assert_eq!(image.config["User"], format!("{}:{}", context["runAsUser"], context["runAsGroup"]));
    // As OpenShift would run it: as a user that the image does not know.
    let assigned =
        stage::merged(own.clone(), json!({"securityContext": {"runAsUser": 1_000_680_000, "runAsGroup": 0}}));
    let mut replicas = [("own", own), ("assigned", assigned)].map(|(name, spec)| {
        // Admission adds the volume with the account's token.
        let pod = home.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}));
        Container::start(&home, &pod, &image)
    });
    replicas.iter().for_each(Container::wait_for_probes);

    let converge = |count: u32| {
        shop.apply(&json!({
            "apiVersion": "myapp.example.com/v1alpha1", "kind": "MyApp",
            "metadata": {"name": "web"}, "spec": {"image": "nginx", "replicas": count, "port": 80},
        }));
        shop.wait_for("Deployment", "web-deployment", |child| child["spec"]["replicas"] == count);
        finish_rollout(&shop, "web-deployment");
        shop.wait_for("MyApp", "web", |app| {
            has_condition(app, "Ready", "True") && app["status"]["readyReplicas"] == count
        });
        ["Deployment", "Service"]
            .map(|kind| uid_of(&shop.get(kind, &format!("web-{}", kind.to_lowercase()))).to_owned())
    };
    let children = converge(2);
    let state = |replica: &Container| {
        let plugins: Value = serde_json::from_str(&replica.host.admin_get("/plugins").unwrap()).unwrap();
        plugins[0]["state"].as_str().unwrap().to_owned()
    };
    eventually("one replica to run the plugin and one to stand by", || {
        replicas.sort_by_cached_key(state);
        replicas.each_ref().map(state) == ["running", "standby"]
    });
    let [holder, standby] = &replicas;

    signal(holder.host.id, Signal::KILL);
    holder.host.bwrap.wait();
    assert_eq!(converge(3), children);
    standby.wait_for_probes();

    // The first process of a container gets only the signals that it handles.
    signal(standby.host.id, Signal::TERM);
    assert!(standby.host.bwrap.wait().success());
    let requests = cluster.requests_by(&format!("system:serviceaccount:{}:windlass", home.name));
    assert!(requests.iter().any(|request| request.resource == "deployments" && request.is_write()));
    let refused: Vec<_> = requests.iter().filter(|request| [401, 403].contains(&request.code)).collect();
    assert!(refused.is_empty(), "{refused:?}");
}
