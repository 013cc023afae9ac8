//! Keeps the values of Secrets out of what is shown and recorded, in the Secrets and wherever they were copied.

use crate::api::request::escape;
use crate::{
    k8s::{json, kind::KindName, object::Object},
    spec::{
        call::Called,
        contract::{Ask, ObjectWrite, Problem, Request, Response},
        transcript::Transcript,
    },
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;
use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

const STAND_IN: &str = "<withheld>";
/// A shorter value is masked only inside its Secret, since it would match ordinary words.
const MIN_SEARCHED_BYTES: usize = 6;
/// kubectl keeps a copy of the whole Secret here.
const LAST_APPLIED: &str = "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration";

#[derive(Default)]
pub struct Redactor {
    /// Each value with whether it is base64. Longest first, since one may contain another.
    values: BTreeSet<(Reverse<usize>, String, bool)>,
    /// Further forms and parts of values, short ones too, that a message may quote.
    quotable: BTreeSet<(Reverse<usize>, String)>,
    parent_is_secret: bool,
    /// The names of the Secrets whose data the guest was given.
    pub read: BTreeSet<String>,
    /// The guest returned Secret data, which it may have drawn from the seed.
    pub returned: bool,
}

fn parse(document: &str) -> Value {
    serde_json::from_str(document).unwrap_or_default()
}

fn is_secret(object: &Value) -> bool {
    KindName::of(object).is_some_and(|kind| kind.is_secret())
}

fn has_data(secret: &Value) -> bool {
    json::members(&secret["data"]).chain(json::members(&secret["stringData"])).next().is_some()
}

fn stand_in(encoded: bool) -> String {
    if encoded { STANDARD.encode(STAND_IN) } else { STAND_IN.into() }
}

impl Redactor {
    pub fn of_call(request: &Request, called: &Called) -> Self {
        let mut redactor = Self { parent_is_secret: is_secret(&parse(&request.parent)), ..Self::default() };
        redactor.learn_given(&[&request.parent], &called.transcript);
        redactor.learn_returned(&called.result);
        redactor
    }

    pub fn knowing(mut self, secrets: &[Arc<Object>]) -> Self {
        secrets.iter().for_each(|secret| self.learn(&secret.value()));
        self
    }

    /// From the objects that a guest was called with, and those that it read.
    pub fn learn_given(&mut self, objects: &[&str], transcript: &Transcript) {
        let answers = transcript.asks.iter().filter_map(|(_, answer)| answer.as_ref().ok()).flatten();
        let documents = answers.map(|answer| &**answer).chain(objects.iter().copied());
        for secret in documents.filter(|document| document.contains("\"Secret\"")).map(parse).filter(is_secret) {
            self.learn(&secret);
            self.read.extend(has_data(&secret).then(|| json::text(&secret["metadata"]["name"]).to_owned()));
        }
    }

    pub fn transcript(&self, Transcript { asks, http, logs }: &mut Transcript) {
        for (ask, answer) in asks {
            if let Ask::Read { query } = ask {
                *query = self.document(query);
            }
            answer.iter_mut().flatten().for_each(|document| *document = self.document(document).into());
        }
        for exchange in http {
            let headers = exchange.headers.iter_mut().map(|(_, value)| value);
            headers.chain([&mut exchange.url]).for_each(|text| *text = self.text(text));
            exchange.failure = exchange.failure.as_ref().map(|problem| self.problem(problem));
            for body in [&mut exchange.request_body.0, &mut exchange.body.0] {
                if let Ok(text) = str::from_utf8(body) {
                    *body = self.text(text).into();
                }
            }
        }
        logs.iter_mut().for_each(|line| line.message = self.text(&line.message));
    }

    pub fn learn_returned(&mut self, result: &Result<Response, Problem>) {
        let Ok(response) = result else { return };
        let children = response.children.iter().flatten().map(|child| parse(&child.object)).filter(is_secret);
        let patches = response.writes.iter().filter(|write| self.aims_at_secret(write));
        for secret in children.chain(patches.map(|write| parse(&write.body))).collect::<Vec<_>>() {
            self.learn(&secret);
            self.returned |= has_data(&secret);
        }
    }

    fn aims_at_secret(&self, write: &ObjectWrite) -> bool {
        write.target.as_ref().map_or(self.parent_is_secret, |target| is_secret(&parse(target)))
    }

    pub fn learn(&mut self, secret: &Value) {
        ["data", "stringData"].iter().for_each(|field| self.learn_quotable(&secret[field]));
        let encoded = json::members(&secret["data"]).filter_map(|(_, value)| STANDARD.decode(json::text(value)).ok());
        let plain = json::members(&secret["stringData"]).map(|(_, value)| json::text(value).as_bytes().to_vec());
        for bytes in encoded.chain(plain).filter(|bytes| bytes.trim_ascii().len() >= MIN_SEARCHED_BYTES) {
            let text = str::from_utf8(bytes.trim_ascii()).ok().map(|text| (text.to_owned(), false));
            let forms = text.into_iter().chain([(STANDARD.encode(&bytes), true)]);
            self.values.extend(forms.map(|(form, encoded)| (Reverse(form.len()), form, encoded)));
        }
    }

    /// A Secret that is refused may have any shape, and a value that is not base64.
    fn learn_quotable(&mut self, value: &Value) {
        let text = match value {
            Value::Object(members) => return members.values().for_each(|member| self.learn_quotable(member)),
            Value::Array(items) => return items.iter().for_each(|item| self.learn_quotable(item)),
            Value::Null => return,
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        let decoded = STANDARD.decode(&text).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        for plain in decoded.into_iter().chain([STANDARD.encode(&text), text]) {
            let lines = plain.lines().map(str::trim).filter(|line| line.len() >= MIN_SEARCHED_BYTES);
            for part in lines.chain([plain.trim()]).filter(|part| !part.is_empty()) {
                let quoted = Value::from(part).to_string();
                let forms = [part.into(), quoted[1..quoted.len() - 1].into(), escape(part).to_string()];
                self.quotable.extend(forms.map(|form: String| (Reverse(form.len()), form)));
            }
        }
    }

    /// For what the API server or a webhook says. A short value is masked where it stands as a word.
    pub fn message(&self, message: &str) -> String {
        let mut hidden = vec![false; message.len()];
        for (_, value) in self.quotable.range((Reverse(message.len()), String::new())..) {
            for (start, _) in message.match_indices(value) {
                let end = start + value.len();
                let is_word = !message[..start].ends_with(char::is_alphanumeric)
                    && !message[end..].starts_with(char::is_alphanumeric);
                if is_word || value.len() >= MIN_SEARCHED_BYTES {
                    hidden[start..end].fill(true);
                }
            }
        }
        let shown = |(at, c): (usize, char)| match hidden[at] {
            false => &message[at..at + c.len_utf8()],
            true if at == 0 || !hidden[at - 1] => STAND_IN,
            true => "",
        };
        message.char_indices().map(shown).collect()
    }

    pub fn text(&self, text: &str) -> String {
        self.values.iter().fold(text.into(), |text, (_, value, encoded)| text.replace(value, &stand_in(*encoded)))
    }

    pub fn problem(&self, problem: &Problem) -> Problem {
        Problem::new(self.text(&problem.reason), self.text(&problem.message))
    }

    /// Masks known values in the strings of a tree, but not in the names that identify objects.
    pub fn strings(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.strings(item)),
            Value::Object(members) => {
                for (key, member) in members {
                    match key.as_str() {
                        "apiVersion" | "kind" => {}
                        "metadata" => (member.as_object_mut().into_iter().flatten())
                            .filter(|(key, _)| ["labels", "annotations"].contains(&key.as_str()))
                            .for_each(|(_, marks)| self.strings(marks)),
                        _ => self.strings(member),
                    }
                }
            }
            _ => {}
        }
    }

    /// JSON text that has nothing to hide keeps its bytes.
    pub fn document(&self, document: &str) -> String {
        self.document_of(document, false)
    }

    fn document_of(&self, document: &str, patches_secret: bool) -> String {
        let Ok(original) = serde_json::from_str::<Value>(document) else { return self.text(document) };
        let mut masked = original.clone();
        self.strings(&mut masked);
        if patches_secret || is_secret(&original) {
            mask_data(&mut masked, |_, encoded| stand_in(encoded));
        }
        if masked == original { document.into() } else { masked.to_string() }
    }

    pub fn result(&self, result: &Result<Response, Problem>) -> Result<Response, Problem> {
        use crate::spec::contract::Outcome::{Done, Retry, Stalled, Waiting};
        let mut response = result.clone().map_err(|problem| self.problem(&problem))?;
        match &mut response.outcome {
            Waiting(problem) | Retry(problem) | Stalled(problem) => *problem = self.problem(problem),
            Done => {}
        }
        let children = response.children.iter_mut().flatten().map(|child| &mut child.object);
        children.chain(&mut response.status).for_each(|document| *document = self.document(document));
        for write in &mut response.writes {
            write.body = self.document_of(&write.body, self.aims_at_secret(write));
        }
        response.events.iter_mut().for_each(|event| event.message = self.text(&event.message));
        Ok(response)
    }
}

/// Replaces every value of a Secret with what `mask` gives for its key, and whether it must be base64.
pub fn mask_data(secret: &mut Value, mask: impl Fn(&str, bool) -> String) {
    json::remove(secret, LAST_APPLIED);
    for (field, encoded) in [("data", true), ("stringData", false)] {
        let entries = secret.get_mut(field).and_then(Value::as_object_mut).into_iter().flatten();
        entries.filter(|(_, value)| !value.is_null()).for_each(|(key, value)| *value = mask(key, encoded).into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn secret() -> Value {
        json!({
            "apiVersion": "v1", "kind": "Secret",
            "metadata": {"name": "orders", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "1234"}},
            "data": {"password": STANDARD.encode("hunter22\n"), "user": STANDARD.encode("orders")},
            "stringData": {"pin": "1234"},
        })
    }

    fn redactor() -> Redactor {
        let mut redactor = Redactor::default();
        redactor.learn(&secret());
        redactor
    }

    #[test]
    fn a_secret_keeps_its_name_and_keys_and_no_value() {
        let masked = parse(&redactor().document(&secret().to_string()));
        assert_eq!(masked["metadata"], json!({"name": "orders", "annotations": {}}));
        assert_eq!(masked["data"], json!({"password": stand_in(true), "user": stand_in(true)}));
        assert_eq!(masked["stringData"], json!({"pin": STAND_IN}));
    }

    #[test]
    fn copies_are_masked_plain_or_encoded() {
        let text = format!("db://me:hunter22@host {}", STANDARD.encode("hunter22\n"));
        assert_eq!(redactor().text(&text), format!("db://me:{STAND_IN}@host {}", stand_in(true)));
    }

    #[test]
    fn a_message_loses_short_escaped_and_malformed_values_and_nothing_else() {
        let mut redactor = redactor();
        redactor.learn(&json!({"data": ["not base64!"], "stringData": {"key": "first \"line\"\nsecond line"}}));
        let message = redactor.message(r#"pin 1234 of 12345; not base64!; "first \"line\""; second%20line; hunter22"#);
        assert_eq!(message.replace(STAND_IN, "*"), r#"pin * of 12345; *; "*"; *; *"#);
    }

    #[test]
    fn a_document_with_nothing_to_hide_keeps_its_bytes() {
        let document = r#"{ "b": 1.0, "a": "1234" }"#;
        assert_eq!(redactor().document(document), document);
    }
}
