//! A loopback HTTP server that answers with the body it was sent.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

/// Returns its origin. `/missing` is a 404, and `/hang-up` gets no answer. The header `x-reply`
/// repeats the method, the path and `x-probe`.
pub fn start() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || answer(&stream));
        }
    });
    origin
}

fn answer(mut stream: &TcpStream) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let mut body = vec![0; header("content-length: ").parse().unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let request = head.first().and_then(|line| line.strip_suffix(" HTTP/1.1")).unwrap_or_default();
    if request.ends_with("/hang-up") {
        return Ok(());
    }
    let status = if request.ends_with("/missing") { "404 Not Found" } else { "200 OK" };
    let (probe, length) = (header("x-probe: "), body.len());
    let headers = format!("X-Reply: {request} {probe}\r\ncontent-length: {length}\r\nconnection: close");
    stream.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n").as_bytes())?;
    stream.write_all(&body)
}
