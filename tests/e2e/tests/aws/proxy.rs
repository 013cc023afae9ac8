//! Where the host's own requests for credentials go when a proxy is set.

use crate::front::{Fault, read_call};
use crate::moto::Reply;
use crate::*;
use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivatePkcs8KeyDer};
use std::io::Write;
use std::net::TcpListener;
use std::sync::{Arc, mpsc};

/// A reserved name, which only the proxy knows.
const STS: &str = "sts.windlass.test";

/// A proxy behind which moto is STS, over TLS. Returns its URL, STS's certificate and the requests that it gets.
fn proxy_to_sts() -> (String, String, mpsc::Receiver<String>) {
    let rcgen::CertifiedKey { cert, signing_key } = rcgen::generate_simple_self_signed([STS.into()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(signing_key.serialize_der());
    #[expect(deprecated, reason = "loopback needs no post-quantum key exchange")]
    let tls = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = Arc::new(tls.with_single_cert(vec![cert.der().clone()], key.into()).unwrap());
    let (listener, (seen, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let connect = read_call(&mut stream).unwrap();
            seen.send(format!("{} {}", connect.method, connect.target)).unwrap();
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let mut stream = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), stream);
            let body = Moto::shared().send(&read_call(&mut stream).unwrap()).success();
            write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
            stream.flush().unwrap();
        }
    });
    (url, cert.pem(), requests)
}

fn host_without_keys(ns: &Namespace, aws: &Front) -> HostBuilder {
    aws_host(ns, &aws.url, &aws.url, 36_000).env("AWS_ACCESS_KEY_ID", "").env("AWS_SECRET_ACCESS_KEY", "")
}

/// Makes a role, and returns the session token that its last call had.
fn token_in_use(ns: &Namespace, aws: &Front) -> String {
    ns.create(&object(ROLE, &ns.name, json!({}), role_spec()));
    ns.wait_for(ROLE, "it", |role| has_condition(role, "Ready", "True"));
    aws.calls().last().unwrap().header("x-amz-security-token").to_owned()
}

#[test]
fn a_web_identity_reaches_sts_through_the_proxy() {
    let (ns, aws, dir) = (Cluster::shared().namespace("sts"), Front::start(), tempfile::tempdir().unwrap());
    let (proxy, certificate, requests) = proxy_to_sts();
    let file = |name: &str, text: &str| {
        std::fs::write(dir.path().join(name), text).unwrap();
        dir.path().join(name)
    };
    let _host = host_without_keys(&ns, &aws)
        .env("HTTPS_PROXY", proxy)
        .env("NO_PROXY", "127.0.0.1")
        .env("SSL_CERT_FILE", file("roots.pem", &certificate))
        .env("AWS_ENDPOINT_URL_STS", format!("https://{STS}"))
        .env("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/windlass")
        .env("AWS_WEB_IDENTITY_TOKEN_FILE", file("token", "a-projected-token"))
        .start();
    assert_ne!(token_in_use(&ns, &aws), "");
    assert_eq!(requests.try_iter().collect::<Vec<_>>(), [format!("CONNECT {STS}:443")]);
}

#[test]
fn a_container_s_credentials_do_not_go_through_the_proxy() {
    let (ns, [aws, agent, proxy]) = (Cluster::shared().namespace("agent"), [(); 3].map(|()| Front::start()));
    let credentials = json!({
        "AccessKeyId": "id", "SecretAccessKey": "secret", "Token": "the-agent's-token",
        "Expiration": "2999-01-01T00:00:00Z",
    });
    agent.inject("GET credentials", Fault::Reply(Reply::ok(&credentials)));
    let host = host_without_keys(&ns, &aws).env("HTTP_PROXY", &proxy.url).env("NO_PROXY", "");
    let _host = host.env("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("{}/credentials", agent.url)).start();
    assert_eq!(token_in_use(&ns, &aws), credentials["Token"]);
    assert!(proxy.calls().is_empty());
}
