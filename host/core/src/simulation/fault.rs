//! What can befall one request.

use crate::{
    api::{error::ApiError, request::Request},
    simulation::cluster::Cluster,
};
use bytes::Bytes;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RequestFault {
    Conflict,
    Throttled,
    ServerError,
    /// As when etcd times out, and commits all the same.
    ServerErrorAfterCommit,
    LostReply,
}

impl RequestFault {
    pub const ALL: [Self; 5] =
        [Self::Conflict, Self::Throttled, Self::ServerError, Self::ServerErrorAfterCommit, Self::LostReply];

    pub fn strike(self, cluster: &mut Cluster, request: &Request) -> Result<Bytes, ApiError> {
        if matches!(self, Self::ServerErrorAfterCommit | Self::LostReply) {
            // Whatever the answer was, nobody hears it.
            let _ = cluster.handle(request);
        }
        Err(match self {
            Self::Conflict => ApiError::rejected(409, "Conflict", "the object has been modified"),
            Self::Throttled => ApiError::rejected(429, "TooManyRequests", "too many requests"),
            Self::ServerError | Self::ServerErrorAfterCommit => {
                ApiError::rejected(500, "InternalError", "etcdserver: request timed out")
            }
            Self::LostReply => ApiError::NoAnswer("connection reset".into()),
        })
    }
}
