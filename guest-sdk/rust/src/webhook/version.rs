//! The versions of one kind: their converters, and the CRD that holds them all.

use super::{drop_new_nulls, parse_object};
use crate::crd::definition;
use crate::{CustomResource, Error, Object, Result, to_json};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::borrow::Cow;
use std::marker::PhantomData;

/// One version of the kind whose hub is `H`. See [`Plugin::versions`](crate::Plugin::versions).
#[must_use]
pub struct Version<H> {
    pub(crate) untyped: Untyped,
    hub: PhantomData<fn(H)>,
}

/// From one object's JSON to the other's.
pub(super) type Converter = Box<dyn Fn(&str) -> Result<String>>;

pub(crate) struct Untyped {
    api_version: Cow<'static, str>,
    kind: &'static str,
    /// A CRD with this version alone.
    crd: fn() -> Value,
    /// To the hub and from it. The hub has none.
    converters: Option<[Converter; 2]>,
    storage: bool,
    served: bool,
    deprecation: Option<String>,
}

impl<H: CustomResource> Version<H> {
    /// The version that all others are converted to and from. The CRD has its names and scope.
    pub fn hub() -> Self {
        Self::of::<H>(None)
    }

    /// A version that differs from the hub only in its spec. The metadata and status stay as they are.
    pub fn spec<V>(to_hub: impl Fn(V) -> Result<H> + 'static, from_hub: impl Fn(H) -> Result<V> + 'static) -> Self
    where
        V: CustomResource<Status = H::Status> + Serialize,
        H: Serialize,
    {
        Self::of::<V>(Some([spec_converter(to_hub), spec_converter(from_hub)]))
    }

    /// A version whose converters also deal with the status, labels or annotations. With a status of `None`, the
    /// original's stays.
    pub fn object<V: CustomResource>(
        to_hub: impl Fn(Object<V>) -> Result<Object<H>> + 'static,
        from_hub: impl Fn(Object<H>) -> Result<Object<V>> + 'static,
    ) -> Self
    where
        Object<V>: Serialize,
        Object<H>: Serialize,
    {
        Self::of::<V>(Some([
            Box::new(move |json| Ok(to_json(&to_hub(parse_object(json)?)?))),
            Box::new(move |json| Ok(to_json(&from_hub(parse_object(json)?)?))),
        ]))
    }

    /// Objects are stored in this version, and not in the hub's.
    pub fn storage(mut self) -> Self {
        self.untyped.storage = true;
        self
    }

    /// Whoever uses this version gets this warning, or with `""` the server's own.
    pub fn deprecated(mut self, warning: impl Into<String>) -> Self {
        self.untyped.deprecation = Some(warning.into());
        self
    }

    /// Nobody can use this version, but objects that are stored in it are still converted.
    pub fn unserved(mut self) -> Self {
        self.untyped.served = false;
        self
    }

    /// Replaces the group of the type's `API_VERSION`, for a kind whose group comes from the config.
    pub fn in_group(mut self, group: &str) -> Self {
        self.untyped.api_version = format!("{group}/{}", self.untyped.group_and_name().1).into();
        self
    }

    fn of<V: CustomResource>(converters: Option<[Converter; 2]>) -> Self {
        let (api_version, kind, crd) = (V::API_VERSION.into(), V::KIND, definition::<V>);
        let untyped = Untyped { api_version, kind, crd, converters, storage: false, served: true, deprecation: None };
        Self { untyped, hub: PhantomData }
    }
}

/// It reads and writes no status, so the host keeps the original's whatever it holds.
fn spec_converter<A: CustomResource, B: Serialize>(convert: impl Fn(A) -> Result<B> + 'static) -> Converter {
    #[derive(Deserialize)]
    struct Stored<S> {
        spec: Option<S>,
    }
    Box::new(move |json| {
        let spec = parse_object::<Stored<A>>(json)?.spec.map_or_else(|| parse_object("{}"), Ok)?;
        Ok(format!(r#"{{"spec":{}}}"#, to_json(&convert(spec)?)))
    })
}

impl Untyped {
    fn group_and_name(&self) -> (&str, &str) {
        self.api_version.split_once('/').expect("API_VERSION must be GROUP/VERSION")
    }
}

/// All versions of one kind, in the order in which they were declared.
pub(crate) struct Versions(pub Vec<Untyped>);

impl Versions {
    fn hub(&self) -> Option<&Untyped> {
        self.0.iter().find(|version| version.converters.is_none())
    }

    pub(super) fn converter(&self, kind: &str, from: &str, to: &str) -> Option<&Converter> {
        let hub = self.hub().filter(|hub| hub.kind == kind)?;
        let converters = |name: &str| self.0.iter().find(|version| version.api_version == name)?.converters.as_ref();
        match (converters(from), converters(to)) {
            (Some([to_hub, _]), _) if hub.api_version == to => Some(to_hub),
            (_, Some([_, from_hub])) if hub.api_version == from => Some(from_hub),
            _ => None,
        }
    }

    /// Puts the kind's CRD in place of those of its single versions, and gives its entry in `conversions`.
    pub fn declare(&self, crds: &mut Vec<Value>) -> Result<Option<Value>> {
        let hub = self.check()?;
        let is_marked = self.0.iter().any(|version| version.storage);
        let (mut crd, mut entries) = (Value::Null, Vec::new());
        for version in &self.0 {
            let single = (version.crd)();
            crds.retain(|other| *other != single);
            let (mut entry, is_hub) = (single["spec"]["versions"][0].clone(), version.converters.is_none());
            entry["storage"] = if is_marked { version.storage } else { is_hub }.into();
            if !version.served {
                entry["served"] = false.into();
            }
            if let Some(warning) = &version.deprecation {
                entry["deprecated"] = true.into();
                if !warning.is_empty() {
                    entry["deprecationWarning"] = warning.as_str().into();
                }
            }
            entries.push(entry);
            if is_hub {
                crd = single;
            }
        }
        let (group, _) = hub.group_and_name();
        let name = format!("{}.{group}", crd["spec"]["names"]["plural"].as_str().unwrap_or_default());
        crd["metadata"]["name"] = name.into();
        crd["spec"]["group"] = group.into();
        crd["spec"]["versions"] = entries.into();
        crds.push(crd);
        Ok((self.0.len() > 1).then(|| json!({"apiVersion": hub.api_version, "kind": hub.kind})))
    }

    /// Gives the hub.
    fn check(&self) -> Result<&Untyped> {
        let kind = self.0.first().map_or("a kind", |version| version.kind);
        let invalid = |why: &str| Error::stalled("InvalidVersions", format_args!("the versions of {kind} {why}"));
        let count = |test: &dyn Fn(&Untyped) -> bool| self.0.iter().filter(|version| test(version)).count();
        let hub = self.hub().ok_or_else(|| invalid("lack Version::hub()"))?;
        if count(&|version| version.kind != hub.kind || version.group_and_name().0 != hub.group_and_name().0) > 0 {
            Err(invalid("differ in their group or kind"))
        } else if self.0.iter().any(|one| count(&|other| other.api_version == one.api_version) > 1) {
            Err(invalid("have one version twice"))
        } else if count(&|version| version.storage) > 1 {
            Err(invalid("have more than one for storage"))
        } else {
            Ok(hub)
        }
    }
}

pub(super) fn convert(converter: &Converter, object: &str) -> Result<Value> {
    let mut converted: Value = parse_object(&converter(object)?)?;
    // Most objects have no null to keep, and need not be parsed again.
    let original = if object.contains("null") { parse_object(object)? } else { Value::Null };
    drop_new_nulls(&mut converted, &original);
    Ok(converted)
}
