//! Real guests in the sandbox, with no cluster. `make guests` builds them.

mod calls;
mod http;

use super::*;
use serde_json::{Value, json};
use std::{sync::LazyLock, time::Duration};
use tokio::sync::Mutex;
use windlass_core::spec::contract::Request;
use windlass_core::spec::{
    call::{Call, Called, Cluster},
    contract::{Answer, Ask, Phase},
};

static SANDBOX: LazyLock<Arc<Sandbox>> = LazyLock::new(|| Sandbox::new(&crate::paths::cache_dir().unwrap()).unwrap());

fn wasm(name: &str) -> Bytes {
    // Read at run time, which stays right when a build cache is shared between checkouts.
    let root = Path::new(&std::env::var_os("CARGO_MANIFEST_DIR").unwrap()).join("..");
    let target = root.join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()));
    std::fs::read(target.join(format!("wasm32-wasip2/guest/{name}.wasm"))).expect("run `make guests`").into()
}

async fn guest(name: &str) -> Guest {
    // One at a time, so that each is compiled once.
    static LOADING: Mutex<()> = Mutex::const_new(());
    let _turn = LOADING.lock().await;
    SANDBOX.load(wasm(name)).await.unwrap()
}

/// Answers every question with the same objects.
struct Objects(Vec<Arc<str>>);

impl Cluster for Objects {
    fn ask<'a>(&'a self, _: &'a Ask) -> BoxFuture<'a, Answer> {
        Box::pin(async { Ok(self.0.clone()) })
    }
}

fn call(controller: &str, spec: Value) -> Call<Http> {
    let parent = json!({"metadata": {"name": "a"}, "spec": spec}).to_string().into();
    Call {
        request: Request {
            controller: controller.into(),
            phase: Phase::Active,
            parent,
            config: "{}".into(),
            now_ms: 1_234_567,
        },
        seed: [1; 32],
        // Only a test of the limit should reach it.
        limits: Limits { timeout: Duration::from_secs(120), ..Limits::default() },
        cluster: Arc::new(Objects(vec![r#"{"n":1}"#.into()])),
        http: Http::Off,
    }
}

fn status(called: &Called) -> Value {
    serde_json::from_str(called.result.as_ref().unwrap().status.as_ref().unwrap()).unwrap()
}

#[tokio::test]
async fn a_file_that_is_no_plugin_is_refused_by_name() {
    let puppet = wasm("puppet");
    let mut other_import = puppet.to_vec();
    let (from, to) = (b"windlass:plugin/cluster@1.0.0", b"windlass:plugin/klaster@1.0.0");
    for start in memchr::memmem::find_iter(&puppet, from) {
        other_import[start..start + to.len()].copy_from_slice(to);
    }
    let cases = [
        (Bytes::new(), "the file is empty"),
        (Bytes::from_static(b"<html>"), "not a WebAssembly file"),
        (Bytes::from_static(b"\0asm\x01\0\0\0"), "a core WebAssembly module, not a component"),
        (puppet.slice(..6), "truncated"),
        (puppet.slice(..puppet.len() / 2), "truncated or invalid"),
        (Bytes::from_static(b"\0asm\x0d\0\x01\0"), "it exports nothing, not windlass:plugin/reconciler@1.0.0"),
        (other_import.into(), "windlass:plugin/klaster@1.0.0"),
        (vec![0; (128 << 20) + 1].into(), "larger than the limit of 128 MiB"),
    ];
    for (file, expected) in cases {
        let error = format!("{:#}", SANDBOX.load(file).await.err().expect(expected));
        assert!(error.contains(expected), "{error}");
    }
}
