//! A loopback proxy that passes bytes, TLS and all, to the API server, whatever name its client asks for.

use parking_lot::Mutex;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[derive(Clone, Copy)]
pub enum Protocol {
    /// RFC 1928, with the password of RFC 1929.
    Socks5,
    Connect,
}

#[derive(Default)]
pub struct Tunnel {
    /// What each client said before its bytes were passed on.
    pub greetings: Mutex<Vec<String>>,
    /// Connections up to this number lose every byte, and stay open.
    dead: AtomicUsize,
}

impl Tunnel {
    /// Returns its address too.
    pub fn start(protocol: Protocol) -> (Arc<Self>, String) {
        let (tunnel, listener) = (Arc::<Self>::default(), TcpListener::bind("127.0.0.1:0").unwrap());
        let started = (tunnel.clone(), listener.local_addr().unwrap().to_string());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let tunnel = tunnel.clone();
                std::thread::spawn(move || tunnel.serve(protocol, client));
            }
        });
        started
    }

    pub fn connections(&self) -> usize {
        self.greetings.lock().len()
    }

    pub fn lose_open_connections(&self) {
        self.dead.store(self.connections(), SeqCst);
    }

    fn serve(&self, protocol: Protocol, mut client: TcpStream) -> io::Result<()> {
        let greeting = match protocol {
            Protocol::Socks5 => greet_socks5(&mut client)?,
            Protocol::Connect => greet_connect(&mut client)?,
        };
        let number = {
            let mut greetings = self.greetings.lock();
            greetings.push(greeting);
            greetings.len()
        };
        let server = TcpStream::connect(crate::cluster().url().trim_start_matches("https://"))?;
        let pump = |mut from: &TcpStream, mut to: &TcpStream| {
            let mut buffer = [0; 16 << 10];
            to.set_nodelay(true)?;
            while let Ok(count @ 1..) = from.read(&mut buffer) {
                if number > self.dead.load(SeqCst) {
                    to.write_all(&buffer[..count])?;
                }
            }
            if number > self.dead.load(SeqCst) { to.shutdown(Shutdown::Both) } else { Ok(()) }
        };
        std::thread::scope(|scope| {
            scope.spawn(|| pump(&server, &client));
            pump(&client, &server)
        })
    }
}

fn take(client: &mut TcpStream, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    client.read_exact(&mut bytes).map(|()| bytes)
}

fn take_counted(client: &mut TcpStream) -> io::Result<String> {
    let count = take(client, 1)?[0];
    Ok(String::from_utf8(take(client, count.into())?).unwrap())
}

fn greet_socks5(client: &mut TcpStream) -> io::Result<String> {
    assert_eq!(take(client, 1)?, [5]);
    let login = if take_counted(client)?.contains('\u{2}') {
        client.write_all(&[5, 2])?;
        take(client, 1)?;
        let login = format!("{}:{}@", take_counted(client)?, take_counted(client)?);
        client.write_all(&[1, 0]).map(|()| login)?
    } else {
        client.write_all(&[5, 0]).map(|()| String::new())?
    };
    assert_eq!(take(client, 4)?, [5, 1, 0, 3], "a CONNECT to a name");
    let (name, port) = (take_counted(client)?, take(client, 2)?);
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    Ok(format!("{login}{name}:{}", u16::from_be_bytes([port[0], port[1]])))
}

fn greet_connect(client: &mut TcpStream) -> io::Result<String> {
    let mut head = vec![];
    while !head.ends_with(b"\r\n\r\n") {
        head.extend(take(client, 1)?);
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    Ok(String::from_utf8(head).unwrap())
}
