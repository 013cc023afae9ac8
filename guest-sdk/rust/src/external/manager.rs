//! The life cycle of a parent resource and its sub-resources.

use super::sub_resource::Items;
use super::{ApiError, ApiResult, Change, Found, Remote, SubResource};
use crate::{Error, Outcome, Problem, Response};
use serde_json::{Map, Value};
use std::time::Duration;

/// Time for a new resource to become readable.
const AFTER_CREATE: Duration = Duration::from_secs(1);

/// Whether an object may take over a resource that exists and has no owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Adoption {
    /// It may not.
    Never,
    /// It must exist. Settings that the spec lacks are first copied into it, so adopting removes nothing.
    Adopt,
    /// It is created if absent. The spec wins, so settings that the spec lacks are removed.
    AdoptOrCreate,
}

/// What was written so recently that an eventually consistent API may not show it yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Expected {
    /// Every read is believed.
    Nothing,
    /// The parent resource and its owner. While a read lacks either, the manager waits.
    Parent,
    /// Those, and every sub-resource in the spec. One that a read lacks is not written again.
    Spec,
}

/// How far a pass got.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Progress {
    /// The parent resource was created. Its sub-resources are written on the next pass.
    Created,
    /// The API does not show an earlier write yet.
    Propagating,
    /// Adoption waits until this merge patch is applied to the object's spec.
    Adopting(Value),
    /// Everything matches the spec.
    Synced,
    /// The object has no resource any more, and may go.
    Released,
}

/// What a pass did.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
#[non_exhaustive]
pub struct Report {
    /// The resource as last read, if it is this object's.
    pub found: Option<Found>,
    /// This pass took it over.
    pub adopted: bool,
    /// This pass changed a field or a sub-resource.
    pub changed: bool,
    /// How the pass ended.
    pub result: ApiResult<Progress>,
}

impl Report {
    /// A pass that failed before it read anything.
    pub fn failed(error: ApiError) -> Self {
        Self { found: None, adopted: false, changed: false, result: Err(error) }
    }

    /// The outcome that fits.
    pub fn outcome(&self) -> Outcome {
        let waiting = |reason, message| Outcome::Waiting(Problem::new(reason, message));
        match &self.result {
            Ok(Progress::Synced | Progress::Released) => Outcome::Done,
            Ok(Progress::Created) => waiting("Created", "the resource exists; its settings come next"),
            Ok(Progress::Propagating) => waiting("Propagating", "the API does not show a recent change yet"),
            Ok(Progress::Adopting(_)) => waiting("Adopting", "copying the resource's settings into the spec"),
            Err(error) => Error::from(error.clone()).outcome,
        }
    }

    /// A response with that outcome. Add the status to it, and the patch of [`Progress::Adopting`].
    pub fn response(&self) -> Response {
        let requeue_after =
            matches!(self.result, Ok(Progress::Created | Progress::Propagating)).then_some(AFTER_CREATE);
        Response { outcome: self.outcome(), requeue_after, ..Response::leave_children() }
    }

    fn of(pass: impl FnOnce(&mut Self) -> ApiResult<Progress>) -> Self {
        let mut report = Self { found: None, adopted: false, changed: false, result: Ok(Progress::Synced) };
        report.result = pass(&mut report);
        report
    }
}

/// Manages the resource of one object.
#[must_use]
pub struct Manager<R> {
    remote: R,
    owner: String,
    spec: Value,
    expected: Expected,
    sub_resources: Vec<SubResource<R>>,
}

impl<R: Remote> Manager<R> {
    /// `owner` is the object's UID, and `spec` its spec as JSON.
    pub fn new(remote: R, owner: impl Into<String>, spec: Value) -> Self {
        Self { remote, owner: owner.into(), spec, expected: Expected::Nothing, sub_resources: Vec::new() }
    }

    /// Says what to wait for. The caller records when it was written, and stops expecting it after a while.
    pub fn expecting(self, expected: Expected) -> Self {
        Self { expected, ..self }
    }

    /// Adds a sub-resource. They are written in this order and removed in reverse.
    pub fn sub_resource(mut self, sub_resource: SubResource<R>) -> Self {
        self.sub_resources.push(sub_resource);
        self
    }

    /// Creates or adopts the resource, or changes whatever differs from the spec.
    pub fn sync(&self, adoption: Adoption) -> Report {
        self.pass(|report, found| {
            let Some(found) = found else { return self.create(adoption) };
            if !self.owns(&found) {
                if let Some(patch) = self.prepare_adoption(&found, adoption)? {
                    return Ok(Progress::Adopting(patch));
                }
                self.remote.set_owner(&found, Some(&self.owner))?;
                report.adopted = true;
            }
            let found = report.found.insert(found);
            let mut errors = Errors::default();
            report.changed =
                self.update_parent(found, &mut errors)? | self.update_sub_resources(found, false, &mut errors)?;
            if report.changed
                && let Some(fresh) = self.remote.get()?.filter(|found| report.adopted || self.owns(found))
            {
                *found = fresh;
            }
            errors.finish().map(|()| Progress::Synced)
        })
    }

    /// Removes the sub-resources and then the parent. If the parent cannot go, its sub-resources stay or are put back.
    pub fn delete(&self) -> Report {
        self.release_with(|found| {
            let deleted = (self.remote.check_delete(found))
                .and_then(|()| self.remove_sub_resources(found))
                .and_then(|()| self.remote.delete(found));
            // Also after a refused check, since an earlier pass may have died halfway.
            deleted.map_err(|refusal| match self.restore_after(&refusal) {
                Err(error) if error != refusal => ApiError {
                    message: format!("{}; its settings could not be confirmed: {error}", refusal.message),
                    terminal: refusal.terminal && error.terminal,
                    ..refusal
                },
                _ => refusal,
            })
        })
    }

    /// Leaves everything in place, and removes the record of ownership so that another object can adopt it.
    pub fn retain(&self) -> Report {
        self.release_with(|found| self.remote.set_owner(found, None))
    }

    fn release_with(&self, release: impl FnOnce(&Found) -> ApiResult<()>) -> Report {
        self.pass(|report, found| {
            report.found = found.filter(|found| self.owns(found));
            report.found.as_ref().map_or(Ok(()), release).map(|()| Progress::Released)
        })
    }

    /// Reads the parent resource and goes on with it, unless the API is behind.
    fn pass(&self, go_on: impl FnOnce(&mut Report, Option<Found>) -> ApiResult<Progress>) -> Report {
        Report::of(|report| {
            let (found, is_expected) = (self.remote.get()?, self.expected >= Expected::Parent);
            if is_expected && !found.as_ref().is_some_and(|found| self.owns(found)) {
                return Ok(Progress::Propagating);
            }
            match go_on(report, found) {
                Err(error) if error.lagging && is_expected => Ok(Progress::Propagating),
                result => result,
            }
        })
    }

    fn owns(&self, found: &Found) -> bool {
        !self.owner.is_empty() && found.owner.as_ref() == Some(&self.owner)
    }

    fn create(&self, adoption: Adoption) -> ApiResult<Progress> {
        if adoption == Adoption::Adopt {
            return Err(ApiError::terminal("NothingToAdopt", format!("{} does not exist", self.remote.name())));
        }
        match self.remote.create(&self.spec, &self.owner) {
            Err(error) if error.lagging => Ok(Progress::Propagating),
            created => created.map(|()| Progress::Created),
        }
    }

    /// The patch that the spec needs before the resource may be claimed, if any.
    fn prepare_adoption(&self, found: &Found, adoption: Adoption) -> ApiResult<Option<Value>> {
        let name = self.remote.name();
        let not_ours = |message| Err(ApiError::terminal("NotOwned", message));
        match (&found.owner, adoption) {
            (Some(owner), _) => not_ours(format!("{name} exists and belongs to the object with UID {owner}")),
            (None, Adoption::Never) => not_ours(format!("{name} exists and this object did not create or adopt it")),
            (None, Adoption::AdoptOrCreate) => Ok(None),
            (None, Adoption::Adopt) => {
                let mut patch = Map::new();
                for (field, value) in found.fields.iter().filter(|(_, value)| !is_unset(value)) {
                    patch.extend(missing(&self.spec[field], value.clone()).map(|value| (field.clone(), value)));
                }
                for sub in &self.sub_resources {
                    let (wanted, mut observed) = (sub.wanted(&self.spec)?, sub.read(&self.remote, found)?);
                    observed.retain(|name, _| !wanted.contains_key(name));
                    patch.extend(sub.spec_value(observed).map(|value| (sub.field.to_owned(), value)));
                }
                Ok((!patch.is_empty()).then_some(patch.into()))
            }
        }
    }

    /// Whether anything was changed.
    fn update_parent(&self, found: &Found, errors: &mut Errors) -> ApiResult<bool> {
        let mut changed = false;
        for (field, observed) in &found.fields {
            let wanted = &self.spec[field];
            if !(is_unset(wanted) && is_unset(observed)) && R::normalize(field, wanted) != R::normalize(field, observed)
            {
                changed |= errors.note(self.remote.update(found, field, wanted))?;
            }
        }
        Ok(changed)
    }

    /// Whether anything was changed.
    fn update_sub_resources(&self, found: &Found, is_restoring: bool, errors: &mut Errors) -> ApiResult<bool> {
        let mut changed = false;
        for sub in &self.sub_resources {
            let mut update = || {
                let (wanted, observed) = (sub.wanted(&self.spec)?, sub.read(&self.remote, found)?);
                for (item, change) in sub.changes(&wanted, &observed) {
                    let is_due = match change {
                        Change::Create(_) => is_restoring || self.expected < Expected::Spec,
                        Change::Update(_) => true,
                        Change::Delete => !is_restoring,
                    };
                    if is_due {
                        sub.write(&self.remote, found, item, change)?;
                        changed = true;
                    }
                }
                Ok(())
            };
            errors.note(update())?;
        }
        Ok(changed)
    }

    fn remove_sub_resources(&self, found: &Found) -> ApiResult<()> {
        for sub in self.sub_resources.iter().rev().filter(|sub| !(sub.goes_with_parent)(&self.remote, found)) {
            for (item, change) in sub.changes(&Items::new(), &sub.read(&self.remote, found)?) {
                sub.write(&self.remote, found, item, change)?;
            }
        }
        Ok(())
    }

    fn restore_after(&self, refusal: &ApiError) -> ApiResult<()> {
        // The API may still count the sub-resources that just went, and would again after each restoring.
        if refusal.lagging {
            return Ok(());
        }
        let Some(found) = self.remote.get()?.filter(|found| self.owns(found)) else { return Ok(()) };
        let mut errors = Errors::default();
        self.update_sub_resources(&found, true, &mut errors)?;
        errors.finish()
    }
}

/// One invalid setting does not keep the others from being written, but a struggling API is left alone at once.
#[derive(Default)]
struct Errors(Option<ApiError>);

impl Errors {
    /// Whether the step succeeded.
    fn note(&mut self, step: ApiResult<()>) -> ApiResult<bool> {
        match step {
            Err(error) if error.terminal => {
                self.0.get_or_insert(error);
                Ok(false)
            }
            other => other.map(|()| true),
        }
    }

    fn finish(self) -> ApiResult<()> {
        self.0.map_or(Ok(()), Err)
    }
}

fn is_unset(value: &Value) -> bool {
    value.is_null() || value.as_object().is_some_and(Map::is_empty)
}

/// The part of `observed` about which the spec says nothing.
fn missing(in_spec: &Value, observed: Value) -> Option<Value> {
    match (in_spec, observed) {
        (Value::Null, observed) => Some(observed),
        (Value::Object(present), Value::Object(mut entries)) => {
            entries.retain(|key, _| !present.contains_key(key));
            (!entries.is_empty()).then_some(entries.into())
        }
        _ => None,
    }
}
