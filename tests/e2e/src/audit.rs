//! The API server's own record of who asked for what.

use serde_json::Value;
use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

/// One request. Fields that do not apply are empty.
#[derive(Debug, Clone, Default)]
pub struct AuditedRequest {
    pub user: String,
    pub impersonated: String,
    pub user_agent: String,
    /// `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// The plural, such as `deployments`.
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    pub uri: String,
    /// 0 if the server stopped before it answered.
    pub code: u16,
    /// True for a watch that is still running.
    pub open: bool,
}

impl AuditedRequest {
    /// Failed writes count, and dry runs do not.
    pub fn is_write(&self) -> bool {
        matches!(self.verb.as_str(), "create" | "update" | "patch" | "delete" | "deletecollection")
            && !self.uri.contains("dryRun=")
    }

    /// Such as `patch myapps/status web`.
    pub fn summary(&self) -> String {
        let slash = if self.subresource.is_empty() { "" } else { "/" };
        format!("{} {}{slash}{} {}", self.verb, self.resource, self.subresource, self.name).trim_end().to_owned()
    }
}

/// A request is logged when it arrives, before it has any effect, and again when it ends. So once every
/// arrival has its ending, the log holds every request whose effect anyone could have seen.
pub(crate) struct AuditLog {
    file: BufReader<File>,
    line: Vec<u8>,
    requests: Vec<AuditedRequest>,
    unfinished: HashMap<String, usize>,
}

impl AuditLog {
    pub fn open(path: &Path) -> Self {
        let file = BufReader::new(File::open(path).expect("the control plane keeps an audit log"));
        Self { file, line: Vec::new(), requests: Vec::new(), unfinished: HashMap::new() }
    }

    /// The user's requests in order of arrival, or the one still being served.
    pub fn requests_by(&mut self, user: &str) -> Result<Vec<AuditedRequest>, String> {
        self.read();
        let requests: Vec<_> = self.requests.iter().filter(|request| request.user == user).cloned().collect();
        match requests.iter().find(|request| request.open && request.verb != "watch") {
            Some(request) => Err(request.summary()),
            None => Ok(requests),
        }
    }

    /// For when the server has been killed.
    pub fn abandon_unfinished(&mut self) {
        self.read();
        self.line.clear();
        for (_, index) in self.unfinished.drain() {
            self.requests[index].open = false;
        }
    }

    fn read(&mut self) {
        while self.file.read_until(b'\n', &mut self.line).unwrap() > 0 && self.line.ends_with(b"\n") {
            let event: Value = serde_json::from_slice(&std::mem::take(&mut self.line)).expect("an audit event");
            let text = |pointer| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
            let request = AuditedRequest {
                user: text("/user/username"),
                impersonated: text("/impersonatedUser/username"),
                user_agent: text("/userAgent"),
                verb: text("/verb"),
                resource: text("/objectRef/resource"),
                subresource: text("/objectRef/subresource"),
                namespace: text("/objectRef/namespace"),
                name: text("/objectRef/name"),
                uri: text("/requestURI"),
                code: event["responseStatus"]["code"].as_u64().unwrap_or_default() as u16,
                open: matches!(text("/stage").as_str(), "RequestReceived" | "ResponseStarted"),
            };
            let index = self.unfinished.remove(&text("/auditID")).unwrap_or_else(|| {
                self.requests.push(AuditedRequest::default());
                self.requests.len() - 1
            });
            if request.open {
                self.unfinished.insert(text("/auditID"), index);
            }
            self.requests[index] = request;
        }
    }
}
