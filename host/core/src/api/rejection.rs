//! The API server's refusals: whose doing each is, and what it says.

use super::failure::Class;
use crate::k8s::json;
use serde::Deserialize;
use std::time::Duration;

/// A refusal can quote all that was sent, many times over. No more of one is read.
pub const MAX_BYTES: usize = 256 << 10;
const MAX_MESSAGE_BYTES: usize = 16 << 10;
const MAX_CAUSES: usize = 16;
pub const NO_CREATE: &str = "the account lacks the verb create";
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

#[derive(Debug, Default, Deserialize, thiserror::Error)]
#[serde(default)]
#[error("{message} (HTTP {code})")]
pub struct Rejection {
    pub code: u16,
    pub reason: String,
    /// May echo values from the request, a Secret's included.
    pub message: String,
    details: Details,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    causes: Vec<Cause>,
    retry_after_seconds: Option<u64>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Cause {
    reason: String,
    message: String,
    field: String,
}

impl Rejection {
    pub fn parse(code: u16, body: &[u8]) -> Self {
        // Plain text, or a Status that was cut short.
        let plain = || {
            let text = String::from_utf8_lossy(body);
            let message = text.split_once(r#""message":""#).map_or(&*text, |(_, message)| message);
            Self { message: message.trim().replace("\\\"", "\""), ..Self::default() }
        };
        let mut rejection = Self { code, ..serde_json::from_slice(body).unwrap_or_else(|_| plain()) };
        rejection.message = json::clip(&rejection.message, MAX_MESSAGE_BYTES);
        rejection.details.causes.truncate(MAX_CAUSES);
        if rejection.reason.is_empty() {
            let phrase = http::StatusCode::from_u16(code).ok().and_then(|code| code.canonical_reason());
            rejection.reason = match rejection.class() {
                Class::Invalid => "Invalid".into(),
                _ => phrase.unwrap_or("Unknown").replace(' ', ""),
            };
        }
        // Kubernetes 1.29 gives no reason when RBAC refuses the create of an apply.
        if rejection.code == 403 && rejection.message.ends_with("is forbidden: ") {
            rejection.message += NO_CREATE;
        }
        rejection
    }

    pub fn with_retry_after(mut self, header: Option<&http::HeaderValue>) -> Self {
        let seconds = header.and_then(|value| value.to_str().ok()?.parse().ok());
        self.details.retry_after_seconds = seconds.or(self.details.retry_after_seconds);
        self
    }

    /// How long the server asks to be left alone, if it is overloaded.
    pub fn retry_after(&self) -> Option<Duration> {
        let asked =
            self.details.retry_after_seconds.map(|seconds| Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER));
        match self.class() {
            Class::Throttled => Some(asked.unwrap_or_default()),
            Class::ServerError => asked,
            _ => None,
        }
    }

    /// Webhooks choose their own codes, and RBAC, quotas and admission share 403, so the wording comes first.
    pub fn class(&self) -> Class {
        let says = |phrase: &str| self.message.contains(phrase);
        let has_cause = |reason: &str| self.details.causes.iter().any(|cause| cause.reason == reason);
        match self.code {
            _ if self.message.starts_with("admission webhook \"") => Class::AdmissionDenied,
            403 | 413 | 422 if says("is forbidden: ValidatingAdmissionPolicy '") => Class::AdmissionDenied,
            500 if says("failed calling webhook") => Class::AdmissionUnavailable,
            _ if self.details.causes.iter().any(|cause| cause.field == "metadata.uid") => Class::Stale,
            400 | 405 | 413 | 415 | 422 => Class::Invalid,
            _ if self.is_malformed() => Class::Invalid,
            500 if ["request is too large", "not in the valid range", "already allocated"].into_iter().any(says) => {
                Class::Invalid
            }
            403 if is_denial(&self.message) => Class::Forbidden,
            403 if ["exceeded quota", "failed quota", "insufficient quota", "for quota"].into_iter().any(says) => {
                Class::Quota
            }
            403 if has_cause("NamespaceTerminating") => Class::Namespace,
            403 if says("is forbidden: ") => Class::AdmissionDenied,
            404 if self.message.starts_with("namespaces \"") => Class::Namespace,
            404 | 409 => Class::Stale,
            // An eviction that a disruption budget forbids.
            429 if has_cause("DisruptionBudget") => Class::Refused,
            429 => Class::Throttled,
            500.. => Class::ServerError,
            _ => Class::Refused,
        }
    }

    /// An apply with an unknown field, a duplicate list key or a value that cannot be decoded is a 500, though it can never succeed.
    pub fn is_malformed(&self) -> bool {
        ["failed to create typed patch object", "failed to convert new object"]
            .iter()
            .any(|why| self.message.contains(why))
    }

    /// Whether a create of this name met the name itself, rather than, say, a race for a quota.
    pub fn is_taken(&self, plural: &str, name: &str) -> bool {
        let subject = self.message.strip_prefix("Operation cannot be fulfilled on ");
        let subject = subject.or(self.message.strip_prefix("object is being deleted: ")).unwrap_or(&self.message);
        self.code == 409 && subject.starts_with(plural) && subject.contains(&format!(" \"{name}\""))
    }

    /// The fields that it finds fault with.
    pub fn fields(&self) -> Vec<String> {
        self.details.causes.iter().map(|cause| cause.field.clone()).filter(|field| !field.is_empty()).collect()
    }

    /// Why, without the offending values where the server sets them apart. It may still quote a Secret.
    pub fn describe(&self) -> String {
        let causes =
            self.details.causes.iter().filter(|cause| self.class() == Class::Invalid && !cause.field.is_empty());
        let causes: Vec<_> = causes.map(Cause::describe).collect();
        if causes.is_empty() { self.message.clone() } else { json::clip(&causes.join(", "), MAX_MESSAGE_BYTES) }
    }
}

/// Whether a message says that a permission is missing.
pub fn is_denial(message: &str) -> bool {
    let by_rbac = message.contains("User \"") && message.contains("\" cannot ");
    let by_admission = ["on a resource you can't delete", "you can't set finalizers on", "not currently held"];
    by_rbac || message.contains(NO_CREATE) || by_admission.iter().any(|phrase| message.contains(phrase))
}

impl Cause {
    /// The message is `Problem[: value][: detail]`.
    fn describe(&self) -> String {
        let (problem, rest) = self.message.split_once(": ").unwrap_or((&self.message, ""));
        let has_value =
            matches!(problem, "Invalid value" | "Unsupported value" | "Duplicate value" | "Not found" | "Too many");
        let detail = if has_value { after_value(rest) } else { rest }.lines().next().unwrap_or_default();
        let parts = [&self.field, problem, detail];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
    }
}

/// Values are printed as JSON or, by older servers, as Go literals.
fn after_value(text: &str) -> &str {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let rest = match values.next() {
        // Go's `[]string{"a"}` begins like JSON.
        Some(Ok(_))
            if !text[values.byte_offset()..].contains('{') || text[values.byte_offset()..].starts_with(": ") =>
        {
            text[values.byte_offset()..].strip_prefix(": ")
        }
        _ if text.contains('{') => text.rsplit_once("}: ").map(|(_, detail)| detail),
        _ => text.rsplit_once(": ").map(|(_, detail)| detail),
    };
    rest.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn invalid(message: &str) -> Rejection {
        let cause = json!({"reason": "FieldValueInvalid", "field": "spec.x", "message": message});
        Rejection::parse(
            422,
            json!({"reason": "Invalid", "message": message, "details": {"causes": [cause]}}).to_string().as_bytes(),
        )
    }

    #[test]
    fn values_are_left_out_of_a_description() {
        for value in [
            r#""hunter2: x""#,
            r#"{"a":"hunter2: x"}"#,
            r#"core.Spec{A:"hunter2: x"}"#,
            r#"[]string{"hunter2: x"}"#,
            "-1",
        ] {
            let rejection = invalid(&format!("Invalid value: {value}: field is immutable"));
            assert_eq!(rejection.describe(), "spec.x: Invalid value: field is immutable");
        }
    }

    fn status(code: u16, message: &str) -> Rejection {
        Rejection::parse(code, json!({"message": message}).to_string().as_bytes())
    }

    #[test]
    fn each_party_is_told_from_the_others() {
        for (code, message, class) in [
            (409, r#"admission webhook "a" denied the request: User "b" cannot do that"#, Class::AdmissionDenied),
            (
                422,
                r#"pods "p" is forbidden: ValidatingAdmissionPolicy 'a' with binding 'b' denied"#,
                Class::AdmissionDenied,
            ),
            (403, r#"pods "p" is forbidden: violates PodSecurity "restricted:latest""#, Class::AdmissionDenied),
            (500, r#"Internal error occurred: failed calling webhook "a""#, Class::AdmissionUnavailable),
            (403, r#"pods is forbidden: User "a" cannot create resource "pods""#, Class::Forbidden),
            (403, r#"pods "p" is forbidden: "#, Class::Forbidden),
            (403, r#"pods "p" is forbidden: exceeded quota: q, requested: pods=1"#, Class::Quota),
            (404, r#"namespaces "a" not found"#, Class::Namespace),
            (500, "failed to create typed patch object", Class::Invalid),
            (429, "Too many requests, please try again later.", Class::Throttled),
        ] {
            assert_eq!(status(code, message).class(), class, "{message}");
        }
    }

    #[test]
    fn only_a_conflict_over_the_name_itself_means_that_it_is_taken() {
        assert!(status(409, r#"pods "p" already exists"#).is_taken("pods", "p"));
        assert!(status(409, r#"Operation cannot be fulfilled on jobs.batch "p": modified"#).is_taken("jobs", "p"));
        assert!(!status(409, r#"Operation cannot be fulfilled on resourcequotas "p": modified"#).is_taken("pods", "p"));
        assert!(!status(409, r#"admission webhook "a" denied: pods "p" already exists"#).is_taken("pods", "p"));
    }

    #[test]
    fn a_refusal_that_is_cut_short_keeps_the_start_of_its_message() {
        let body = json!({"kind": "Status", "message": format!("Show \"a\" is invalid: {}", "x".repeat(1 << 20))});
        let rejection = Rejection::parse(422, &body.to_string().as_bytes()[..MAX_BYTES]);
        assert!(rejection.message.starts_with("Show \"a\" is invalid") && rejection.message.len() <= MAX_MESSAGE_BYTES);
    }
}
