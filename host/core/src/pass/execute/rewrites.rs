//! Asks the server, by dry runs, whether a write would get a child any nearer to what the plugin wants.

use super::Executor;
use super::failure;
use crate::api::reply::parse_object;
use crate::{
    api::{
        error::ApiError,
        failure::{Class, Failure},
        request::Method,
    },
    k8s::{json, object::Object, quirks},
    pass::{
        rewrites::{Grounds, Suspicion},
        write::Write,
    },
};
use serde_json::Value;

impl Executor<'_> {
    pub async fn is_pointless(self, write: &Write, suspicion: &Suspicion) -> Result<bool, Box<Failure>> {
        let Some(live) = &write.before else { return Ok(false) };
        let (method, mut body) = match &write.replacement {
            Some(replacement) => (Method::Apply, replacement.clone()),
            None => (write.method, write.body.clone()),
        };
        // Changes to other fields do not matter here.
        json::remove(&mut body, "/metadata/resourceVersion");
        body["metadata"]["uid"] = (*live.uid).into();
        let updated = match self.dry_object(write, method, &body).await {
            Ok(updated) if suspicion.is_no_op(live, &updated) => return Ok(true),
            Ok(updated) => Some(updated),
            Err(error) if matches!(error.class(), Class::Invalid | Class::AdmissionDenied | Class::Quota) => None,
            // The write itself will deal with a retired version.
            Err(error)
                if error.code() == Some(500)
                    && live.managed.iter().any(|entry| entry.is_in_other_version(&write.kind.name.api_version)) =>
            {
                None
            }
            Err(error) => return Err(failure(write, &error).into()),
        };
        match &suspicion.whole {
            Some(whole) => body.clone_from(whole),
            None if suspicion.grounds == Grounds::Patch => return Ok(false),
            None => {}
        }

        json::remove(&mut body, "/metadata/uid");
        let name = &write.key.name;
        body["metadata"]["name"] = format!("{name:.40}{:.8}", json::short_hash(&*live.uid)).into();
        for claim in quirks::claims(&write.kind.name, &body) {
            json::remove(&mut body, &claim.pointer);
        }
        let created = match self.dry_object(write, Method::Post, &body).await {
            Err(error) if error.class().is_beyond_the_plugin() => return Err(failure(write, &error).into()),
            answer => answer.ok(),
        };
        Ok(suspicion.is_as_created(&self.identity.manager(write.role()), live, updated.as_ref(), created.as_ref()))
    }

    async fn dry_object(self, write: &Write, method: Method, body: &Value) -> Result<Object, ApiError> {
        parse_object(&write.kind, &self.dry().request(write, method, body).await?)
    }
}
