//! What a kubelet and a container runtime would do for one Pod, with bubblewrap. The Pod shares this machine's network.

use crate::fixtures::WrappedHost;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;
use windlass_e2e::*;

pub struct UnpackedImage {
    /// Its user, entry point and environment.
    pub config: Value,
    pub dir: TempDir,
}

impl UnpackedImage {
    /// Reads the archive with oras, which checks each digest.
    pub fn new(archive: &Path, tag: &str) -> Self {
        let dir = TempDir::with_prefix("windlass-image-").unwrap();
        let oras = |args: &[&str], reference: String| {
            let mut oras = tool("oras");
            oras.current_dir(&dir).args(args).arg("--oci-layout").arg(format!("{}{reference}", archive.display())).run()
        };
        let manifest = oras(&["manifest", "fetch"], format!(":{tag}")).json();
        let config = oras(&["manifest", "fetch-config"], format!(":{tag}")).json();
        fs::create_dir(dir.path().join("root")).unwrap();
        for (index, layer) in items(&manifest["layers"]).enumerate() {
            oras(&["blob", "fetch", "--output=layer.tar.gz"], format!("@{}", text(&layer["digest"]))).success();
            Command::new("gunzip").args(["-f", "layer.tar.gz"]).current_dir(&dir).run().success();
            assert_eq!(config["rootfs"]["diff_ids"][index], crate::fixtures::digest_of(&dir.path().join("layer.tar")));
            let unpack = ["-xpf", "layer.tar", "--no-same-owner", "-C", "root"];
            Command::new("tar").args(unpack).current_dir(&dir).run().success();
        }
        Self { config: config["config"].clone(), dir }
    }

    pub fn root(&self) -> PathBuf {
        self.dir.path().join("root")
    }
}

pub struct Container {
    pub host: WrappedHost,
    spec: Value,
    _volumes: TempDir,
}

impl Container {
    pub fn start(ns: &Namespace, pod: &Value, image: &UnpackedImage) -> Self {
        let (spec, volumes) = (&pod["spec"]["containers"][0], TempDir::with_prefix("windlass-pod-").unwrap());
        let mut bwrap = debian_tool("bwrap");
        bwrap.args(["--unshare-all", "--unshare-user", "--share-net", "--as-pid-1", "--die-with-parent", "--clearenv"]);
        bwrap.args(["--cap-drop", "ALL", "--hostname", name_of(pod), "--chdir", text(&image.config["WorkingDir"])]);
        let context = &pod["spec"]["securityContext"];
        bwrap.args(["--uid", &context["runAsUser"].to_string(), "--gid", &context["runAsGroup"].to_string()]);
        bwrap.arg("--bind").arg(image.root()).args(["/", "--proc", "/proc", "--dev", "/dev"]);

        let hosts = volumes.path().join("hosts");
        fs::write(&hosts, "127.0.0.1 localhost\n").unwrap();
        bwrap.arg("--ro-bind").arg(hosts).arg("/etc/hosts");
        for mount in items(&spec["volumeMounts"]) {
            let volume = items(&pod["spec"]["volumes"]).find(|volume| volume["name"] == mount["name"]).unwrap();
            let folder = volumes.path().join(text(&volume["name"]));
            fill_volume(ns, pod, volume, &folder);
            bwrap.arg(if mount["readOnly"] == true { "--ro-bind" } else { "--bind" });
            bwrap.arg(folder).arg(text(&mount["mountPath"]));
        }
        assert_eq!(spec["securityContext"]["readOnlyRootFilesystem"], true);
        bwrap.args(["--remount-ro", "/"]);

        let (address, port) = ns.cluster.url().trim_start_matches("https://").split_once(':').unwrap();
        let of_image = items(&image.config["Env"]).map(|entry| text(entry).split_once('=').unwrap());
        let of_kubelet =
            [("KUBERNETES_SERVICE_HOST", address), ("KUBERNETES_SERVICE_PORT", port), ("HOSTNAME", name_of(pod))];
        let of_pod = items(&spec["env"]).map(|entry| (text(&entry["name"]), text(&entry["value"])));
        for (name, value) in of_image.chain(of_kubelet).chain(of_pod) {
            bwrap.args(["--setenv", name, value]);
        }
        bwrap.args(items(&image.config["Entrypoint"]).map(text));
        // With one network between them, the replicas cannot all have the port.
        bwrap.args(items(&spec["args"]).map(|arg| text(arg).replace(":8080", ":0").replace(":9443", ":0")));
        Self { host: WrappedHost::spawn(&mut bwrap), spec: spec.clone(), _volumes: volumes }
    }

    #[track_caller]
    pub fn wait_for_probes(&self) {
        for probe in ["livenessProbe", "readinessProbe"] {
            self.host.bwrap.until(probe, || self.host.admin_get(text(&self.spec[probe]["httpGet"]["path"])));
        }
    }
}

fn fill_volume(ns: &Namespace, pod: &Value, volume: &Value, folder: &Path) {
    fs::create_dir(folder).unwrap();
    assert!(volume["emptyDir"].is_object() || volume["projected"].is_object(), "cannot mount {volume}");
    let write = |item: &Value, content: &str| fs::write(folder.join(text(&item["path"])), content).unwrap();
    for source in items(&volume["projected"]["sources"]) {
        if let Some(token) = source.get("serviceAccountToken") {
            let account = text(&pod["spec"]["serviceAccountName"]);
            let bound = format!("--bound-object-name={}", name_of(pod));
            write(token, ns.kubectl(&["create", "token", account, "--bound-object-kind=Pod", &bound]).trim());
        }
        for item in items(&source["configMap"]["items"]) {
            let config_map = ns.wait_for("ConfigMap", text(&source["configMap"]["name"]), |_| true);
            write(item, text(&config_map["data"][text(&item["key"])]));
        }
        for item in items(&source["downwardAPI"]["items"]) {
            let pointer = format!("/{}", text(&item["fieldRef"]["fieldPath"]).replace('.', "/"));
            write(item, text(pod.pointer(&pointer).unwrap()));
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
