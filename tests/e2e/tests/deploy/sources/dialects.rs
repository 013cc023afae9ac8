//! Registries that answer otherwise than Distribution does, played by a server in front of it.

use super::server::*;
use crate::{fixtures::*, registry::*, signatures::*};
use parking_lot::Mutex;
use std::sync::Arc;
use windlass_e2e::*;

type Habit = Box<dyn Fn(&Request) -> Option<Reply> + Send + Sync>;

struct Front {
    address: String,
    habit: Arc<Mutex<Habit>>,
}

impl Front {
    fn of(registry: &Registry) -> Self {
        let habit: Arc<Mutex<Habit>> = Arc::new(Mutex::new(Box::new(|_| None)));
        let (shared, behind) = (habit.clone(), registry.address.clone());
        let address = serve(None, move |request| shared.lock()(request).unwrap_or_else(|| relay(&behind, request)));
        Self { address, habit }
    }

    /// What this does not answer goes to the registry.
    fn behave(&self, habit: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static) {
        *self.habit.lock() = Box::new(habit);
    }

    fn source(&self) -> Value {
        json!({"oci": format!("{}/team/plugin:v1", self.address)})
    }
}

fn relay(registry: &str, request: &Request) -> Reply {
    let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
    let get = agent.get(format!("http://{registry}{}", request.path)).header("accept", &request.headers["accept"]);
    let mut response = get.call().unwrap();
    Reply::new(response.status().as_u16(), response.body_mut().read_to_vec().unwrap())
}

#[test]
fn signatures_are_found_whatever_the_referrers_api_answers() {
    let (site, registry, cache) = (Site::new("referrers"), Registry::open(), empty_cache());
    cosign(&registry, &["generate-key-pair"]);
    let (pinned, front) = (registry.push(&guest("puppet"), "v1"), Front::of(&registry));
    sign(&registry, &["sign", "--key=cosign.key", &pinned]);
    let tag = pinned.split_once('@').unwrap().1.replace(':', "-");
    let _host = pulling_host(&site, &cache).arg("--trusted-key").arg(registry.dir.path().join("cosign.pub")).start();
    let pull_with = |status: u16, is_signed: bool| {
        front.behave(move |request| match &request.path {
            path if path.contains("/referrers/") => Some(Reply::new(status, "<html>")),
            path => (!is_signed && path.contains("/manifests/sha256-")).then(|| Reply::new(404, "")),
        });
        forget_pulls(&cache);
        site.apply(&front.source(), &format!("{status}-{is_signed}"));
    };
    for status in [400, 405] {
        pull_with(status, true);
        site.wait_until_ready();
    }
    // A missing API is no failure, and a failing one is not taken for a missing signature.
    for status in [200, 400, 401, 403, 405, 406, 501] {
        pull_with(status, false);
        site.wait_for_problem("SourceFailed", "it is not signed");
    }
    for status in [429, 503] {
        pull_with(status, false);
        site.wait_for_problem("SourceFailed", &format!("cannot read its signatures: the registry answered {status}"));
    }

    // A registry with the API has no tag. The signature is on its second page.
    let index = registry.oras(&["manifest", "fetch", &registry.reference(&tag)]).success();
    front.behave(move |request| match &request.path {
        path if path.ends_with(&tag) => Some(Reply::new(404, "")),
        path if path.ends_with("?page=2") => Some(Reply::new(200, index.clone())),
        path if path.contains("/referrers/") => {
            Some(Reply::new(200, r#"{"manifests": []}"#).header("link", &format!("<{path}?page=2>; rel=\"next\"")))
        }
        _ => None,
    });
    site.apply(&front.source(), "paged");
    site.wait_until_ready();
}

#[test]
fn no_answer_is_read_past_its_limit() {
    let (site, registry, cache) = (Site::new("endless"), Registry::open(), empty_cache());
    registry.push(&guest("puppet"), "v1");
    let (front, _host) = (Front::of(&registry), pulling_host(&site, &cache).start());
    type ReplyToPath = fn(&str) -> Reply;
    let cases: [(&str, ReplyToPath, &str); 6] = [
        ("/manifests/", |_| Reply::endless(200), "the manifest is larger than 4 MiB"),
        ("/manifests/", |_| Reply::new(200, "").header("content-length", "4194305"), "larger than 4 MiB"),
        ("/manifests/", |_| Reply::endless(500), "the registry answered 500"),
        ("/blobs/", |_| Reply::endless(200), "the layer is larger than its manifest says"),
        ("/blobs/", |path| Reply::new(307, "").header("location", path), "redirected more than 10 times"),
        (
            "/",
            |path| match path.starts_with("/token") {
                true => Reply::endless(200),
                false => Reply::new(401, "").header("www-authenticate", "Basic realm=a, bearer realm=\"/token\""),
            },
            "its token is larger than 1 MiB",
        ),
    ];
    for (number, (part, reply, complaint)) in cases.into_iter().enumerate() {
        front.behave(move |request| request.path.contains(part).then(|| reply(&request.path)));
        site.apply(&front.source(), &number.to_string());
        site.wait_for_problem("SourceFailed", complaint);
    }
}

#[test]
fn a_layer_that_is_kept_elsewhere_is_fetched_without_the_login() {
    let (site, registry, cache) = (Site::new("redirect"), Registry::open(), empty_cache());
    registry.push(&guest("puppet"), "v1");
    let (front, storage, seen) = (Front::of(&registry), Front::of(&registry), Arc::new(Mutex::new(vec![])));
    let (elsewhere, seen_by_storage) = (storage.address.clone(), seen.clone());
    front.behave(move |request| match request.headers.get("authorization") {
        None => Some(Reply::new(401, "").header("www-authenticate", "Basic realm=\"test\"")),
        Some(_) => (request.path.contains("/blobs/"))
            .then(|| Reply::new(307, "").header("location", &format!("http://{elsewhere}/first{}", request.path))),
    });
    storage.behave(move |request| {
        seen_by_storage.lock().push(request.headers.get("authorization").cloned());
        Some(Reply::new(302, "").header("location", request.path.strip_prefix("/first")?))
    });
    let config = json!({"auths": {&front.address: {"username": USER, "password": PASSWORD}}});
    std::fs::write(cache.path().join("config.json"), config.to_string()).unwrap();
    let _host = pulling_host(&site, &cache).start();
    site.apply(&front.source(), "1");
    assert_eq!(site.wait_until_ready()["status"]["digest"], digest_of(&guest("puppet")));
    assert_eq!(*seen.lock(), [None, None]);
}
