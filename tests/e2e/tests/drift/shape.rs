//! The objects of one kind that a plugin may want, and what others may do to them.

use crate::path::{self, Field};
use windlass_e2e::stage::*;

pub struct Shape {
    pub base: Value,
    pub recreate: bool,
    pub slots: Vec<Slot>,
    /// Fields in nobody's way. A list item is named `theirs`.
    pub additions: Vec<Field>,
    /// What admission may put in place of a value that every desired object has.
    pub rewrites: Vec<Field>,
    /// What admission may add, under the name `injected`.
    pub injections: Vec<Field>,
    pub flaws: Vec<Flaw>,
}

/// A change that the API server should refuse.
#[derive(Clone)]
pub struct Flaw {
    pub field: Field,
    /// A fresh create would be accepted.
    pub immutable: bool,
}

impl Shape {
    /// With what every kind has: labels and annotations.
    pub fn new(api_version: &str, kind: &str, rest: Value) -> Self {
        let base = merged(json!({"apiVersion": api_version, "kind": kind}), rest);
        let (slots, additions, rewrites, injections, flaws) = Default::default();
        Self { base, recreate: false, slots, additions, rewrites, injections, flaws }
            .slot(Slot::at("metadata/labels/tier").values(json!(["web", "db"])))
            .slot(Slot::at("metadata/annotations/note").values(json!(["a", "b"])).optional())
            .addition("metadata/labels/theirs", "1")
            .addition("metadata/annotations/theirs", "1")
            .rewrite("metadata/labels/tier", "rewritten")
            .injection("metadata/labels/injected", "1")
            .invalid("metadata/labels/flaw", "not a label")
    }

    pub fn slot(mut self, slot: Slot) -> Self {
        self.slots.push(slot);
        self
    }

    pub fn addition(mut self, path: &str, value: impl Into<Value>) -> Self {
        self.additions.push(Field::new(path, value));
        self
    }

    pub fn rewrite(mut self, path: &str, value: impl Into<Value>) -> Self {
        self.rewrites.push(Field::new(path, value));
        self
    }

    pub fn injection(mut self, path: &str, value: impl Into<Value>) -> Self {
        self.injections.push(Field::new(path, value));
        self
    }

    pub fn invalid(mut self, path: &str, value: impl Into<Value>) -> Self {
        self.flaws.push(Flaw { field: Field::new(path, value), immutable: false });
        self
    }

    pub fn immutable(mut self, path: &str, value: impl Into<Value>) -> Self {
        self.flaws.push(Flaw { field: Field::new(path, value), immutable: true });
        self
    }

    /// The object with one choice in each slot.
    pub fn object(&self, name: &str, chosen: &[usize], flaw: Option<&Flaw>) -> Value {
        let mut object = merged(self.base.clone(), json!({"metadata": {"name": name}}));
        let fields = self.slots.iter().zip(chosen).flat_map(|(slot, &choice)| &slot.choices[choice].fields);
        fields.chain(flaw.map(|flaw| &flaw.field)).for_each(|field| field.write(&mut object));
        object
    }
}

/// A part of an object that varies by itself.
///
/// Its choices fall into members that exclude each other, so a hand edit from one member to another leaves nothing
/// that could pass for a field in nobody's way.
pub struct Slot {
    path: String,
    /// Each choice is an object that maps the rest of each path to its value.
    spread: bool,
    pub choices: Vec<Choice>,
    /// The choice that a new child gets, if it is not drawn.
    pub first: Option<usize>,
    /// False where the server would refuse a hand edit.
    pub edited: bool,
}

pub struct Choice {
    pub fields: Vec<Field>,
    /// Without one, the plugin has not said enough for a hand edit to be in its way.
    pub member: Option<usize>,
    /// A hand edit may switch to it.
    pub rival: bool,
}

impl Slot {
    pub fn at(path: &str) -> Self {
        Self { path: path.into(), spread: false, choices: Vec::new(), first: None, edited: true }
    }

    pub fn under(prefix: &str) -> Self {
        Self { spread: true, ..Self::at(prefix) }
    }

    /// One member for each value.
    pub fn values(self, values: Value) -> Self {
        values.as_array().unwrap().iter().fold(self, |slot, value| slot.member(json!([value])))
    }

    /// One member's variants or spellings. Hand edits use the first.
    pub fn member(self, variants: Value) -> Self {
        let first = self.choices.len();
        let mut slot = self.one_way(variants);
        slot.choices[first].rival = true;
        slot
    }

    /// A member that hand edits switch from, and never to.
    pub fn one_way(self, variants: Value) -> Self {
        let member = self.choices.len();
        self.add(variants, Some(member))
    }

    /// Choices that only the plugin makes and changes.
    pub fn loose(self, values: Value) -> Self {
        self.add(values, None)
    }

    /// The plugin may leave it out, and a hand edit may remove it.
    pub fn optional(mut self) -> Self {
        self.choices.push(Choice { fields: Vec::new(), member: None, rival: true });
        self
    }

    fn add(mut self, values: Value, member: Option<usize>) -> Self {
        for value in values.as_array().unwrap() {
            let below = |(key, value): (&String, &Value)| Field::new(format!("{}{key}", self.path), value.clone());
            let fields = match self.spread {
                true => value.as_object().unwrap().iter().map(below).collect(),
                false => vec![Field::new(&self.path, value.clone())],
            };
            self.choices.push(Choice { fields, member, rival: false });
        }
        self
    }

    /// The writes that turn any choice into this one.
    pub fn switch_to(&self, choice: &Choice) -> Vec<Field> {
        let mut fields = choice.fields.clone();
        for other in self.choices.iter().flat_map(|choice| &choice.fields) {
            if fields.iter().all(|field| field.path != other.path) {
                fields.push(Field::new(&other.path, Value::Null));
            }
        }
        fields
    }

    pub fn describe(&self, choice: usize) -> String {
        path::describe(&self.switch_to(&self.choices[choice]))
    }

    pub fn is_replicas(&self) -> bool {
        self.path == "spec/replicas"
    }
}
