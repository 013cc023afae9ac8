//! What the cluster is: its version and its kinds.

use crate::additions::{discovery, problem};
use crate::context::parse_all;
use crate::{Context, Error, Result};
use serde::{Deserialize, Serialize};

/// The API server's version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ServerVersion {
    /// The 1 of 1.34.
    pub major: u32,
    /// The 34 of 1.34.
    pub minor: u32,
    /// Such as `v1.34.3`, perhaps with a vendor's suffix.
    pub git_version: String,
}

/// A kind that the API server has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ServedKind {
    /// Such as `apps/v1`.
    pub api_version: String,
    /// Such as `Deployment`.
    pub kind: String,
    /// The name in URLs, such as `deployments`.
    pub plural: String,
    /// Whether its objects have a namespace.
    pub namespaced: bool,
}

impl<C> Context<C> {
    /// The API server's version. The parent runs again when it changes.
    pub fn server_version(&self) -> Result<ServerVersion> {
        let answer = match self.host.stand_in() {
            Some(stand_in) => stand_in.server_version(),
            None => discovery::server_version().map_err(problem),
        };
        Ok(serde_json::from_str(&answer.map_err(|why| Error::retry(why.reason, why.message))?)?)
    }

    /// Every kind that is served. The parent runs again when any comes or goes, so prefer [`serves`](Self::serves).
    pub fn kinds(&self) -> Result<Vec<ServedKind>> {
        self.kinds_of("")
    }

    /// The kinds of one API version; none if it is not served. The parent runs again when they change.
    pub fn kinds_of(&self, api_version: &str) -> Result<Vec<ServedKind>> {
        let answer = match self.host.stand_in() {
            Some(stand_in) => stand_in.kinds(api_version),
            None => discovery::kinds(api_version).map_err(problem),
        };
        parse_all("served kind", answer.map_err(|why| Error::retry(why.reason, why.message))?)
    }

    /// Whether the cluster has this kind. The parent runs again when the kinds of that API version change.
    pub fn serves(&self, api_version: &str, kind: &str) -> Result<bool> {
        Ok(self.kinds_of(api_version)?.iter().any(|served| served.api_version == api_version && served.kind == kind))
    }
}
