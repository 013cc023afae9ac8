//! A kind's validating and defaulting functions, and what they declare in the manifest.

use super::calls::Request;
use super::{Admission, Findings, parse_object};
use crate::controller::parse;
use crate::{Context, Empty, Kind, Resource, Result, to_json};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use std::borrow::Cow;
use std::marker::PhantomData;

/// Validates or defaults objects of type `T`, in a plugin whose config is `C`.
///
/// Writes in the kind's other versions are converted to `T`'s first.
#[must_use]
pub struct Webhook<T, C = Empty> {
    pub(crate) untyped: Untyped<C>,
    object: PhantomData<fn(T)>,
}

pub(super) type Handler<C> = Box<dyn Fn(&Request<'_>, Context<C>) -> Result<String>>;

pub(crate) struct Untyped<C> {
    pub api_version: Cow<'static, str>,
    pub kind: Cow<'static, str>,
    pub(super) validate: Option<Handler<C>>,
    pub(super) default: Option<Handler<C>>,
    pub crd: Option<fn() -> Value>,
    on_delete: bool,
    pub reads: Vec<Kind>,
}

impl<T: Resource, C> Webhook<T, C> {
    /// A webhook for `T`'s kind. For an [`Object`](crate::Object), the plugin also installs the CRD.
    #[allow(clippy::new_without_default, reason = "`default` is the contract's name for one of its functions")]
    pub fn new() -> Self {
        let mut webhook = Self::of_kind(T::API_VERSION, T::KIND);
        webhook.untyped.crd = T::CRD;
        webhook
    }
}

impl<T: DeserializeOwned, C> Webhook<T, C> {
    /// A webhook for a kind by name, with `T` a `serde_json::Value` or any type that fits. It installs no CRD.
    pub fn of_kind(api_version: impl Into<Cow<'static, str>>, kind: impl Into<Cow<'static, str>>) -> Self {
        let (api_version, kind) = (api_version.into(), kind.into());
        let untyped =
            Untyped { api_version, kind, validate: None, default: None, crd: None, on_delete: false, reads: vec![] };
        Self { untyped, object: PhantomData }
    }

    /// Judges each create and update, after the defaults. An `Err` is a failure of the call, not a verdict.
    pub fn validate(mut self, validate: impl Fn(&T, &Admission<T, C>) -> Result<Findings> + 'static) -> Self {
        self.untyped.validate = Some(Box::new(move |request, context| {
            let (object, admission) = open(request, context)?;
            Ok(to_json(&validate(&object, &admission)?))
        }));
        self
    }

    /// Fills in an object on each create and update. Only what it changes is taken, so fields that `T` lacks stay.
    pub fn default(mut self, default: impl Fn(&mut T, &Admission<T, C>) -> Result<()> + 'static) -> Self
    where
        T: Serialize,
    {
        self.untyped.default = Some(Box::new(move |request, context| {
            let (mut object, admission) = open(request, context)?;
            let unchanged = to_json(&object);
            default(&mut object, &admission)?;
            Ok(format!(r#"{{"object":{},"unchanged":{unchanged}}}"#, to_json(&object)))
        }));
        self
    }

    /// The validating function judges deletes too.
    pub fn on_delete(mut self) -> Self {
        self.untyped.on_delete = true;
        self
    }

    /// It may look up objects of this kind, besides those that the controllers of its own kind read.
    pub fn read(mut self, kind: Kind) -> Self {
        self.untyped.reads.push(kind);
        self
    }
}

fn open<T: DeserializeOwned, C>(request: &Request<'_>, context: Context<C>) -> Result<(T, Admission<T, C>)> {
    let admission = Admission {
        operation: part(request.operation)?,
        user: part(request.user)?,
        dry_run: request.dry_run,
        old: request.old_object.map(|old| old.get().into()),
        context,
        object: PhantomData,
    };
    Ok((parse_object(request.object.map_or("null", RawValue::get))?, admission))
}

fn part<T: DeserializeOwned>(json: Option<&RawValue>) -> Result<T> {
    parse(json.map_or("null", RawValue::get), "InvalidRequest")
}

impl<C> Untyped<C> {
    /// Its entry in the manifest.
    pub fn declared(&self) -> Value {
        json!({
            "apiVersion": self.api_version, "kind": self.kind, "onDelete": self.on_delete, "reads": self.reads,
            "validate": self.validate.is_some(), "default": self.default.is_some(),
        })
    }
}
