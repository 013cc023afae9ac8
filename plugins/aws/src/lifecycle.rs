//! What both kinds share: annotations, ownership and ACK's status.

use crate::Config;
use crate::propagation::{LastWrite, Memory};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use windlass_sdk::external::{Adoption, ApiError, ApiResult, Found, Manager, Progress, Remote, Report};
use windlass_sdk::jiff::SignedDuration;
use windlass_sdk::prelude::*;
use windlass_sdk::{Condition, Outcome};

/// The tag that holds the owning object's UID.
pub const OWNER_TAG: &str = "windlass.dev/owner-uid";
/// The code of a delete that must wait for something else to go.
pub const IN_USE: &str = "InUse";

/// ACK's annotations count too, so that a migrated `retain` is never overlooked.
const ANNOTATION_PREFIXES: [&str; 2] = ["windlass.dev", "services.k8s.aws"];

/// The spec of an AWS kind.
pub trait AwsKind: CustomResource<Status = Status<Self::Details>> + Serialize + 'static {
    type Remote: Remote;
    /// The kind's own status fields.
    type Details: Default + Serialize;
    /// For how long after a write a read can still miss it, though an earlier read has shown the resource.
    const SETTLING: SignedDuration = SignedDuration::ZERO;

    fn manager(object: &Object<Self>, context: &Context<Config>) -> Manager<Self::Remote>;
    fn details(found: &Found) -> Self::Details;
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status<Details> {
    /// Where the resource is in AWS.
    #[serde(skip_serializing_if = "Option::is_none")]
    ack_resource_metadata: Option<ResourceMetadata>,
    /// The latest write that AWS may need time to show.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_write: Option<LastWrite>,
    #[serde(flatten)]
    details: Details,
    #[serde(default)]
    #[schemars(skip)]
    conditions: Vec<Condition>,
}

impl<Details> Status<Details> {
    fn has(&self, condition: &str) -> bool {
        self.conditions.iter().any(|one| one.type_ == condition)
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct ResourceMetadata {
    arn: String,
    #[serde(rename = "ownerAccountID")]
    owner_account_id: String,
    /// Empty for a global resource.
    region: String,
    partition: String,
}

impl ResourceMetadata {
    fn of(arn: &str) -> Self {
        let part = |index| arn.split(':').nth(index).unwrap_or_default().to_owned();
        Self { arn: arn.into(), owner_account_id: part(4), region: part(3), partition: part(1) }
    }
}

pub fn controller<K: AwsKind>(name: &'static str, config: &Config) -> Controller<Object<K>, Config> {
    Controller::new(name, reconcile::<K>)
        .finalize(finalize::<K>)
        .write(Kind::of::<Object<K>>(), &[Verb::Merge])
        .resync(Duration::from_secs(config.resync_seconds))
        // AWS's control planes allow only a few requests a second.
        .concurrency(4)
}

pub fn new_manager<K: AwsKind>(object: &Object<K>, remote: K::Remote) -> Manager<K::Remote> {
    Manager::new(remote, object.metadata.uid.clone().unwrap_or_default(), json!(object.spec))
}

pub fn columns(crd: Crd) -> Crd {
    crd.ready_column().column("ARN", "string", ".status.ackResourceMetadata.arn")
}

fn reconcile<K: AwsKind>(object: &Object<K>, context: &Context<Config>) -> Result<Response> {
    // A mistyped deletion policy is better found now than when the object is deleted.
    let checked = check_region(object, context).and_then(|()| retains(object)).and_then(|_| adoption(object));
    let memory = memory(object, context);
    let manager = K::manager(object, context).expecting(memory.expected());
    let report = checked.map_or_else(Report::failed, |adoption| manager.sync(adoption));
    Ok(respond(object, &report, &memory))
}

fn finalize<K: AwsKind>(object: &Object<K>, context: &Context<Config>) -> Result<Response> {
    let memory = memory(object, context);
    let manager = K::manager(object, context).expecting(memory.expected());
    let report = match (retains(object), check_region(object, context)) {
        (Ok(true), _) => manager.retain(),
        (Ok(false), Ok(())) => manager.delete(),
        (Err(error), _) | (_, Err(error)) => Report::failed(error),
    };
    Ok(if report.result.is_ok() { report.response() } else { respond(object, &report, &memory) })
}

fn memory<K: AwsKind>(object: &Object<K>, context: &Context<Config>) -> Memory {
    let (status, metadata) = (object.status.as_ref(), &object.metadata);
    let has_end = |status: &Status<K::Details>| status.ack_resource_metadata.is_some() || status.has("ACK.Terminal");
    let deleted_at = metadata.deletion_timestamp.as_ref().map(|time| time.0);
    Memory {
        last_write: status.and_then(|status| status.last_write.clone()),
        generation: metadata.generation,
        born_at: metadata.creation_timestamp.as_ref().map(|time| time.0),
        interrupted_at: deleted_at.filter(|_| !status.is_some_and(has_end)),
        settling: K::SETTLING,
        now: context.now(),
    }
}

/// The annotation's value, which must be one of `allowed`.
fn annotation<'a>(object: &'a impl Resource, name: &str, allowed: &[&str]) -> ApiResult<Option<&'a str>> {
    let values = ANNOTATION_PREFIXES.map(|prefix| object.annotation(&format!("{prefix}/{name}")));
    let invalid = |why: String| Err(ApiError::terminal("InvalidAnnotation", format!("the annotation {name} {why}")));
    match values {
        [Some(ours), Some(acks)] if ours != acks => invalid(format!("is both {ours:?} and {acks:?}")),
        [Some(value), _] | [_, Some(value)] if !allowed.contains(&value) => {
            invalid(format!("is {value:?}, and must be {}", allowed.join(" or ")))
        }
        [ours, acks] => Ok(ours.or(acks)),
    }
}

fn retains(object: &impl Resource) -> ApiResult<bool> {
    // ACK's read-only mode is not supported, and ignoring the request would change or delete the resource.
    annotation(object, "read-only", &["false"])?;
    Ok(annotation(object, "deletion-policy", &["delete", "retain"])? == Some("retain"))
}

fn adoption(object: &impl Resource) -> ApiResult<Adoption> {
    Ok(match annotation(object, "adoption-policy", &["adopt", "adopt-or-create"])? {
        None => Adoption::Never,
        Some("adopt") => Adoption::Adopt,
        Some(_) => Adoption::AdoptOrCreate,
    })
}

/// In another region the resource would look absent: it would be created twice, or abandoned.
fn check_region<K: AwsKind>(object: &Object<K>, context: &Context<Config>) -> ApiResult<()> {
    let configured = context.config().region();
    let recorded = object.status.as_ref().and_then(|status| status.ack_resource_metadata.as_ref());
    let regions = [recorded.map(|metadata| metadata.region.as_str()), object.annotation("services.k8s.aws/region")];
    match regions.into_iter().flatten().find(|region| !region.is_empty() && *region != configured) {
        Some(region) => Err(ApiError::terminal(
            "WrongRegion",
            format!("the resource is in {region} and the plugin in {configured}"),
        )),
        None => Ok(()),
    }
}

fn respond<K: AwsKind>(object: &Object<K>, report: &Report, memory: &Memory) -> Response {
    let previous = object.status.as_ref();
    let mut status = match (&report.found, &report.result) {
        (Some(found), _) => {
            let ack_resource_metadata = Some(ResourceMetadata::of(&found.id));
            json!(Status {
                ack_resource_metadata,
                last_write: None,
                details: K::details(found),
                conditions: Vec::new()
            })
        }
        // A failed read says nothing new about the resource.
        (None, Err(error)) if error.code != "NotOwned" && previous.is_some() => json!(previous),
        (None, Ok(Progress::Propagating)) if previous.is_some() => json!(previous),
        (None, _) => json!({}),
    };
    let was_adopted = previous.is_some_and(|status| status.has("ACK.Adopted"));
    status["conditions"] = json!(conditions(report, report.adopted || was_adopted));
    let memory = memory.after(report);
    status["lastWrite"] = json!(memory.last_write);

    let mut response = report.response().status(status);
    if let Some(delay) = memory.second_look(report) {
        response = response.requeue_after(delay);
    }
    match &report.result {
        Ok(Progress::Created) => response.event(Event::normal("Created", "created the resource in AWS")),
        Ok(Progress::Adopting(spec)) => {
            let patch = json!({"metadata": {"resourceVersion": object.metadata.resource_version}, "spec": spec});
            response.write(Write::new(Verb::Merge, patch))
        }
        Err(error) if error.code == IN_USE => response.requeue_after(Duration::from_secs(60)),
        _ if report.adopted => response.event(Event::normal("Adopted", "took over the resource in AWS")),
        _ => response,
    }
}

fn conditions(report: &Report, adopted: bool) -> Vec<Condition> {
    let outcome = report.outcome();
    let (reason, message) = outcome.problem().map_or(("Synced", ""), |problem| (&problem.reason, &problem.message));
    let mut conditions = vec![Condition::new("ACK.ResourceSynced", outcome == Outcome::Done, reason, message)];
    match outcome {
        Outcome::Stalled(_) => conditions.push(Condition::new("ACK.Terminal", true, reason, message)),
        Outcome::Retry(_) => {
            conditions[0].status = "Unknown".into();
            conditions.push(Condition::new("ACK.Recoverable", true, reason, message));
        }
        Outcome::Done | Outcome::Waiting(_) => {}
    }
    conditions.extend(adopted.then(|| Condition::new("ACK.Adopted", true, "Adopted", "")));
    conditions
}
