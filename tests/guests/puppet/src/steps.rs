//! The script's `do` list. Each step is `{STEP: argument}`.
//!
//! | Step | Does | Result |
//! |---|---|---|
//! | `loop: true` | Spins for ever | |
//! | `sleep: MS` | Sleeps | |
//! | `panic: MESSAGE` | Panics | |
//! | `trap: true` | Aborts with no message | |
//! | `recurse: true` | Overflows the stack | |
//! | `exit: CODE` | Exits | |
//! | `allocate: MIB` | Fills that much memory | |
//! | `log: {message, level?, times?}` | Logs; `level` may also be `stdout` or `stderr` | |
//! | `file: PATH` | Reads a file or lists a folder | `{ok}` or `{error}` |
//! | `env: true` | Lists the environment and the arguments | a list |
//! | `connect: PORT` | Opens a TCP connection to 127.0.0.1 | `{ok}` or `{error}` |
//! | `clock: true` | Reads the wall clock | Unix milliseconds |
//! | `random: true` | Draws from the random source | 16 hex digits |
//! | `calls: true` | Counts such steps in this instance's memory | a number |

use crate::bindings::windlass::plugin::log::{Level, emit};
use crate::{list, text};
use serde_json::{Value, json};
use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;
use std::net::{Ipv4Addr, TcpStream};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, UNIX_EPOCH};

pub fn run(steps: &Value) -> Value {
    let steps = list(steps).filter_map(Value::as_object).flatten();
    steps.map(|(name, argument)| (name.clone(), step(name, argument))).collect()
}

fn step(name: &str, argument: &Value) -> Value {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let number = argument.as_u64().unwrap_or(0);
    match name {
        "loop" => loop {
            black_box(());
        },
        "sleep" => {
            std::thread::sleep(Duration::from_millis(number));
            Value::Null
        }
        "panic" => panic!("{}", text(argument)),
        "trap" => std::process::abort(),
        "recurse" => recurse(0).into(),
        "exit" => std::process::exit(number as i32),
        "allocate" => black_box((0..number).map(|_| vec![1_u8; 1 << 20]).collect::<Vec<_>>()).len().into(),
        "log" => {
            log(argument);
            Value::Null
        }
        "file" => {
            let path = text(argument);
            attempt(std::fs::read_to_string(&path).or_else(|_| Ok(std::fs::read_dir(&path)?.count().to_string())))
        }
        "env" => std::env::vars().map(|(key, value)| format!("{key}={value}")).chain(std::env::args()).collect(),
        "connect" => attempt(TcpStream::connect((Ipv4Addr::LOCALHOST, number as u16)).map(|_| "connected".into())),
        "clock" => (UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64).into(),
        "random" => format!("{:016x}", RandomState::new().hash_one(0)).into(),
        "calls" => (CALLS.fetch_add(1, Ordering::Relaxed) + 1).into(),
        other => panic!("unknown step {other}"),
    }
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) { black_box(recurse(depth + 1)) + 1 } else { depth }
}

fn log(argument: &Value) {
    let message = text(&argument["message"]);
    for _ in 0..argument["times"].as_u64().unwrap_or(1) {
        match argument["level"].as_str() {
            Some("stdout") => println!("{message}"),
            Some("stderr") => eprintln!("{message}"),
            Some("debug") => emit(Level::Debug, &message),
            Some("warn") => emit(Level::Warn, &message),
            Some("error") => emit(Level::Error, &message),
            _ => emit(Level::Info, &message),
        }
    }
}

fn attempt(result: std::io::Result<String>) -> Value {
    result.map_or_else(|error| json!({"error": error.to_string()}), |ok| json!({"ok": ok}))
}
