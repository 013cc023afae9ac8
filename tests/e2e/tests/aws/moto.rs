//! moto, installed into the user's cache folder on first use.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use windlass_e2e::*;

#[derive(Clone, Debug, Default)]
pub struct Call {
    pub method: String,
    /// The path and the query.
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Call {
    /// moto finds the service in the signature's scope, and by default checks nothing else.
    pub fn to(service: &str, method: &str, target: &str, media: &str, body: String) -> Self {
        let scope = format!("dummy/20260101/us-west-2/{service}/aws4_request");
        let signature = format!("AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0");
        let headers = vec![("authorization".into(), signature), ("content-type".into(), media.into())];
        Self { method: method.into(), target: target.into(), headers, body }
    }

    pub fn backup(method: &str, path: &str, body: &Value) -> Self {
        Self::to(
            "backup",
            method,
            path,
            "application/json",
            if body.is_null() { String::new() } else { body.to_string() },
        )
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }
}

impl Reply {
    pub fn ok(body: &Value) -> Self {
        Self { status: 200, headers: Vec::new(), body: body.to_string() }
    }

    pub fn backup_error(status: u16, code: &str, message: &str) -> Self {
        let error_type = format!("{code}:http://internal.amazon.com/coral/com.amazonaws.services.cryo/");
        let body = json!({"Code": "ERROR_2106", "Message": message, "Type": null, "Context": null}).to_string();
        Self { status, headers: vec![("x-amzn-errortype".into(), error_type)], body }
    }

    pub fn iam_error(status: u16, code: &str, message: &str) -> Self {
        let error = format!("<Error><Type>Sender</Type><Code>{code}</Code><Message>{message}</Message></Error>");
        let body =
            format!(r#"<ErrorResponse xmlns="https://iam.amazonaws.com/doc/2010-05-08/">{error}</ErrorResponse>"#);
        Self { status, headers: Vec::new(), body }
    }

    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status < 300, "{self:?}");
        self.body
    }

    #[track_caller]
    pub fn json(self) -> Value {
        Some(self.success()).filter(|body| !body.is_empty()).map_or(Value::Null, |body| body.parse().unwrap())
    }
}

pub struct Moto {
    pub url: String,
    _process: Process,
}

impl Moto {
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Moto> = LazyLock::new(Moto::start);
        &SHARED
    }

    pub fn start() -> Self {
        let mut command = Command::new(install());
        command.args(["-m", "moto.server", "-H", "127.0.0.1", "-p", "0"]).env_clear();
        command.envs([
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_ACCESS_KEY_ID", "dummy"),
            ("AWS_SECRET_ACCESS_KEY", "dummy"),
        ]);
        command.envs([("AWS_CONFIG_FILE", "/dev/null"), ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null")]);
        let process = Process::spawn(&mut command);
        let url = process.wait_for_line("Running on http://").rsplit(' ').next().unwrap().to_owned();
        let moto = Self { url, _process: process };
        // Each service is imported on its first request, which is slow.
        moto.iam("ListRoles", &[]).success();
        moto.backup("GET", "/backup-vaults/", &Value::Null).success();
        moto
    }

    pub fn send(&self, call: &Call) -> Reply {
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let request = ureq::http::Request::builder().method(&*call.method).uri(format!("{}{}", self.url, call.target));
        let headers = call.headers.iter().filter(|(name, _)| name == "authorization" || name == "content-type");
        let request = headers.fold(request, |request, (name, value)| request.header(name, value));
        let mut response = config.build().new_agent().run(request.body(&call.body).unwrap()).unwrap();
        let error_type = response.headers().get("x-amzn-errortype").map(|value| value.to_str().unwrap().to_owned());
        Reply {
            status: response.status().as_u16(),
            headers: error_type.map(|value| ("x-amzn-errortype".into(), value)).into_iter().collect(),
            body: response.body_mut().read_to_string().unwrap(),
        }
    }

    pub fn backup(&self, method: &str, path: &str, body: &Value) -> Reply {
        self.send(&Call::backup(method, path, body))
    }

    pub fn iam(&self, action: &str, parameters: &[(&str, &str)]) -> Reply {
        let form = parameters.iter().fold(format!("Action={action}&Version=2010-05-08"), |form, (name, value)| {
            format!("{form}&{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))
        });
        self.send(&Call::to("iam", "POST", "/", "application/x-www-form-urlencoded", form))
    }

    pub fn check_signatures(&self, check: bool) {
        let unchecked_calls = if check { "0" } else { "inf" }.to_owned();
        let call = Call::to("", "POST", "/moto-api/reset-auth", "text/plain", unchecked_calls);
        self.send(&Call { headers: call.headers[1..].to_vec(), ..call }).success();
    }
}

/// The text of the first element of this name.
#[track_caller]
pub fn element<'a>(xml: &'a str, name: &str) -> &'a str {
    let after = xml.split_once(&format!("<{name}>")).unwrap_or_else(|| panic!("no {name} in {xml}")).1;
    after.split_once('<').unwrap().0
}

/// The Python of a virtual environment that has the pinned packages.
fn install() -> PathBuf {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let user_cache = || variable("XDG_CACHE_HOME").unwrap_or_else(|| std::env::home_dir().unwrap().join(".cache"));
    let cache = variable("WINDLASS_CACHE_DIR").unwrap_or_else(|| user_cache().join("windlass"));
    fs::create_dir_all(&cache).unwrap();
    let lock = fs::File::create(cache.join("moto.lock")).unwrap();
    lock.lock().unwrap();

    let (venv, requirements) = (cache.join("moto"), repository().join("tests/e2e/tests/aws/requirements.txt"));
    let (python, installed) = (venv.join("bin/python"), venv.join("requirements.txt"));
    if !python.exists() || fs::read(&installed).ok() != Some(fs::read(&requirements).unwrap()) {
        Command::new("python3").args(["-m", "venv", "--clear"]).arg(&venv).run().success();
        Command::new(&python).args(["-m", "pip", "install", "--no-compile", "-r"]).arg(&requirements).run().success();
        fs::copy(requirements, installed).unwrap();
    }
    python
}
