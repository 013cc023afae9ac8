//! The Node and the StorageClass of a local control plane. A plugin plays the kubelet and the storage driver.

use super::control_plane::ControlPlane;
use crate::plugin::document;
use anyhow::{Context, Result, ensure};
use serde_json::json;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

const BUNDLED: &str = "plugins/control-plane/node-sim.wasm";

pub const PRESENT: &str = "Pods are simulated: they become Running and Ready, but no container runs.";
pub const ABSENT: &str = "There is no Node, so Pods stay Pending: plugins/control-plane/node-sim.wasm is not beside \
    this program. `make dist` puts it there; or pass --node-sim FILE.";

/// The chosen file, or else the one beside this program if it is there.
pub fn find_plugin(chosen: Option<&Path>) -> Result<Option<PathBuf>> {
    let Some(chosen) = chosen else {
        return Ok(Some(std::env::current_exe()?.canonicalize()?.with_file_name(BUNDLED)).filter(|path| path.is_file()));
    };
    ensure!(chosen.is_file(), "--node-sim {} is not a file", chosen.display());
    Ok(Some(std::path::absolute(chosen)?))
}

/// Creates the Node and the class, and returns a folder for the plugin alone: its neighbours replace built-in controllers.
pub async fn install(plugin: &Path, other_folders: &[PathBuf], plane: &ControlPlane) -> Result<PathBuf> {
    let folder = plane.dir().join("simulation");
    std::fs::create_dir(&folder)?;
    let name = plugin.file_name().context("the plugin has no file name")?;
    // Two files of one name would shut each other out.
    if !other_folders.iter().any(|other| other.join(name).exists()) {
        symlink(plugin, folder.join(name))?;
        symlink(document::beside(plugin), document::beside(&folder.join(name)))?;
    }
    let labels =
        json!({"windlass.dev/simulated": "true", "kubernetes.io/hostname": "simulated", "kubernetes.io/os": "linux"});
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "simulated", "labels": labels}});
    plane.create("/api/v1/nodes", &node).await.context("cannot create the simulated Node")?;
    let class = json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "simulated", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": "simulated.windlass.dev",
        "allowVolumeExpansion": true,
    });
    plane.create("/apis/storage.k8s.io/v1/storageclasses", &class).await.context("cannot create the StorageClass")?;
    Ok(folder)
}
