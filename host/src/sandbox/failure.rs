//! Why a call failed, in the words of a condition.

use super::journal::clip;
use std::time::Duration;
use wasmtime::{Trap, component::ResourceTableError};
use wasmtime_wasi::I32Exit;
use windlass_core::{
    k8s::quantity,
    spec::{
        contract::Problem,
        limits::{self, MAX_RESPONSE_BYTES},
    },
};

const MAX_MESSAGE_BYTES: usize = 1024;

pub fn timed_out(timeout: Duration) -> Problem {
    Problem::new(
        "GuestTimeout",
        format!("the guest ran past its time limit of {}", humantime::format_duration(timeout)),
    )
}

pub fn out_of_memory(limit: u64) -> Problem {
    Problem::new(
        "GuestOutOfMemory",
        format!("the guest needs more than its memory limit of {}", quantity::of_bytes(limit)),
    )
}

pub fn trapped(message: &str) -> Problem {
    Problem::new("GuestTrapped", clip(message, MAX_MESSAGE_BYTES))
}

/// `last_words` are the last lines of the guest's standard error.
pub fn explain(error: &wasmtime::Error, last_words: &[String]) -> Problem {
    if let Some(problem) = error.downcast_ref::<Problem>() {
        return problem.clone();
    }
    if let Some(ResourceTableError::Full) = error.downcast_ref() {
        return limits::exceeded("the guest holds too many WASI handles");
    }
    let cause = format!("{error:#}");
    // Wasmtime keeps this error's type private.
    if cause.contains("fuel allocated for hostcalls") {
        let limit = MAX_RESPONSE_BYTES >> 20;
        return limits::exceeded(format!("the guest's response, or one of its calls, is larger than {limit} MiB"));
    }
    let aborted = error.is::<I32Exit>() || error.downcast_ref() == Some(&Trap::UnreachableCodeReached);
    match panic_message(last_words) {
        message if aborted && !message.is_empty() => Problem::new("GuestPanicked", clip(&message, MAX_MESSAGE_BYTES)),
        _ => trapped(&cause),
    }
}

/// Drops earlier output, stack frames and advice, so that the message survives the size limit.
fn panic_message(lines: &[String]) -> String {
    let opens = |line: &String| {
        line.contains("panicked at ")
            || ["panic: ", "fatal error: ", "Traceback "].iter().any(|start| line.starts_with(start))
    };
    let start = lines.iter().position(opens).unwrap_or(lines.len().saturating_sub(8));
    let is_traceback = lines.get(start).is_some_and(|line| line.starts_with("Traceback "));
    let lines = lines[start..]
        .iter()
        .take_while(|line| !line.starts_with("goroutine ") && !line.starts_with("note: run with `RUST_BACKTRACE"))
        .filter(|line| !(is_traceback && (line.starts_with("Traceback ") || line.starts_with("  "))))
        .map(|line| line.find("panicked at ").map_or(line.trim(), |at| &line[at..]));
    lines.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_language_s_panic_is_cut_to_its_message() {
        let cases = [
            (
                "noise\nthread '<unnamed>' (1) panicked at src/lib.rs:3:5:\nboom\nnote: run with `RUST_BACKTRACE=1` to",
                "panicked at src/lib.rs:3:5: boom",
            ),
            ("noise\npanic: boom\ngoroutine 1 [running]:\nmain.f()", "panic: boom"),
            ("Traceback (most recent call last):\n  File \"a.py\", line 1\n    f()\nKeyError: 'x'", "KeyError: 'x'"),
            ("fatal error: deadlock!\ngoroutine 1 [chan receive]:\nmain.f()", "fatal error: deadlock!"),
            ("Error: boom", "Error: boom"),
            ("", ""),
        ];
        for (stderr, message) in cases {
            assert_eq!(panic_message(&stderr.lines().map(String::from).collect::<Vec<_>>()), message);
        }
    }
}
