//! Several hosts with `--leader-elect` on one cluster.

mod failover;
mod sharding;

use windlass_e2e::*;

/// Replicas that share a namespace and their state.
struct Fleet {
    ns: Namespace,
    state: Namespace,
}

impl Fleet {
    fn new(prefix: &str) -> Self {
        Self { ns: Cluster::shared().namespace(prefix), state: Cluster::shared().namespace("state") }
    }

    fn replica(&self) -> HostBuilder {
        self.ns.host().state_namespace(&self.state.name).arg("--leader-elect")
    }

    fn sharded_myapp(&self, shards: u32) -> Host {
        self.replica().plugin("myapp").document("myapp", &json!({"shards": shards})).start()
    }

    fn put_myapp(&self, name: &str, replicas: usize) {
        self.ns.apply(&json!({
            "apiVersion": "myapp.example.com/v1alpha1", "kind": "MyApp",
            "metadata": {"name": name}, "spec": {"image": "nginx", "replicas": replicas, "port": 80},
        }));
    }

    #[track_caller]
    fn wait_until_converged(&self) {
        eventually("every MyApp to converge", || {
            let (deployments, services) = (self.ns.list("Deployment"), self.ns.list("Service"));
            let apps = self.ns.list("MyApp");
            let behind = apps.iter().find(|app| {
                let deployment =
                    deployments.iter().find(|found| name_of(found) == format!("{}-deployment", name_of(app)));
                app["status"]["observedGeneration"] != app["metadata"]["generation"]
                    || deployment.is_none_or(|found| found["spec"]["replicas"] != app["spec"]["replicas"])
            });
            match behind {
                None if services.len() == apps.len() && deployments.len() == apps.len() => Ok(()),
                behind => Err(behind.cloned()),
            }
        });
    }
}

/// A puppet plugin whose parents, of a kind named for it, are their own script.
fn puppet(host: HostBuilder, name: &str, finalizer: bool) -> HostBuilder {
    let kind = json!({"apiVersion": format!("{name}.example.com/v1"), "kind": kind_of(name)});
    let children = json!([{"apiVersion": "v1", "kind": "ConfigMap"}]);
    let controller = json!({"name": "main", "parent": kind, "children": children, "finalizer": finalizer});
    let config = json!({"kinds": [kind], "manifest": {"controllers": [controller]}});
    host.plugin_file(name, &guest("puppet")).document(name, &json!({"config": config}))
}

fn kind_of(plugin: &str) -> String {
    format!("{}{}", plugin[..1].to_uppercase(), &plugin[1..])
}

fn parent(plugin: &str, script: Value) -> Value {
    let api_version = format!("{plugin}.example.com/v1");
    json!({"apiVersion": api_version, "kind": kind_of(plugin), "metadata": {"name": "a"}, "spec": script})
}

#[track_caller]
fn wait_for_state(host: &Host, plugin: &str, state: &str) {
    host.wait_for_plugin(plugin, |plugin| plugin["state"] == state);
}

/// Writes to anything but Leases.
fn work(requests: &[AuditedRequest]) -> Vec<&AuditedRequest> {
    requests.iter().filter(|request| request.is_write() && request.resource != "leases").collect()
}
