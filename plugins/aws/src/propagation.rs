//! AWS is eventually consistent. The object's status remembers what was written, so that a stale read is known for one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use windlass_sdk::external::{Expected, Progress, Report};
use windlass_sdk::jiff::{SignedDuration, Timestamp};

/// How long a new resource may take to show at all.
const APPEARING: SignedDuration = SignedDuration::from_secs(120);
const RECHECK: Duration = Duration::from_secs(5);

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LastWrite {
    time: String,
    /// The generation that was written in full. Unset after a create or an adoption, until the settings are in place.
    #[serde(skip_serializing_if = "Option::is_none")]
    generation: Option<i64>,
}

/// What one pass knows of the object's past.
pub struct Memory {
    pub last_write: Option<LastWrite>,
    pub generation: Option<i64>,
    pub born_at: Option<Timestamp>,
    /// When it was deleted, if a create may have gone out that its status does not show.
    pub interrupted_at: Option<Timestamp>,
    pub settling: SignedDuration,
    pub now: Timestamp,
}

impl Memory {
    pub fn expected(&self) -> Expected {
        match (&self.last_write, self.doubt_left()) {
            (Some(write), Some(_)) if write.generation == self.generation => Expected::Spec,
            (_, Some(_)) => Expected::Parent,
            _ if self.left(self.interrupted_at, self.settling).is_some() => Expected::Parent,
            _ => Expected::Nothing,
        }
    }

    /// Repairs of drift are not remembered, or a lasting one would be repeated at each second look.
    pub fn after(&self, report: &Report) -> Self {
        let write = |generation| Some(LastWrite { time: self.now.to_string(), generation });
        let written = self.last_write.as_ref().map(|write| write.generation);
        let is_news = report.adopted || written == Some(None) || (report.changed && written != Some(self.generation));
        let last_write = match &report.result {
            Ok(Progress::Synced) if is_news => write(self.generation),
            Ok(Progress::Created) => write(None),
            // The create was refused, as the resource exists.
            Ok(Progress::Propagating) if self.expected() == Expected::Nothing => write(None),
            _ if report.adopted => write(None),
            _ => self.last_write.clone(),
        };
        Self { last_write, ..*self }
    }

    /// When to read again, where the outcome may rest on a stale read.
    pub fn second_look(&self, report: &Report) -> Option<Duration> {
        match &report.result {
            Ok(Progress::Synced) => self.doubt_left(),
            // Whoever made or released the resource may have done so just before this object was created.
            Err(error) if ["NotOwned", "NothingToAdopt"].contains(&error.code.as_str()) => {
                self.left(self.born_at, APPEARING).map(|_| RECHECK)
            }
            _ => None,
        }
    }

    fn doubt_left(&self) -> Option<Duration> {
        let write = self.last_write.as_ref()?;
        self.left(write.time.parse().ok(), if write.generation.is_some() { self.settling } else { APPEARING })
    }

    /// A start far in the future, as from a wrong clock, does not hold anything up.
    fn left(&self, start: Option<Timestamp>, span: SignedDuration) -> Option<Duration> {
        let passed = self.now.duration_since(start?);
        (passed.abs() < span).then(|| (span - passed).unsigned_abs())
    }
}
