//! One setting of a parent resource, or a keyed set of them, with operations of its own.

use super::{ApiError, ApiResult, Found, Remote};
use serde_json::{Map, Value};

type Get<R> = fn(&R, &At<'_>) -> ApiResult<Value>;
type List<R> = fn(&R, &At<'_>) -> ApiResult<Vec<String>>;
type Put<R> = fn(&R, &At<'_>, &Value) -> ApiResult<()>;
type Delete<R> = fn(&R, &At<'_>) -> ApiResult<()>;
type Hook<R> = fn(&R, &At<'_>, Change<'_>) -> ApiResult<()>;

/// Values by name. A singleton's one value has the empty name.
pub(super) type Items = Map<String, Value>;

/// What identifies the parent in a sub-resource's operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    /// [`Remote::name`].
    Name,
    /// [`Found::id`], such as an ARN.
    Id,
}

/// Where an operation applies.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct At<'a> {
    /// The parent's name or identifier; see [`SubResource::key`].
    pub key: &'a str,
    /// The item's name in a collection, and otherwise empty.
    pub item: &'a str,
    /// The parent as this pass read it.
    pub parent: &'a Found,
}

/// What a hook is told. Values have the spec's field names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change<'a> {
    /// It is absent and gets this value.
    Create(&'a Value),
    /// It exists and gets this value.
    Update(&'a Value),
    /// It exists and goes.
    Delete,
}

/// A field of the spec that has its own get, put and delete operations.
#[must_use]
pub struct SubResource<R> {
    pub(super) field: &'static str,
    list: Option<List<R>>,
    get: Get<R>,
    put: Put<R>,
    delete: Delete<R>,
    key: Key,
    ignored: Vec<&'static str>,
    renamed: Vec<(&'static str, &'static str)>,
    not_found: &'static [&'static str],
    normalize: fn(&Value) -> Value,
    before: Hook<R>,
    after: Hook<R>,
    pub(super) goes_with_parent: fn(&R, &Found) -> bool,
}

impl<R: Remote> SubResource<R> {
    /// The spec's `field` holds one value. `get` returns `Null` or a [`not_found`](Self::not_found) error when it is
    /// absent, and `put` both creates and updates.
    pub fn singleton(field: &'static str, get: Get<R>, put: Put<R>, delete: Delete<R>) -> Self {
        Self {
            field,
            list: None,
            get,
            put,
            delete,
            key: Key::Name,
            ignored: Vec::new(),
            renamed: Vec::new(),
            not_found: &[],
            normalize: Value::clone,
            before: |_, _, _| Ok(()),
            after: |_, _, _| Ok(()),
            goes_with_parent: |_, _| false,
        }
    }

    /// The spec's `field` maps names to values. `list` returns every name, and the others work on [`At::item`].
    pub fn collection(field: &'static str, list: List<R>, get: Get<R>, put: Put<R>, delete: Delete<R>) -> Self {
        Self { list: Some(list), ..Self::singleton(field, get, put, delete) }
    }

    /// What [`At::key`] holds. The default is the parent's name.
    pub fn key(self, key: Key) -> Self {
        Self { key, ..self }
    }

    /// A field that is never compared, because it cannot be read back or only the server sets it.
    pub fn ignore(mut self, field: &'static str) -> Self {
        self.ignored.push(field);
        self
    }

    /// A field that `get` and `put` know by another name.
    pub fn rename(mut self, in_spec: &'static str, in_api: &'static str) -> Self {
        self.renamed.push((in_spec, in_api));
        self
    }

    /// Error codes that mean "absent" from `list`, `get` and `delete`.
    pub fn not_found(self, codes: &'static [&'static str]) -> Self {
        Self { not_found: codes, ..self }
    }

    /// The form in which values are compared, for those that can be written in several ways.
    pub fn normalize(self, normalize: fn(&Value) -> Value) -> Self {
        Self { normalize, ..self }
    }

    /// Runs before each change, and refuses it by failing.
    pub fn before(self, before: Hook<R>) -> Self {
        Self { before, ..self }
    }

    /// Runs after each change that succeeded.
    pub fn after(self, after: Hook<R>) -> Self {
        Self { after, ..self }
    }

    /// When this holds, it is not removed ahead of the parent, as for a lock that has become permanent.
    pub fn goes_with_parent(self, when: fn(&R, &Found) -> bool) -> Self {
        Self { goes_with_parent: when, ..self }
    }

    pub(super) fn wanted(&self, spec: &Value) -> ApiResult<Items> {
        let mut items = match (&spec[self.field], self.list) {
            (Value::Null, _) => Items::new(),
            (value, None) => Items::from_iter([(String::new(), value.clone())]),
            (Value::Object(items), Some(_)) => items.clone(),
            // Read as empty, it would delete every item.
            (_, Some(_)) => return Err(ApiError::terminal("InvalidSpec", format!("{} is not a map", self.field))),
        };
        items.retain(|_, value| !value.is_null());
        Ok(items)
    }

    /// The inverse of [`wanted`](Self::wanted), without the ignored fields.
    pub(super) fn spec_value(&self, items: Items) -> Option<Value> {
        let mut items = items.into_iter().map(|(name, value)| (name, self.compared_fields(&value))).peekable();
        items.peek()?;
        if self.list.is_some() { Some(items.collect()) } else { items.next().map(|(_, value)| value) }
    }

    pub(super) fn read(&self, remote: &R, parent: &Found) -> ApiResult<Items> {
        let names = match self.list {
            Some(list) => self.or_absent("", list(remote, &self.at(remote, parent, "")))?,
            None => vec![String::new()],
        };
        let mut items = Items::new();
        for name in names {
            let value = self.or_absent(&name, (self.get)(remote, &self.at(remote, parent, &name)))?;
            if !value.is_null() {
                items.insert(name, rename(&value, self.renamed.iter().map(|&(spec, api)| (api, spec))));
            }
        }
        Ok(items)
    }

    /// Puts come first, so that an item that was renamed is never missing, nor lost to a mistake in its successor.
    pub(super) fn changes<'a>(&self, wanted: &'a Items, observed: &'a Items) -> Vec<(&'a str, Change<'a>)> {
        let meaning = |value| (self.normalize)(&self.compared_fields(value));
        let puts = wanted.iter().filter_map(|(name, value)| match observed.get(name) {
            None => Some((name.as_str(), Change::Create(value))),
            Some(observed) => (meaning(observed) != meaning(value)).then_some((name.as_str(), Change::Update(value))),
        });
        let unwanted = observed.keys().filter(|name| !wanted.contains_key(*name));
        puts.chain(unwanted.map(|name| (name.as_str(), Change::Delete))).collect()
    }

    pub(super) fn write(&self, remote: &R, parent: &Found, item: &str, change: Change<'_>) -> ApiResult<()> {
        let at = self.at(remote, parent, item);
        let located = |error| self.located(item, error);
        (self.before)(remote, &at, change).map_err(located)?;
        match change {
            Change::Create(value) | Change::Update(value) => {
                (self.put)(remote, &at, &rename(value, self.renamed.iter().copied())).map_err(located)?;
            }
            Change::Delete => self.or_absent(item, (self.delete)(remote, &at))?,
        }
        (self.after)(remote, &at, change).map_err(located)
    }

    fn at<'a>(&self, remote: &'a R, parent: &'a Found, item: &'a str) -> At<'a> {
        At { key: if self.key == Key::Id { &parent.id } else { remote.name() }, item, parent }
    }

    fn compared_fields(&self, value: &Value) -> Value {
        let mut value = value.clone();
        if let Value::Object(fields) = &mut value {
            fields.retain(|name, value| !value.is_null() && !self.ignored.contains(&name.as_str()));
        }
        value
    }

    fn or_absent<T: Default>(&self, item: &str, result: ApiResult<T>) -> ApiResult<T> {
        match result {
            Err(error) if self.not_found.contains(&error.code.as_str()) => Ok(T::default()),
            other => other.map_err(|error| self.located(item, error)),
        }
    }

    fn located(&self, item: &str, error: ApiError) -> ApiError {
        let dot = if item.is_empty() { "" } else { "." };
        ApiError { message: format!("{}{dot}{item}: {}", self.field, error.message), ..error }
    }
}

/// Also drops unset fields.
fn rename<'a>(value: &Value, names: impl Iterator<Item = (&'a str, &'a str)> + Clone) -> Value {
    let Value::Object(fields) = value else { return value.clone() };
    let new_name = |name: &str| names.clone().find(|(from, _)| *from == name).map_or(name, |(_, to)| to).to_owned();
    fields.iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| (new_name(name), value.clone())).collect()
}
