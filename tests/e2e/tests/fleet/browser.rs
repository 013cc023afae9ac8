//! Chromium, driven by its DevTools protocol over a pipe. It ends when the pipe closes.

use base64::{Engine, engine::general_purpose::STANDARD};
use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use tempfile::TempDir;
use windlass_e2e::*;

pub struct Browser {
    pipe: RefCell<Pipe>,
    session: Value,
    profile: TempDir,
}

struct Pipe {
    child: Child,
    replies: BufReader<ChildStdout>,
    last_id: u64,
    events: Vec<Value>,
}

impl Drop for Pipe {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.child.wait();
    }
}

/// The one that `make deploy-tools` unpacked, or else the one on `PATH`.
fn chromium(profile: &Path) -> Command {
    let unpacked = debian_dir().join("chromium");
    let (mut command, mut program) = (Command::new("/bin/sh"), PathBuf::from("chromium"));
    if unpacked.is_dir() {
        command.env("LD_LIBRARY_PATH", unpacked.join("libraries")).env("FONTCONFIG_FILE", unpacked.join("fonts.conf"));
        program = unpacked.join("usr/lib/chromium/chromium");
    }
    command.args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#]).arg(program).env("HOME", profile);
    command.args(["--headless", "--remote-debugging-pipe", "--disable-gpu", "--no-first-run", "--disable-sync"]);
    command.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--no-proxy-server",
        "--hide-scrollbars",
    ]);
    command.args(["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--window-size=1280,900"]);
    command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    command.arg(format!("--user-data-dir={}", profile.display()));
    command
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let profile = TempDir::with_prefix("windlass-chromium-").unwrap();
        let mut child = chromium(profile.path()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let pipe = Pipe { replies: BufReader::new(child.stdout.take().unwrap()), child, last_id: 0, events: vec![] };
        let mut browser = Self { pipe: pipe.into(), session: Value::Null, profile };
        browser
            .call("Browser.setDownloadBehavior", json!({"behavior": "allow", "downloadPath": browser.profile.path()}));
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        browser.session =
            browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take();
        for domain in ["Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Page.navigate", json!({"url": url}));
        browser
    }

    #[track_caller]
    pub fn call(&self, method: &str, params: Value) -> Value {
        let pipe = &mut *self.pipe.borrow_mut();
        pipe.last_id += 1;
        let mut message = json!({"id": pipe.last_id, "method": method, "params": params});
        if !self.session.is_null() {
            message["sessionId"] = self.session.clone();
        }
        write!(pipe.child.stdin.as_ref().unwrap(), "{message}\0").unwrap();
        loop {
            let mut bytes = vec![];
            pipe.replies.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium is not running: run `make deploy-tools`");
            match serde_json::from_slice::<Value>(&bytes).unwrap() {
                mut reply if reply["id"] == pipe.last_id => return reply["result"].take(),
                event => pipe.events.push(event),
            }
        }
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        let params =
            json!({"expression": expression, "returnByValue": true, "awaitPromise": true, "userGesture": true});
        self.call("Runtime.evaluate", params)["result"]["value"].take()
    }

    /// What is folded away too.
    pub fn text(&self) -> String {
        self.evaluate("document.body.innerText + document.body.textContent").as_str().unwrap_or_default().into()
    }

    #[track_caller]
    pub fn wait_for_text(&self, parts: &[&str]) {
        eventually(&format!("the page to show {parts:?}"), || {
            let text = self.text();
            if parts.iter().all(|part| text.contains(part)) { Ok(()) } else { Err(text) }
        });
    }

    /// `Tab`, `Enter`, or a character.
    pub fn press(&self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            _ => (0, key),
        };
        for event in ["keyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": event, "key": key, "text": text, "windowsVirtualKeyCode": code}),
            );
        }
    }

    /// Tabs to what begins with this text, and presses Enter.
    #[track_caller]
    pub fn activate(&self, text: &str) {
        let is_reached = || {
            self.press("Tab");
            self.evaluate("document.activeElement.innerText").as_str().is_some_and(|focused| focused.starts_with(text))
        };
        assert!((0..300).any(|_| is_reached()), "the keyboard does not reach {text:?}");
        self.press("Enter");
    }

    /// Kept, for people to look at, only if `SCREENSHOTS` names a folder.
    pub fn screenshot(&self, name: &str) {
        let Some(folder) = std::env::var_os("SCREENSHOTS") else { return };
        let size = self.call("Page.getLayoutMetrics", json!({}))["cssContentSize"].take();
        let clip = json!({"x": 0, "y": 0, "width": size["width"], "height": size["height"], "scale": 1});
        let image = self.call("Page.captureScreenshot", json!({"clip": clip, "captureBeyondViewport": true}));
        let bytes = STANDARD.decode(image["data"].as_str().unwrap()).unwrap();
        std::fs::write(Path::new(&folder).join(format!("{name}.png")), bytes).unwrap();
    }

    #[track_caller]
    pub fn download(&self, name: &str) -> PathBuf {
        eventually("the download", || Some(self.profile.path().join(name)).filter(|path| path.is_file()))
    }

    /// No script failed, no policy was broken, and nothing was asked of another origin.
    #[track_caller]
    pub fn assert_clean(&self) {
        let origin = format!("{}/", self.evaluate("location.origin").as_str().unwrap());
        for event in &self.pipe.borrow().events {
            let (method, params) = (&event["method"], &event["params"]);
            assert!(method != "Runtime.exceptionThrown" && params["entry"]["source"] != "security", "{event}");
            assert!(params["request"]["url"].as_str().is_none_or(|url| url.contains(&origin)), "{event}");
        }
    }
}
