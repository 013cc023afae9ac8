//! One client connection of the proxy. Any error closes it.

use super::{Effect, Fault, OpenWatch, ProxiedRequest, RuleState, Shared, WatchFate};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use ureq::http::{Request, Response, StatusCode};

const TICK: Duration = Duration::from_millis(25);

pub(super) fn serve(shared: &Shared, mut client: TcpStream) -> io::Result<()> {
    client.set_nodelay(true)?;
    let mut reader = BufReader::new(client.try_clone()?);
    while !shared.stopped.load(SeqCst) {
        let request = ProxiedRequest::read(&mut reader)?;
        shared.requests.lock().push(request.clone());
        let caught = catch(shared, &request);
        match &caught {
            Some((Fault::Status(code), _)) => {
                refuse(&mut client, *code, &status(*code), None)?;
                continue;
            }
            Some((Fault::Refuse { code, reason, message, retry_after }, _)) => {
                refuse(&mut client, *code, &failure(*code, reason, message), *retry_after)?;
                continue;
            }
            Some((Fault::Disconnect, _)) => break,
            Some((Fault::HoldRequest, rule)) => wait_for_end(rule),
            _ => {}
        }
        let (head, body) = forward(shared, &request).map_err(io::Error::other)?.into_parts();
        match &caught {
            Some((Fault::SwallowResponse, _)) => break,
            Some((Fault::HoldResponse, rule)) => wait_for_end(rule),
            _ => {}
        }
        if request.is_watch() && head.status.is_success() {
            return stream(shared, &request.resource, body, client);
        }
        let media = head.headers.get("content-type").and_then(|media| media.to_str().ok()).unwrap_or("text/plain");
        let body = body.into_with_config().read_to_vec().map_err(io::Error::other)?;
        respond(&mut client, head.status.as_u16(), &format!("content-type: {media}\r\n"), &body)?;
    }
    Ok(())
}

fn catch(shared: &Shared, request: &ProxiedRequest) -> Option<(Fault, Arc<RuleState>)> {
    shared.active_rules().into_iter().find_map(|rule| {
        let Effect::Request { fault, times, matches } = &rule.effect else { return None };
        let take_one = |hits| (hits < *times).then_some(hits + 1);
        (matches(request) && rule.hits.fetch_update(SeqCst, SeqCst, take_one).is_ok()).then(|| (*fault, rule.clone()))
    })
}

fn wait_for_end(rule: &RuleState) {
    rule.ended.wait_while(&mut rule.active.lock(), |active| *active);
}

fn forward(shared: &Shared, request: &ProxiedRequest) -> Result<Response<ureq::Body>, ureq::Error> {
    let upstream = &shared.upstream;
    let mut builder = Request::builder().method(&*request.method).uri(format!("{}{}", upstream.url, request.uri));
    for (name, value) in &request.headers {
        if !matches!(name.as_str(), "host" | "content-length" | "connection" | "accept-encoding") {
            builder = builder.header(name, value);
        }
    }
    if request.body.is_empty() {
        upstream.agent.run(builder.body(())?)
    } else {
        upstream.agent.run(builder.body(&request.body[..])?)
    }
}

fn status(code: u16) -> Value {
    let reason = match code {
        410 => "Expired".to_owned(),
        422 => "Invalid".to_owned(),
        500 => "InternalError".to_owned(),
        _ => StatusCode::from_u16(code).ok().and_then(|code| code.canonical_reason()).unwrap_or("").replace(' ', ""),
    };
    failure(code, &reason, "injected by the test proxy")
}

fn failure(code: u16, reason: &str, message: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message})
}

fn refuse(client: &mut TcpStream, code: u16, status: &Value, retry_after: Option<u64>) -> io::Result<()> {
    let wait = retry_after.map_or_else(String::new, |seconds| format!("retry-after: {seconds}\r\n"));
    respond(client, code, &format!("content-type: application/json\r\n{wait}"), status.to_string().as_bytes())
}

fn respond(client: &mut TcpStream, code: u16, headers: &str, body: &[u8]) -> io::Result<()> {
    let head = format!("HTTP/1.1 {code} Proxied\r\n{headers}content-length: {}\r\n\r\n", body.len());
    client.write_all(&[head.as_bytes(), body].concat())
}

/// An empty chunk ends the response.
fn send_chunk(client: &mut TcpStream, chunk: &str) -> io::Result<()> {
    client.write_all(format!("{:x}\r\n{chunk}\r\n", chunk.len()).as_bytes())
}

fn has_hung_up(client: &TcpStream) -> io::Result<bool> {
    client.set_nonblocking(true)?;
    let waiting = client.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
    client.set_nonblocking(false)?;
    Ok(!waiting)
}

fn stream(shared: &Shared, resource: &str, body: ureq::Body, mut client: TcpStream) -> io::Result<()> {
    let watch = Arc::new(OpenWatch { resource: resource.to_owned(), fate: Mutex::new(WatchFate::Flow) });
    shared.watches.lock().push(Arc::downgrade(&watch));
    client.write_all(
        b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ntransfer-encoding: chunked\r\nconnection: close\r\n\r\n",
    )?;
    let (sender, events) = mpsc::channel();
    std::thread::spawn(move || {
        BufReader::new(body.into_reader()).lines().map_while(Result::ok).try_for_each(|line| sender.send(line + "\n"))
    });

    let mut held: VecDeque<(Instant, String)> = VecDeque::new();
    while !shared.stopped.load(SeqCst) && !has_hung_up(&client)? {
        let received = events.recv_timeout(TICK);
        let upstream_ended = received == Err(RecvTimeoutError::Disconnected);
        let mut delay = Duration::ZERO;
        for rule in shared.active_rules() {
            if let Effect::DelayEvents { resource, by } = &rule.effect
                && *resource == watch.resource
            {
                delay = delay.max(*by);
                let is_change = received.as_ref().is_ok_and(|event| !event.starts_with(r#"{"type":"BOOKMARK""#));
                rule.hits.fetch_add(is_change.into(), SeqCst);
            }
        }
        held.extend(received.map(|event| (Instant::now(), event)));

        // Read after the rules: a test may seal a watch's fate and then at once release its events.
        let fate = *watch.fate.lock();
        match fate {
            WatchFate::Cut => break,
            WatchFate::Silence => held.clear(),
            WatchFate::Expire => {
                send_chunk(&mut client, &format!("{}\n", json!({"type": "ERROR", "object": status(410)})))?;
                return send_chunk(&mut client, "");
            }
            WatchFate::Flow => {
                while let Some((_, event)) = held.pop_front_if(|(arrived, _)| arrived.elapsed() >= delay) {
                    send_chunk(&mut client, &event)?;
                }
                if upstream_ended && held.is_empty() {
                    return send_chunk(&mut client, "");
                }
            }
        }
        if upstream_ended {
            std::thread::sleep(TICK);
        }
    }
    Ok(())
}
