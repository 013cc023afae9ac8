//! What a long command is doing, on standard error: a live line on a terminal, and otherwise a plain line now and then.

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use std::{
    io::IsTerminal,
    ops::Deref,
    sync::{LazyLock, mpsc},
    time::Duration,
};

const TICK: Duration = Duration::from_millis(120);
/// A command that is done sooner prints no plain line.
const PLAIN_INTERVAL: Duration = Duration::from_secs(5);

/// One activity may have another inside it, as a diff has a compile.
static LINES: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Shown until it is dropped.
pub struct Activity {
    bar: ProgressBar,
    _stops_plain_lines: mpsc::Sender<()>,
}

impl Activity {
    pub fn start(message: impl Into<String>) -> Self {
        Self::styled(message.into(), "{spinner} {msg} {elapsed:.dim}")
    }

    /// With a bar, for `set_length` and `inc`.
    pub fn counting(message: impl Into<String>) -> Self {
        Self::styled(message.into(), "{spinner} {msg} {wide_bar} {percent}% {eta:.dim}")
    }

    fn styled(message: String, template: &str) -> Self {
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
        let bar = ProgressBar::no_length().with_style(style).with_message(message);
        let (bar, (stop, stopped)) = (LINES.add(bar.with_finish(ProgressFinish::AndClear)), mpsc::channel());
        if std::io::stderr().is_terminal() {
            bar.enable_steady_tick(TICK);
        } else {
            let bar = bar.clone();
            std::thread::spawn(move || {
                while stopped.recv_timeout(PLAIN_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
                    let percent = bar.length().and_then(|length| (100 * bar.position()).checked_div(length));
                    eprintln!("{}...{}", bar.message(), percent.map(|done| format!(" {done}%")).unwrap_or_default());
                }
            });
        }
        Self { bar, _stops_plain_lines: stop }
    }
}

impl Deref for Activity {
    type Target = ProgressBar;

    fn deref(&self) -> &ProgressBar {
        &self.bar
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
