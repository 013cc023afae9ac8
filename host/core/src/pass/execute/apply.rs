//! An apply to an object that exists, with the patch that it may need first.

use super::Executor;
use crate::api::reply::parse_object;
use crate::{
    access::ownership::Role,
    api::{error::ApiError, failure::Class, rejection::Rejection, request::Method},
    k8s::{
        field_ownership::restate_entries,
        json,
        managed_fields::Entry,
        object::Object,
        obstacles::{Merged, Path, Paths, pointer},
    },
    pass::write::Write,
};
use bytes::Bytes;
use serde_json::Value;
use std::{collections::BTreeMap, sync::Arc};

/// For finding what is in the way of one write. It takes about three for each obstacle.
const MAX_DRY_RUNS: usize = 100;
/// Retired versions, and then obstacles.
const MAX_PATCHES: usize = 4;

impl Executor<'_> {
    pub(super) async fn apply(self, write: &Write, before: &Arc<Object>) -> Result<Bytes, ApiError> {
        let refusal = match &write.preparation {
            Some(_) => None,
            None => match self.request(write, Method::Apply, &write.body).await {
                Err(ApiError::Rejected(why)) => Some(why),
                answer => return answer,
            },
        };
        Box::pin(self.patch_and_apply(write, before.clone(), refusal)).await
    }

    async fn patch_and_apply(
        self,
        write: &Write,
        mut live: Arc<Object>,
        mut refusal: Option<Box<Rejection>>,
    ) -> Result<Bytes, ApiError> {
        let mut body = write.body.clone();
        for _ in 0..MAX_PATCHES {
            let patch = match refusal.take() {
                None => write.preparation.clone().unwrap_or_default(),
                Some(why) => self.remedy(write, &live, &why).await?.ok_or(ApiError::Rejected(why))?,
            };
            let answer = match self.request(write, Method::JsonPatch, &patch).await {
                Ok(patched) if self.dry_run => return Ok(patched),
                Ok(patched) => {
                    live = parse_object(&write.kind, &patched)?.into();
                    json::overlay(&mut body["metadata"], live.pin());
                    self.request(write, Method::Apply, &body).await
                }
                refused => refused,
            };
            match answer {
                Err(ApiError::Rejected(why)) => refusal = Some(why),
                answer => return answer,
            }
        }
        Err(ApiError::Rejected(refusal.unwrap_or_default()))
    }

    /// The patch after which a refused apply would pass. A mistake in the desired object has none.
    async fn remedy(self, write: &Write, live: &Object, why: &Rejection) -> Result<Option<Value>, ApiError> {
        let current = &write.kind.name.api_version;
        let is_retired = |entry: &Entry| {
            let names = |word: &str| word.trim_matches(|c: char| !c.is_alphanumeric()) == &*entry.api_version;
            entry.is_in_other_version(current) && why.message.split(' ').any(names)
        };
        if write.subresource.is_some() || why.is_malformed() {
            return Ok(None);
        } else if why.code == 500 && live.managed.iter().any(|entry| is_retired(entry)) {
            return Ok(Some(live.pinned_operations(restate_entries(live, current, is_retired))));
        }
        // Another writer's duplicate list keys fail an apply with a 500 on some versions.
        let is_invalid = why.class() == Class::Invalid || why.message.contains("failed to create typed live object");
        if !is_invalid || write.role() != Role::Children {
            return Ok(None);
        }
        let merged = Merged::new(&write.kind.name, live, &self.identity.manager(write.role()), &write.body);
        let mut search = Search { executor: self.dry(), write, merged: &merged, tried: BTreeMap::new() };
        let Some(obstacles) = search.run().await? else { return Ok(None) };
        if !obstacles.is_empty() && !self.dry_run {
            let fields: Vec<_> = obstacles.iter().map(|path| pointer(path)).collect();
            tracing::info!(kind = write.kind.name.kind, name = %write.key, ?fields, "removing fields that are in the way");
        }
        Ok(Some(merged.patch(&obstacles)))
    }
}

/// Looks, by dry runs, for the fewest unasked fields without which the desired object is valid.
struct Search<'a> {
    executor: Executor<'a>,
    write: &'a Write,
    merged: &'a Merged<'a>,
    /// The fields that the server complained of, or `None` where it accepted the object.
    tried: BTreeMap<Paths, Option<Vec<String>>>,
}

impl Search<'_> {
    async fn run(&mut self) -> Result<Option<Paths>, ApiError> {
        let (mut obstacles, mut complaints) = (Paths::new(), vec![]);
        while let Some(fields) = self.complaints(&obstacles).await? {
            let more = self.merged.suspects(&fields, &obstacles);
            if more.is_empty() || self.is_spent() {
                return Ok(None);
            }
            obstacles.extend(more);
            complaints.extend(fields);
        }
        self.spare(&mut obstacles, None).await?;
        let mut whole: Vec<_> = obstacles.iter().cloned().collect();
        while let Some(obstacle) = whole.pop() {
            let parts = self.merged.parts(&obstacle, &complaints);
            let mut narrower: Paths =
                obstacles.iter().filter(|other| **other != obstacle).chain(&parts).cloned().collect();
            if !parts.is_empty() && self.complaints(&narrower).await?.is_none() {
                self.spare(&mut narrower, Some(&parts)).await?;
                whole.extend(parts.intersection(&narrower).cloned());
                obstacles = narrower;
            }
        }
        // A search that was cut short might take what is not in the way.
        Ok((!self.is_spent()).then_some(obstacles))
    }

    /// Puts back all that can be put back, by halves. One field can depend on another, so it goes round again.
    async fn spare(&mut self, obstacles: &mut Paths, among: Option<&Paths>) -> Result<(), ApiError> {
        loop {
            let count = obstacles.len();
            let candidates: Vec<Path> = among.unwrap_or(obstacles).intersection(obstacles).cloned().collect();
            let mut groups = vec![&candidates[..]];
            while let Some(group) = groups.pop().filter(|_| !self.is_spent()) {
                let fewer: Paths =
                    obstacles.iter().filter(|path| group.binary_search(path).is_err()).cloned().collect();
                if self.complaints(&fewer).await?.is_none() {
                    *obstacles = fewer;
                } else if group.len() > 1 {
                    groups.extend(<[_; 2]>::from(group.split_at(group.len() / 2)));
                }
            }
            if obstacles.len() == count {
                return Ok(());
            }
        }
    }

    fn is_spent(&self) -> bool {
        self.tried.len() >= MAX_DRY_RUNS
    }

    async fn complaints(&mut self, without: &Paths) -> Result<Option<Vec<String>>, ApiError> {
        if let Some(known) = self.tried.get(without) {
            return Ok(known.clone());
        } else if self.is_spent() {
            return Ok(Some(vec![]));
        }
        let complaints = match self.executor.request(self.write, Method::JsonPatch, &self.merged.patch(without)).await {
            Ok(_) => None,
            Err(ApiError::Rejected(why)) if why.class() == Class::Invalid => Some(why.fields()),
            Err(error) => return Err(error),
        };
        self.tried.insert(without.clone(), complaints.clone());
        Ok(complaints)
    }
}
