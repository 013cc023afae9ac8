use super::*;
use axum::{extract::Request as Received, http::StatusCode, response::IntoResponse};
use parking_lot::Mutex;
use windlass_core::spec::{
    call::Call,
    transcript::{Exchange, Transcript},
};

const TOKEN: &str = "a-token-for-tests";

struct Server {
    origin: String,
    received: Arc<Mutex<Vec<String>>>,
}

async fn server() -> Server {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = Server { origin: format!("http://{}", listener.local_addr().unwrap()), received: Arc::default() };
    let received = server.received.clone();
    let answer = async move |request: Received| {
        let token = request.headers().get("authorization").map_or("", |value| value.to_str().unwrap()).to_owned();
        let (line, path) = (format!("{} {}", request.method(), request.uri()), request.uri().path().to_owned());
        let bytes = axum::body::to_bytes(request.into_body(), usize::MAX).await.unwrap().len();
        received.lock().push(format!("{line} {bytes} {token}").trim().to_owned());
        match path.as_str() {
            "/redirect" => (StatusCode::FOUND, [("location", "/elsewhere")]).into_response(),
            "/echo" => ([("x-echo", token.clone()), ("set-cookie", "a=b".into())], token).into_response(),
            "/binary" => vec![0xff, 0].into_response(),
            "/full" => vec![b'x'; 4 << 20].into_response(),
            "/huge" => vec![b'x'; (4 << 20) + 1].into_response(),
            "/slow" => std::future::pending().await,
            _ => "hello".into_response(),
        }
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    server
}

struct OneSecret;

impl Secrets for OneSecret {
    fn value<'a>(&'a self, _: &'a str, name: &'a str, _: &'a str) -> BoxFuture<'a, Result<Vec<u8>, Problem>> {
        let value = (name == "token").then(|| format!("{TOKEN}\n").into_bytes());
        Box::pin(async { value.ok_or_else(|| Problem::new("NotFound", "no such Secret")) })
    }
}

impl Server {
    fn grant(&self, secret: Option<&str>) -> Arc<Outbound> {
        #[expect(deprecated, reason = "these tests use no TLS")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let source = |name| json!({"namespace": "ops", "name": name, "key": "key"});
        let header =
            secret.map(|name| json!({"name": "Authorization", "prefix": "Bearer ", "secretKeyRef": source(name)}));
        let grant = serde_json::from_value(json!({"origin": self.origin, "header": header})).unwrap();
        Outbound::new(&[grant], None, Arc::new(OneSecret)).unwrap()
    }

    fn request(&self, method: &str, path: &str) -> Value {
        json!({"method": method, "url": format!("{}{path}", self.origin)})
    }

    fn post(&self, bytes: usize) -> Value {
        json!({"method": "POST", "url": format!("{}/", self.origin), "bytes": bytes})
    }
}

async fn send(http: Http, requests: &[Value]) -> (Value, Transcript) {
    let called = guest("caller").await.reconcile(Call { http, ..call("caller", json!({"requests": requests})) }).await;
    (status(&called)["answers"].take(), called.transcript)
}

#[track_caller]
fn assert_error(answer: &Value, expected: &str) {
    assert!(answer["error"].as_str().is_some_and(|error| error.contains(expected)), "{answer}");
}

#[tokio::test]
async fn only_the_granted_origin_is_reached_and_redirects_are_not_followed() {
    let (granted, other) = (server().await, server().await);
    let requests = [
        granted.post(200_000),
        granted.request("GET", "/redirect"),
        other.post(200_000),
        granted.request("TRACE", "/"),
    ];
    let (answers, transcript) = send(Http::Live(granted.grant(None)), &requests).await;
    assert_eq!((&answers[0]["status"], &answers[0]["body"]), (&json!(200), &json!("hello")));
    assert_eq!((&answers[1]["status"], &answers[1]["headers"]["location"]), (&json!(302), &json!("/elsewhere")));
    assert_error(&answers[2], "not granted");
    assert_error(&answers[3], "not granted");
    assert_eq!(transcript.logs[0].message, format!("the origin {} is not granted", other.origin));

    assert_error(&send(Http::Off, &requests[..1]).await.0[0], "not granted");
    assert_eq!(*granted.received.lock(), ["POST / 200000", "GET /redirect 0"]);
    assert!(other.received.lock().is_empty());
}

#[tokio::test]
async fn a_secret_reaches_the_server_but_neither_the_guest_nor_the_transcript() {
    let server = server().await;
    let mut request = server.request("GET", "/echo");
    request["headers"] = json!({"authorization": "the guest's"});
    let (answers, transcript) = send(Http::Live(server.grant(Some("token"))), &[request.clone()]).await;
    let masked = format!("Bearer {}", "*".repeat(TOKEN.len()));
    assert_eq!([&answers[0]["body"], &answers[0]["headers"]["x-echo"]], [&masked, &masked]);
    assert!(answers[0]["headers"]["set-cookie"].is_null());
    assert!(!json!(transcript).to_string().contains(TOKEN));

    assert_error(&send(Http::Live(server.grant(Some("absent"))), &[request]).await.0[0], "no such Secret");
    assert_eq!(*server.received.lock(), [format!("GET /echo 0 Bearer {TOKEN}")]);
}

#[tokio::test]
async fn a_dry_run_only_reads_and_a_recording_replays_it_offline() {
    let server = server().await;
    let requests = [server.request("GET", "/binary"), server.request("DELETE", "/a"), server.request("HEAD", "/a?b")];
    let (answers, transcript) = send(Http::ReadOnly(server.grant(None)), &requests).await;
    assert_eq!(transcript.http.iter().map(Exchange::skipped).collect::<Vec<_>>(), [false, true, false]);

    let recorded: Vec<Exchange> = serde_json::from_value(json!(transcript.http)).unwrap();
    assert_eq!(send(Http::Recorded(recorded.clone()), &requests).await, (answers, transcript));
    let (answers, _) = send(Http::Recorded(recorded), &[requests[0].clone(), requests[0].clone()]).await;
    assert_error(&answers[1], "no recorded answer for GET");
    assert_eq!(*server.received.lock(), ["GET /binary 0", "HEAD /a?b 0"]);
}

#[tokio::test]
async fn requests_are_limited_in_size_and_number() {
    let server = server().await;
    let live = Http::Live(server.grant(None));
    let (answers, _) = send(live.clone(), &[server.post((4 << 20) + 1), server.request("GET", "/huge")]).await;
    assert_error(&answers[0], "larger than 4 MiB");
    assert_error(&answers[1], "larger than 4 MiB");

    let (answers, _) = send(live.clone(), &vec![server.request("GET", "/full"); 9]).await;
    assert_eq!(answers[7]["status"], 200);
    assert_error(&answers[8], "exceed 32 MiB");

    server.received.lock().clear();
    let (answers, _) = send(live, &vec![server.request("GET", "/"); 257]).await;
    assert_error(&answers[256], "256 requests");
    assert_eq!(server.received.lock().len(), 256);
}

#[tokio::test]
async fn a_request_that_hangs_fails_in_time_for_the_guest_to_report_it() {
    let (server, caller) = (server().await, guest("caller").await);
    let mut call = call("caller", json!({"requests": [server.request("GET", "/slow")]}));
    (call.http, call.limits.timeout) = (Http::Live(server.grant(None)), Duration::from_secs(10));
    assert_error(&status(&caller.reconcile(call).await)["answers"][0], "did not answer in time");
}
