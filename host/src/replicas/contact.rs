//! How to reach a replica's admin address, and how it proves to another that it is one of them.

use anyhow::Result;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use p256::ecdsa::{
    Signature, SigningKey, VerifyingKey,
    signature::{Signer, Verifier},
};
use serde::{Deserialize, Serialize};
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};

/// Allows for clocks that differ.
const VALID_FOR_MS: u64 = 300_000;

/// Published in the replica's Lease.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Contact {
    pub address: SocketAddr,
    /// In the state namespace.
    pub pod: Option<String>,
    key: String,
}

/// A key that lasts as long as the process.
pub struct Seal(SigningKey);

impl Seal {
    pub fn new() -> Result<Self> {
        Ok(Self(SigningKey::from_slice(&rand::random::<[u8; 32]>())?))
    }

    /// `server` is the API server's URL. The route to it tells which of the machine's addresses the cluster knows.
    pub fn contact(&self, mut address: SocketAddr, server: &str) -> Contact {
        let routed = || {
            let url = url::Url::parse(server).ok()?;
            let server = format!("{}:{}", url.host_str()?, url.port_or_known_default()?);
            let socket = UdpSocket::bind((address.ip(), 0)).ok()?;
            // Nothing is sent.
            socket.connect(Vec::from_iter(server.to_socket_addrs().ok()?).as_slice()).ok()?;
            Some(socket.local_addr().ok()?.ip().to_canonical())
        };
        if let Some(routed) = address.ip().is_unspecified().then(routed).flatten() {
            address.set_ip(routed);
        }
        let pod = std::env::var_os("KUBERNETES_SERVICE_HOST").and(std::env::var("HOSTNAME").ok());
        Contact { address, pod, key: BASE64.encode(self.0.verifying_key().to_sec1_bytes()) }
    }

    /// Good for one path of one replica, so that whoever has taken over a dead replica's address gains nothing by it.
    pub fn sign(&self, receiver: &str, path: &str, now_ms: u64) -> String {
        let signature: Signature = self.0.sign(signed(receiver, path, now_ms).as_bytes());
        format!("{now_ms} {}", BASE64.encode(signature.to_bytes()))
    }
}

fn signed(receiver: &str, path: &str, at_ms: u64) -> String {
    format!("{receiver} {at_ms} {path}")
}

impl Contact {
    pub fn has_signed(&self, proof: &str, receiver: &str, path: &str, now_ms: u64) -> bool {
        let verify = || {
            let (at_ms, signature) = proof.split_once(' ')?;
            let at_ms = at_ms.parse().ok().filter(|at_ms: &u64| at_ms.abs_diff(now_ms) < VALID_FOR_MS)?;
            let key = VerifyingKey::from_sec1_bytes(&BASE64.decode(&self.key).ok()?).ok()?;
            let signature = Signature::from_slice(&BASE64.decode(signature).ok()?).ok()?;
            key.verify(signed(receiver, path, at_ms).as_bytes(), &signature).ok()
        };
        verify().is_some()
    }
}

#[test]
fn a_proof_holds_for_its_signer_receiver_path_and_time_alone() {
    let [seal, stranger] = [(); 2].map(|()| Seal::new().unwrap());
    let contact = seal.contact("0.0.0.0:8080".parse().unwrap(), "https://127.0.0.1:1");
    assert_eq!(contact.address.to_string(), "127.0.0.1:8080");
    let proof = seal.sign("b", "/status", 5);
    assert!(contact.has_signed(&proof, "b", "/status", 1_000));
    assert!(!contact.has_signed(&proof, "c", "/status", 5));
    assert!(!contact.has_signed(&proof, "b", "/adopt", 5));
    assert!(!contact.has_signed(&proof, "b", "/status", 5 + VALID_FOR_MS));
    assert!(!contact.has_signed(&stranger.sign("b", "/status", 5), "b", "/status", 5));
}
