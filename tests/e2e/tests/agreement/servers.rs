//! The two servers, behind the host's own type of request.

use std::sync::LazyLock;
use windlass_core::{
    api::{
        error::ApiError,
        rejection::Rejection,
        request::{Method, Request, object_path},
    },
    k8s::kind::{Kind, KindName},
    simulation::cluster::{Admission, Cluster as InMemory, Schema},
};
use windlass_e2e::{Cluster, Value, json};

static CRDS: LazyLock<Vec<Value>> = LazyLock::new(|| serde_saphyr::from_str(include_str!("crds.yaml")).unwrap());

pub trait Server {
    fn add_namespace(&mut self, name: &str);
    fn send(&mut self, request: &Request) -> Result<Value, Box<Rejection>>;
}

pub fn kind(name: &str) -> Kind {
    let crd = CRDS.iter().find(|crd| crd["spec"]["names"]["kind"] == name);
    let api_version = match name {
        _ if crd.is_some() => "example.com/v1",
        "Deployment" => "apps/v1",
        _ => "v1",
    };
    let has_status = crd.is_none_or(|crd| crd["spec"]["versions"][0]["subresources"]["status"].is_object());
    Kind { has_status, ..Kind::assume(&KindName::new(api_version, name), &CRDS) }
}

/// It runs no controllers, so nothing changes but by a request.
pub fn real() -> &'static Cluster {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
        let cluster = Cluster::builder().without_audit().start();
        for crd in &*CRDS {
            cluster.create(crd);
            cluster.list(crd["spec"]["names"]["kind"].as_str().unwrap());
        }
        cluster
    });
    &CLUSTER
}

pub fn in_memory() -> InMemory {
    let admission = |crd: &Value| {
        let name = kind(crd["spec"]["names"]["kind"].as_str().unwrap()).name;
        let schema: Box<dyn Admission> = Box::new(Schema::find(&name, &CRDS).unwrap());
        (name, schema)
    };
    InMemory::new(CRDS.iter().map(admission).collect(), 0)
}

impl Server for &Cluster {
    fn add_namespace(&mut self, name: &str) {
        self.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}});
        self.in_namespace(name).create(&account);
    }

    fn send(&mut self, request: &Request) -> Result<Value, Box<Rejection>> {
        let answer = match request {
            Request::Get(kind, key) => self.request("GET", &object_path(kind, key), None),
            Request::List(selection, token) => self.request("GET", &selection.page_path(*token), None),
            Request::Write(write) => {
                let (verb, media, force) = match write.method {
                    Method::Apply => ("PATCH", "application/apply-patch+yaml", "&force=true"),
                    Method::MergePatch => ("PATCH", "application/merge-patch+json", ""),
                    Method::JsonPatch => ("PATCH", "application/json-patch+json", ""),
                    Method::Post => ("POST", "application/json", ""),
                    Method::Delete => ("DELETE", "application/json", ""),
                };
                let path = write.path();
                let separator = if path.contains('?') { '&' } else { '?' };
                self.request(
                    verb,
                    &format!("{path}{separator}fieldManager={}{force}", write.manager),
                    Some((media, write.body)),
                )
            }
        };
        answer.map_err(|error| Rejection::parse(error.code, error.body.as_bytes()).into())
    }
}

impl Server for InMemory {
    /// It takes every namespace to exist.
    fn add_namespace(&mut self, _: &str) {}

    fn send(&mut self, request: &Request) -> Result<Value, Box<Rejection>> {
        match self.handle(request) {
            Ok(body) => Ok(serde_json::from_slice(&body).unwrap()),
            Err(ApiError::Rejected(why)) => Err(why),
            Err(error) => panic!("{error}"),
        }
    }
}
