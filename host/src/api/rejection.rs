//! The API server's refusals, and how much of one can be shown.

use crate::plan::json;
use serde::Deserialize;

#[derive(Debug, Default, Deserialize, thiserror::Error)]
#[serde(default)]
#[error("{message} (HTTP {code})")]
pub struct Rejection {
    pub code: u16,
    pub reason: String,
    /// May echo values from the request. Use `describe` for a guest's object.
    pub message: String,
    details: Details,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Details {
    causes: Vec<Cause>,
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
        let plain = || Self { message: json::clip(String::from_utf8_lossy(body).trim(), 512), ..Self::default() };
        let mut rejection = Self { code, ..serde_json::from_slice(body).unwrap_or_else(|_| plain()) };
        if rejection.reason.is_empty() {
            let phrase = http::StatusCode::from_u16(code).ok().and_then(|code| code.canonical_reason());
            rejection.reason =
                if rejection.is_invalid() { "Invalid".into() } else { phrase.unwrap_or("Unknown").replace(' ', "") };
        }
        rejection
    }

    /// An apply with an unknown field or a duplicate list key is a 500, though it can never succeed.
    pub fn is_invalid(&self) -> bool {
        matches!(self.code, 400 | 405 | 413 | 415 | 422) || self.message.contains("failed to create typed patch object")
    }

    /// A pinned UID that belongs to a predecessor.
    pub fn is_wrong_uid(&self) -> bool {
        self.details.causes.iter().any(|cause| cause.field == "metadata.uid")
    }

    /// Why, without the offending values. With `secret`, free text goes too, since it may quote them.
    pub fn describe(&self, secret: bool) -> String {
        let causes: Vec<_> =
            self.details.causes.iter().filter(|_| self.code == 422).map(|cause| cause.describe(secret)).collect();
        // RBAC's refusal names only the user, the verb and the resource.
        let by_rbac = self.code == 403 && self.message.contains("\" cannot ") && self.message.contains(" resource \"");
        let text = match causes.is_empty() {
            false => causes.join(", "),
            true if secret && !by_rbac => {
                format!("{} (HTTP {}); details withheld, since they may quote a Secret", self.reason, self.code)
            }
            true => self.message.clone(),
        };
        json::clip(&text, 768)
    }
}

impl Cause {
    /// The message is `Problem[: value][: detail]`.
    fn describe(&self, secret: bool) -> String {
        let (problem, rest) = self.message.split_once(": ").unwrap_or((&self.message, ""));
        let has_value =
            matches!(problem, "Invalid value" | "Unsupported value" | "Duplicate value" | "Not found" | "Too many");
        let detail = if has_value { after_value(rest) } else { rest }.lines().next().unwrap_or_default();
        let parts = match secret {
            true if detail.contains("immutable") => [&self.field, &self.reason, "field is immutable"],
            true => [&self.field, &self.reason, ""],
            false => [&self.field, problem, detail],
        };
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
    }
}

/// Values are printed as JSON or, by older servers, as Go literals.
fn after_value(text: &str) -> &str {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let rest = match values.next() {
        Some(Ok(_)) => text[values.byte_offset()..].strip_prefix(": "),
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
        for value in [r#""hunter2: x""#, r#"{"a":"hunter2: x"}"#, r#"core.Spec{A:"hunter2: x"}"#, "-1"] {
            let rejection = invalid(&format!("Invalid value: {value}: field is immutable"));
            assert_eq!(rejection.describe(false), "spec.x: Invalid value: field is immutable");
        }
    }

    #[test]
    fn free_text_is_withheld_near_a_secret() {
        assert_eq!(invalid("Forbidden: hunter2 is weak").describe(true), "spec.x: FieldValueInvalid");
        let webhook = Rejection::parse(400, br#"{"message":"denied: hunter2 is weak"}"#);
        assert!(!webhook.describe(true).contains("hunter2"));
        assert!(webhook.describe(false).contains("is weak"));
    }
}
