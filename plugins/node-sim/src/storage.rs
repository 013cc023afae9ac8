//! The provisioner and resizer of the StorageClass `simulated`. Binding is left to kube-controller-manager.

use windlass_sdk::prelude::*;

pub const IN_CLASS: &str = "spec.storageClassName=simulated";
/// Checked as well, since another cluster's class may have the same name.
const PROVISIONER: &str = "simulated.windlass.dev";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";

pub fn provide(claim: &Value, context: &Context) -> Result<Response> {
    let response = Response::leave_children();
    // The binder sets this once it has found no volume that fits.
    if claim["metadata"]["annotations"]["volume.kubernetes.io/storage-provisioner"] != PROVISIONER {
        return Ok(response);
    }
    let name = format!("pvc-{}", claim["metadata"]["uid"].as_str().unwrap_or_default());
    let capacity = json!({"storage": claim["spec"]["resources"]["requests"]["storage"]});
    let mut target = json!({"apiVersion": "v1", "kind": "PersistentVolume", "name": name});
    let bound_to = claim["spec"]["volumeName"].as_str().unwrap_or_default();
    // Sizes are compared as text: the server respells them, and lets no claim shrink.
    Ok(match context.read(Query::<Value>::of_kind("v1", "PersistentVolume").name(&name))?.pop() {
        None if bound_to.is_empty() => {
            response.write(Write::new(Verb::Create, volume(&name, claim, &capacity)).target(target))
        }
        Some(volume) if volume["spec"]["capacity"] != capacity => {
            target["uid"] = volume["metadata"]["uid"].clone();
            response.write(Write::new(Verb::Merge, json!({"spec": {"capacity": capacity}})).target(target))
        }
        Some(_) if bound_to == name && claim["status"]["phase"] == "Bound" => {
            let mut status = claim["status"].clone();
            status["capacity"] = capacity;
            response.status(status)
        }
        _ => response,
    })
}

pub fn reclaim(volume: &Value, _: &Context) -> Result<Response> {
    let unwanted = volume["metadata"]["annotations"][PROVISIONED_BY] == PROVISIONER
        && volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        && volume["status"]["phase"] == "Released";
    let response = Response::leave_children();
    Ok(if unwanted { response.write(Write::new(Verb::Delete, json!({}))) } else { response })
}

fn volume(name: &str, claim: &Value, capacity: &Value) -> Value {
    let (metadata, spec) = (&claim["metadata"], &claim["spec"]);
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "annotations": {PROVISIONED_BY: PROVISIONER}},
        "spec": {
            "capacity": capacity,
            "accessModes": spec["accessModes"],
            "volumeMode": spec["volumeMode"],
            "storageClassName": spec["storageClassName"],
            "persistentVolumeReclaimPolicy": "Delete",
            "claimRef": {"namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]},
            "csi": {"driver": PROVISIONER, "volumeHandle": name},
        },
    })
}
