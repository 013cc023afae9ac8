//! How wary the host is of a new version or config.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use std::{num::NonZeroU32, time::Duration};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct UpgradePolicy {
    /// With `false`, a new version takes over all parents at once, unchecked.
    pub gate: bool,
    /// The share of parents that may newly fail, in the shadow run and in the roll-out.
    pub max_failing_percent: Percent,
    /// The share of any one kind's children that may be deleted or recreated, and of parents that may be detached.
    pub max_deleted_percent: Percent,
    /// This many deletes, or detached parents, pass whatever their share.
    pub free_deletes: u32,
    /// Parents in the first batch. Each batch is four times the last.
    pub first_batch: NonZeroU32,
    /// How long a batch is watched after it has settled.
    #[serde(serialize_with = "write_duration", deserialize_with = "read_duration")]
    #[schemars(with = "String")]
    pub pause: Duration,
    /// How long a batch may go without progress before its unsettled parents count as failing.
    #[serde(serialize_with = "write_duration", deserialize_with = "read_duration")]
    #[schemars(with = "String")]
    pub batch_timeout: Duration,
    /// Approves one held version: by the digest of its code and config that its hold gives, or by that of its component.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approve: Option<String>,
    /// The reasons that `approve` waives. By default, all but RolloutFailed and RolledBack.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waive: Option<Vec<String>>,
}

impl Default for UpgradePolicy {
    fn default() -> Self {
        Self {
            gate: true,
            max_failing_percent: Percent(0),
            max_deleted_percent: Percent(10),
            free_deletes: 1,
            first_batch: NonZeroU32::MIN,
            pause: Duration::from_secs(2),
            batch_timeout: Duration::from_secs(600),
            approve: None,
            waive: None,
        }
    }
}

impl UpgradePolicy {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "u32")]
#[schemars(inline, extend("maximum" = 100))]
pub struct Percent(u32);

impl TryFrom<u32> for Percent {
    type Error = String;

    fn try_from(percent: u32) -> Result<Self, String> {
        if percent <= 100 { Ok(Self(percent)) } else { Err(format!("{percent} is not a percentage from 0 to 100")) }
    }
}

impl Percent {
    pub fn is_exceeded(self, part: usize, whole: usize) -> bool {
        part * 100 > whole * self.0 as usize
    }
}

fn write_duration<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&humantime::format_duration(*duration))
}

fn read_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let text = String::deserialize(deserializer)?;
    humantime::parse_duration(&text)
        .ok()
        .filter(|duration| *duration <= Duration::from_hours(24))
        .ok_or_else(|| D::Error::custom(format!("{text:?} is not a duration of at most 24h, such as 30s")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_share_at_the_limit_passes() {
        assert!(!Percent(10).is_exceeded(20, 200) && Percent(10).is_exceeded(21, 200));
        assert!(!Percent(0).is_exceeded(0, 0) && Percent(0).is_exceeded(1, 10_000));
        assert!(!Percent(100).is_exceeded(7, 7));
    }

    #[test]
    fn settings_out_of_range_are_refused() {
        for policy in [
            json!({"maxDeletedPercent": 101}),
            json!({"maxFailingPercent": -1}),
            json!({"firstBatch": 0}),
            json!({"pause": "5"}),
            json!({"batchTimeout": "999years"}),
            json!({"gates": false}),
        ] {
            assert!(serde_json::from_value::<UpgradePolicy>(policy.clone()).is_err(), "{policy}");
        }
    }
}
