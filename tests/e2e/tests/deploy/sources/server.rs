//! A small HTTP server on loopback, with TLS if it is given an authority.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// For `localhost`.
    pub fn issue(&self) -> (rcgen::Certificate, KeyPair) {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        (CertificateParams::new(["localhost".into()]).unwrap().signed_by(&key, &self.0).unwrap(), key)
    }

    fn server_config(&self) -> Arc<ServerConfig> {
        let (certificate, key) = self.issue();
        #[expect(deprecated, reason = "loopback needs no post-quantum key exchange")]
        let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        Arc::new(config.with_single_cert(vec![certificate.der().clone()], key.into()).unwrap())
    }
}

pub struct Request {
    pub method: String,
    /// With the query.
    pub path: String,
    /// By name in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

/// It has no Content-Length, and ends with the connection.
pub struct Reply {
    status: u16,
    headers: String,
    body: Box<dyn Read>,
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: String::new(), body: Box::new(io::Cursor::new(body.into())) }
    }

    pub fn endless(status: u16) -> Self {
        Self { status, headers: String::new(), body: Box::new(io::repeat(b' ')) }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }
}

/// Returns `localhost:PORT`. It serves until the test binary ends.
pub fn serve(authority: Option<&Authority>, answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("localhost:{}", listener.local_addr().unwrap().port());
    let (tls, answer) = (authority.map(Authority::server_config), Arc::new(answer));
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let (tls, answer) = (tls.clone(), answer.clone());
            std::thread::spawn(move || {
                let Some(tls) = tls else { return exchange(&mut client, &*answer) };
                let mut stream = StreamOwned::new(ServerConnection::new(tls).unwrap(), client);
                exchange(&mut stream, &*answer)?;
                stream.conn.send_close_notify();
                stream.flush()
            });
        }
    });
    address
}

fn exchange(stream: &mut (impl Read + Write), answer: &dyn Fn(&Request) -> Reply) -> io::Result<()> {
    let mut reply = answer(&read_request(&mut BufReader::new(&mut *stream))?);
    stream.write_all(format!("HTTP/1.1 {} \r\nconnection: close\r\n{}\r\n", reply.status, reply.headers).as_bytes())?;
    io::copy(&mut reply.body, stream).map(drop)
}

fn read_request(stream: &mut impl BufRead) -> io::Result<Request> {
    let mut lines = stream.by_ref().lines();
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
    let [method, path] = [0, 1].map(|word| first.split(' ').nth(word).unwrap_or_default().to_owned());
    let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let headers: BTreeMap<_, _> = lines.map_while(|line| header(line.ok()?)).collect();
    let mut body = String::new();
    stream.take(headers.get("content-length").map_or(0, |length| length.parse().unwrap())).read_to_string(&mut body)?;
    Ok(Request { method, path, headers, body })
}
