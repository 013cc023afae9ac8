//! The conformance guest; `guest-sdk/conformance/README.md` describes it.

mod gadget;

use schemars::JsonSchema;
use serde::Deserialize;
use std::hash::{BuildHasher, RandomState};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};
use windlass_sdk::k8s_openapi::api::core::v1::ConfigMap;
use windlass_sdk::k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use windlass_sdk::serde_json::from_value;
use windlass_sdk::{http, log, packed, prelude::*};

#[derive(Deserialize, JsonSchema)]
struct Config {
    group: Option<String>,
    origin: Option<String>,
    #[serde(default)]
    writes: bool,
    #[serde(default)]
    additions: bool,
    #[serde(default)]
    webhooks: bool,
}

#[derive(Deserialize)]
struct Probe {
    metadata: ObjectMeta,
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    case: String,
    text: String,
    number: i64,
    args: Value,
}

impl Probe {
    fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    fn arg(&self, key: &str) -> Option<&str> {
        self.spec.args[key].as_str()
    }

    fn the_child(&self, data: &Value) -> Response {
        Response::new().child(self.config_map(data))
    }

    fn config_map(&self, data: &Value) -> Value {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": self.name()}, "data": data})
    }
}

fn names(objects: &[ConfigMap]) -> Vec<&str> {
    objects.iter().map(Resource::name).collect()
}

fn reconcile(probe: &Probe, context: &Context<Config>) -> Result<Response> {
    let Spec { case, text, number, args } = &probe.spec;
    let leave = Response::leave_children();
    let (response, result) = match case.as_str() {
        "echo" => {
            let (characters, group) = (text.chars().count(), &context.config().group);
            let result =
                json!({"text": text, "characters": characters, "next": number + 1, "args": args, "group": group});
            (probe.the_child(&json!({"text": text, "number": number.to_string()})), result)
        }
        "children" => {
            let observed = context.children::<ConfigMap>()?;
            let listed = args["children"].as_array().into_iter().flatten().map(child_from);
            let kept = observed.iter().filter(|_| args["keep"] == true).map(Child::keep);
            let rejected = context.rejected_writes()?.into_iter().map(|write| write.name + ":" + &write.reason);
            let result = json!({"observed": names(&observed), "rejected": rejected.collect::<Vec<_>>()});
            (Response::new().children(listed.chain(kept)), result)
        }
        "read" => {
            let labels = LabelSelector { match_labels: from_value(args["labels"].clone())?, match_expressions: None };
            let query = Query::of_kind("v1", probe.arg("kind").unwrap_or("ConfigMap")).labels(labels);
            let found = context.read(query.fields(probe.arg("fields").unwrap_or_default()))?;
            (leave, json!({"names": names(&found)}))
        }
        "get" => {
            let found = context.get::<ConfigMap>(probe.namespace(), text)?;
            (leave, json!({"data": found.and_then(|found| found.data).unwrap_or_default()}))
        }
        "write" => return write(probe, context),
        "outcome" => return outcome(probe, context),
        "log" => {
            println!("printed {text}");
            log::warn!("warned {text}");
            return Ok(leave);
        }
        "entropy" => {
            let result = json!({
                "now": context.now().as_millisecond().to_string(),
                "clock": SystemTime::UNIX_EPOCH.elapsed()?.as_millis().to_string(),
                "secure": u128::from_le_bytes(context.random_bytes()).to_string(),
                "casual": RandomState::new().hash_one(0).to_string(),
            });
            (probe.the_child(&result), result)
        }
        "fetch" => (leave, fetch(probe, context)?),
        "bulk" => {
            let query = Query::<ConfigMap>::all().labels(from_value(json!({"matchLabels": {"bulk": "yes"}}))?);
            let found = context.read(query)?;
            let result = json!({"count": found.len()});
            let copies = found.into_iter().map(|original| {
                let update = if original.name() == text { Update::Apply } else { Update::Merge };
                let name = Some(format!("{}-{}", probe.name(), original.name()));
                Child::new(ConfigMap { metadata: ObjectMeta { name, ..Default::default() }, ..original }).update(update)
            });
            (Response::new().children(copies), result)
        }
        "discover" => (leave, discover(probe, context)?),
        "packed" => {
            let mut result = json!({"paths": packed::paths()});
            if let Some(bytes) = packed::read(text) {
                (result["bytes"], result["text"]) = (bytes.len().into(), packed::read_text(text)?.into());
            }
            (leave, result)
        }
        "secrets" => secrets(probe, context)?,
        "call" => {
            let result = call(probe.arg("url").unwrap_or_default());
            let result = result.unwrap_or_else(|error| json!({"error": error.to_string()}));
            (Response::new().children(args.get("service")), result)
        }
        _ => return Err(std::io::Error::other(text.clone()).into()),
    };
    Ok(response.status(json!({"result": result})))
}

fn child_from(entry: &Value) -> Child {
    let update = match entry["update"].as_str() {
        Some("recreate") => Update::Recreate,
        Some("create-only") => Update::CreateOnly,
        Some("merge") => Update::Merge,
        Some("keep") => Update::Keep,
        _ => Update::Apply,
    };
    let child = Child::new(&entry["object"]).update(update).wave(entry["wave"].as_i64().unwrap_or(0) as i32);
    let child = entry["yielded"].as_array().into_iter().flatten().filter_map(Value::as_str).fold(child, Child::yielded);
    with_options(if entry["retain"] == true { child.retain() } else { child }, &entry["options"])
}

fn with_options(mut child: Child, options: &Value) -> Child {
    if options["runOnce"] == true {
        child = child.run_once();
    }
    if options["duringTeardown"] == true {
        child = child.during_teardown();
    }
    if options["keepNulls"] == true {
        child = child.keep_nulls();
    }
    if let Some(group) = options["rolling"]["group"].as_str() {
        child = child.rolling(group, options["rolling"]["maxUnavailable"].as_u64().unwrap_or(1) as u32);
    }
    child.guards(&options["guards"].as_array().into_iter().flatten().filter_map(Value::as_str).collect::<Vec<_>>())
}

fn discover(probe: &Probe, context: &Context<Config>) -> Result<Value> {
    let mut result = json!(context.server_version()?);
    let [api_version, kind] = ["apiVersion", "kind"].map(|key| probe.arg(key).unwrap_or_default());
    result["serves"] = context.serves(api_version, kind)?.into();
    let pods = json!({"apiVersion": "v1", "kind": "Pod", "plural": "pods", "namespaced": true});
    result["hasPods"] = context.kinds()?.contains(&from_value(pods)?).into();
    Ok(result)
}

fn secrets(probe: &Probe, context: &Context<Config>) -> Result<(Response, Value)> {
    let name = probe.name();
    let password = context.password(&format!("{name}-password"), &[&format!("ConfigMap/{name}")])?;
    let authority = context.authority(&format!("{name}-ca"), &[])?;
    let certificate = context.certificate(&format!("{name}-tls"), &authority, &[name, "127.0.0.1"])?;
    let response = Response::new().children([password.child, authority.child, certificate.child]);
    let result = json!({"length": password.bytes.len(), "ca": authority.pem});
    Ok((response.child(probe.config_map(&json!({"text": probe.spec.text}))), result))
}

fn call(url: &str) -> Result<Value> {
    let got = http::send(http::Request::get(url).body("")?)?;
    Ok(json!({"status": got.status().as_u16(), "body": String::from_utf8_lossy(got.body())}))
}

fn write(probe: &Probe, context: &Context<Config>) -> Result<Response> {
    let (text, verb) = (&probe.spec.text, from_value(probe.spec.args["verb"].clone())?);
    let write = Write::new(verb, &probe.spec.args["body"]);
    let write = if text.is_empty() {
        Some(write)
    } else if verb == Verb::Create {
        let target = json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": probe.namespace(), "name": text});
        Some(write.target(target))
    } else {
        context.get::<ConfigMap>(probe.namespace(), text)?.map(|found| write.to(&found))
    };
    Ok(write.into_iter().fold(Response::leave_children(), Response::write))
}

fn outcome(probe: &Probe, context: &Context<Config>) -> Result<Response> {
    let Spec { text, number, args, .. } = &probe.spec;
    let response = probe.the_child(&json!({"text": text}));
    let response = response.status(json!({"result": {"at": context.now().as_millisecond()}}));
    let response = response.event(Event::normal("Noted", text)).event(Event::warning("Warned", text));
    let (mut response, mut error) = match probe.arg("outcome") {
        Some("waiting") => (response.waiting("Asked", text), Error::waiting("Asked", text)),
        Some("retry") => (response.retry("Asked", text), Error::retry("Asked", text)),
        _ => (response.stalled("Asked", text), Error::stalled("Asked", text)),
    };
    if *number > 0 {
        let delay = Duration::from_millis(number.unsigned_abs());
        (response, error) = (response.requeue_after(delay), error.requeue_after(delay));
    }
    if args["thrown"] == true { Err(error) } else { Ok(response) }
}

fn fetch(probe: &Probe, context: &Context<Config>) -> Result<Value> {
    let url = context.config().origin.clone().unwrap_or_default() + probe.arg("path").unwrap_or_default();
    let request = http::Request::builder().method(probe.arg("method").unwrap_or_default()).uri(url);
    let body = probe.spec.text.repeat(probe.spec.number.try_into()?);
    let got = http::send(request.header("x-probe", "yes").body(body)?).or_retry("HttpFailed", "the request failed")?;
    let start: String = str::from_utf8(got.body())?.chars().take(20).collect();
    let reply = got.headers()["x-reply"].to_str()?;
    Ok(json!({"status": got.status().as_u16(), "reply": reply, "bytes": got.body().len(), "start": start}))
}

fn finalize(probe: &Probe, context: &Context<Config>) -> Result<Response> {
    match context.get::<ConfigMap>(probe.namespace(), &format!("{}-hold", probe.name()))? {
        Some(_) => Err(Error::waiting("Held", format!("{:?}", context.phase()).to_lowercase())),
        None => Ok(Response::new()),
    }
}

/// `Plugin::crd_json` takes a plain function, which can learn the configured group only from here.
static GROUP: OnceLock<String> = OnceLock::new();

fn crd(kind: &str) -> Value {
    let (group, plural) = (GROUP.get().expect("set by `plugin`"), kind.to_lowercase() + "s");
    let any_object = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let mut args = any_object.clone();
    args["default"] = json!({});
    let rules = json!([{"rule": "self.case != 'forbidden'", "message": "that case is forbidden"}]);
    let schema = json!({"type": "object", "required": ["spec"], "properties": {
        "spec": {"type": "object", "required": ["case"], "x-kubernetes-validations": rules, "properties": {
            "case": {"type": "string"},
            "text": {"type": "string", "default": ""},
            "number": {"type": "integer", "format": "int64", "default": 0},
            "args": args,
        }},
        "status": {"type": "object", "properties": {"result": any_object}},
    }});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

fn plugin(config: &Config) -> Result<Plugin<Config>> {
    let group = GROUP.get_or_init(|| config.group.clone().unwrap_or_else(|| "conformance.example.com".into()));
    if !group.contains('.') {
        return Err(Error::stalled("BadGroup", "a group needs a dot"));
    }
    let attached: LabelSelector =
        from_value(json!({"matchExpressions": [{"key": "detached", "operator": "DoesNotExist"}]}))?;
    let controller = |kind: &'static str| {
        let controller = Controller::of_kind(kind.to_lowercase(), format!("{group}/v1"), kind, reconcile)
            .label_selector(attached.clone())
            .child(Kind::of::<ConfigMap>())
            .read(Kind::of::<ConfigMap>())
            .write(Kind::new(format!("{group}/v1"), kind), &[Verb::Apply]);
        let more = if config.additions { &["Secret", "Service"][..] } else { &[] };
        let controller = more.iter().map(|kind| Kind::new("v1", *kind)).fold(controller, Controller::child);
        match config.writes {
            true => controller.write(Kind::of::<ConfigMap>(), &[Verb::Merge, Verb::Create, Verb::Delete]),
            false => controller,
        }
    };
    let plugin = Plugin::new().crd_json(|| crd("Probe")).crd_json(|| crd("Plain"));
    let plugin = plugin.controller(controller("Probe").finalize(finalize)).controller(controller("Plain"));
    let plugin = if config.additions { plugin.child_http() } else { plugin };
    let plugin = if config.webhooks { gadget::add_to(plugin, group) } else { plugin };
    Ok(config.origin.iter().fold(plugin, Plugin::http))
}

windlass_sdk::export!(plugin);
