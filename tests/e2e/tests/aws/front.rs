//! One test's AWS endpoint. It forwards to moto, adds what moto lacks, logs each call and injects faults.
//!
//! As in AWS, a missing vault is 403 and lists come in pages, here of one or two items.

use crate::moto::{Call, Moto, Reply};
use crate::vault_settings::VaultSettings;
use parking_lot::Mutex;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Instant;
use windlass_e2e::*;

#[derive(Clone)]
pub enum Fault {
    Reply(Reply),
    /// The call is carried out, and its answer never comes.
    Hang,
    /// The answer has these members too.
    Members(Value),
}

pub struct Front {
    pub url: String,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    log: Mutex<Vec<(Call, Instant)>>,
    changes: Mutex<Vec<String>>,
    faults: Mutex<Vec<(&'static str, Fault)>>,
    settings: Mutex<VaultSettings>,
}

impl Front {
    pub fn start() -> Self {
        Moto::shared();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let front = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let state = front.state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                std::thread::spawn(move || state.serve(stream));
            }
        });
        front
    }

    /// Applies to every call of this operation, as [`operation`] names it.
    pub fn inject(&self, operation: &'static str, fault: Fault) {
        self.state.faults.lock().insert(0, (operation, fault));
    }

    /// Replaces the other faults, with no call in between.
    pub fn inject_only(&self, operation: &'static str, fault: Fault) {
        *self.state.faults.lock() = vec![(operation, fault)];
    }

    pub fn heal(&self) {
        self.state.faults.lock().clear();
    }

    /// The operations other than reads since the last time, refused ones included.
    pub fn take_changes(&self) -> Vec<String> {
        std::mem::take(&mut self.state.changes.lock())
    }

    pub fn calls(&self) -> Vec<Call> {
        self.state.log.lock().iter().map(|(call, _)| call.clone()).collect()
    }

    /// When each call of this operation was dealt with.
    pub fn times_of(&self, wanted: &str) -> Vec<Instant> {
        self.state.log.lock().iter().filter(|(call, _)| operation(call) == wanted).map(|(_, time)| *time).collect()
    }

    /// A call that is neither logged nor faulted.
    pub fn backup(&self, method: &str, path: &str, body: &Value) -> Reply {
        self.state.answer(&Call::backup(method, path, body))
    }
}

/// IAM's action, or the method and the kind of path, such as `PUT vault-lock`.
fn operation(call: &Call) -> String {
    let path = call.target.split('?').next().unwrap();
    match path.split('/').skip(1).collect::<Vec<_>>()[..] {
        [""] => call.body.split('&').find_map(|pair| pair.strip_prefix("Action=")).unwrap_or_default().into(),
        ["backup-vaults", ""] => format!("{} vaults", call.method),
        ["backup-vaults", _] => format!("{} vault", call.method),
        ["backup-vaults", _, what] | [what, ..] => format!("{} {what}", call.method),
        [] => call.method.clone(),
    }
}

impl State {
    fn serve(&self, mut stream: TcpStream) -> Option<()> {
        let call = read_call(&stream)?;
        let name = operation(&call);
        let fault = self.faults.lock().iter().find(|(faulted, _)| *faulted == name).map(|(_, fault)| fault.clone());
        let mut reply = if let Some(Fault::Reply(reply)) = &fault { reply.clone() } else { self.answer(&call) };
        if !["GET ", "Get", "List"].iter().any(|read| name.starts_with(read)) {
            self.changes.lock().push(name);
        }
        self.log.lock().push((call, Instant::now()));
        match fault {
            Some(Fault::Hang) => return stream.read(&mut [0]).ok().map(drop),
            Some(Fault::Members(Value::Object(members))) if reply.status == 200 => {
                let mut body = reply.json();
                body.as_object_mut().unwrap().extend(members);
                reply = Reply::ok(&body);
            }
            _ => {}
        }
        let Reply { status, headers, body } = reply;
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let length = body.len();
        let response =
            format!("HTTP/1.1 {status} \r\n{headers}connection: close\r\ncontent-length: {length}\r\n\r\n{body}");
        stream.write_all(response.as_bytes()).ok()
    }

    fn answer(&self, call: &Call) -> Reply {
        let moto = Moto::shared();
        let (path, token) = call.target.split_once("?nextToken=").unwrap_or((&call.target, "page%2F0"));
        let page = || token.strip_prefix("page%2F").unwrap().parse().unwrap();
        let whole_list = || moto.send(&Call { target: path.into(), ..call.clone() }).json();
        match (operation(call).as_str(), &path.split('/').collect::<Vec<_>>()[..]) {
            ("ListRolePolicies", _) => moto.send(&Call { body: format!("{}&MaxItems=2", call.body), ..call.clone() }),
            ("GET vaults", _) => paged(&whole_list(), "BackupVaultList", page(), 2),
            ("GET tags", _) => paged(&whole_list(), "Tags", page(), 1),
            ("PUT vault", _) => moto.send(call),
            (operation, ["", "backup-vaults", name, rest @ ..]) => {
                let vault = moto.backup("GET", &format!("/backup-vaults/{name}"), &Value::Null);
                if vault.status != 200 {
                    return Reply::backup_error(403, "AccessDeniedException", "Insufficient privileges");
                }
                if let [setting @ ("access-policy" | "notification-configuration")] = rest {
                    return self.settings.lock().answer(&call.method, &vault.json(), setting, &call.body);
                }
                if operation == "DELETE vault" {
                    self.settings.lock().forget(name);
                }
                moto.send(call)
            }
            _ => moto.send(call),
        }
    }
}

fn paged(whole: &Value, member: &str, start: usize, size: usize) -> Reply {
    let (items, total): (Value, _) = match &whole[member] {
        Value::Array(items) => (items.iter().skip(start).take(size).cloned().collect(), items.len()),
        Value::Object(items) => (items.clone().into_iter().skip(start).take(size).collect(), items.len()),
        other => panic!("{other} is no list"),
    };
    Reply::ok(&json!({member: items, "NextToken": (start + size < total).then(|| format!("page/{}", start + size))}))
}

pub fn read_call(stream: impl Read) -> Option<Call> {
    let (mut reader, mut head) = (BufReader::new(stream), Vec::new());
    while !head.ends_with(b"\r\n\r\n") {
        reader.read_until(b'\n', &mut head).ok().filter(|read| *read > 0)?;
    }
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(&head).unwrap();
    let header = |header: &httparse::Header| (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into());
    let mut call = Call {
        method: request.method?.into(),
        target: request.path?.into(),
        headers: request.headers.iter().map(header).collect(),
        body: String::new(),
    };
    reader.take(call.header("content-length").parse().unwrap_or(0)).read_to_string(&mut call.body).ok()?;
    Some(call)
}
