//! What a call asked, sent and logged. It lives outside the instance, so it survives a trap or a time-out.

use bytes::Bytes;
use parking_lot::Mutex;
use std::{
    collections::VecDeque,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};
use wasmtime_wasi::{
    cli::{IsTerminal, StdoutStream},
    p2::{OutputStream, Pollable, StreamResult},
};
use windlass_core::spec::{
    contract::{Answer, Ask},
    transcript::{Exchange, LogLevel, LogLine, Transcript},
};

const MAX_LOG_LINES: usize = 256;
const MAX_LOG_BYTES: usize = 64 << 10;
const MAX_LINE_BYTES: usize = 4 << 10;
const LAST_WORDS_LINES: usize = 128;

#[derive(Clone, Copy)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Clone, Default)]
pub struct Journal(Arc<Mutex<Entries>>);

#[derive(Default)]
struct Entries {
    transcript: Transcript,
    log_bytes: usize,
    dropped_lines: usize,
    is_unrepeatable: bool,
    unfinished: [Vec<u8>; 2],
    /// Kept apart from the log, so that a flood does not hide a panic message.
    last_words: VecDeque<String>,
}

/// At most `max_bytes` of `text`.
pub fn clip(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

impl Journal {
    pub fn asked(&self, ask: Ask, answer: Answer) {
        self.0.lock().transcript.asks.push((ask, answer));
    }

    pub fn exchanged(&self, exchange: Exchange) {
        self.0.lock().transcript.http.push(exchange);
    }

    pub fn note_unrepeatable(&self) {
        self.0.lock().is_unrepeatable = true;
    }

    pub fn is_repeatable(&self) -> bool {
        !self.0.lock().is_unrepeatable
    }

    pub fn log(&self, level: LogLevel, message: &str) {
        self.0.lock().log(level, message);
    }

    pub fn output(&self, stream: Stream) -> Output {
        Output { journal: self.clone(), stream }
    }

    /// The transcript, and the last lines of standard error.
    pub fn finish(&self) -> (Transcript, Vec<String>) {
        let mut entries = std::mem::take(&mut *self.0.lock());
        entries.end_line(Stream::Stdout);
        entries.end_line(Stream::Stderr);
        if entries.dropped_lines > 0 {
            let message = format!("{} more log lines were dropped", entries.dropped_lines);
            entries.transcript.logs.push(LogLine { level: LogLevel::Warn, message });
        }
        (entries.transcript, entries.last_words.into())
    }
}

impl Entries {
    fn log(&mut self, level: LogLevel, message: &str) {
        let message = clip(message, MAX_LINE_BYTES);
        self.log_bytes = self.log_bytes.saturating_add(message.len());
        if self.transcript.logs.len() < MAX_LOG_LINES && self.log_bytes <= MAX_LOG_BYTES {
            self.transcript.logs.push(LogLine { level, message: message.to_owned() });
        } else {
            self.dropped_lines += 1;
        }
    }

    fn write(&mut self, stream: Stream, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let line = &mut self.unfinished[stream as usize];
            line.extend_from_slice(&piece[..piece.len().min(MAX_LINE_BYTES - line.len())]);
            if piece.ends_with(b"\n") {
                self.end_line(stream);
            }
        }
    }

    fn end_line(&mut self, stream: Stream) {
        let line = std::mem::take(&mut self.unfinished[stream as usize]);
        let line = String::from_utf8_lossy(&line);
        match (line.trim_end(), stream) {
            ("", _) => {}
            (line, Stream::Stdout) => self.log(LogLevel::Info, line),
            (line, Stream::Stderr) => {
                self.log(LogLevel::Warn, line);
                if self.last_words.len() == LAST_WORDS_LINES {
                    self.last_words.pop_front();
                }
                self.last_words.push_back(line.to_owned());
            }
        }
    }
}

/// A guest's standard output or error. It never blocks or fails, since most languages panic when printing does.
#[derive(Clone)]
pub struct Output {
    journal: Journal,
    stream: Stream,
}

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.journal.0.lock().write(self.stream, &bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_LOG_BYTES)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl tokio::io::AsyncWrite for Output {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.journal.0.lock().write(self.stream, bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
