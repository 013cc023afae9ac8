//! The part of a spec that Deployments and Rollouts have in common.

use serde::Deserialize;
use windlass_sdk::k8s_openapi::apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString};
use windlass_sdk::serde_json::Value;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub replicas: i64,
    pub selector: LabelSelector,
    pub template: Value,
    pub strategy: Strategy,
    pub min_ready_seconds: i64,
    pub progress_deadline_seconds: Option<i64>,
    pub revision_history_limit: Option<usize>,
    pub paused: bool,
}

/// The API server's defaults, for rendering without one.
impl Default for Spec {
    fn default() -> Self {
        Self {
            replicas: 1,
            selector: LabelSelector::default(),
            template: Value::Null,
            strategy: Strategy::default(),
            min_ready_seconds: 0,
            progress_deadline_seconds: Some(600),
            revision_history_limit: Some(10),
            paused: false,
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    #[serde(rename = "type")]
    pub kind: StrategyKind,
    pub rolling_update: RollingUpdate,
    /// Left to the rollout plugin to read.
    pub blue_green: Value,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
pub enum StrategyKind {
    #[default]
    RollingUpdate,
    Recreate,
    /// Rollouts only.
    BlueGreen,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollingUpdate {
    pub max_surge: IntOrString,
    pub max_unavailable: IntOrString,
}

impl Default for RollingUpdate {
    fn default() -> Self {
        Self { max_surge: IntOrString::String("25%".into()), max_unavailable: IntOrString::String("25%".into()) }
    }
}

/// How many Pods there should be, and how far a rollout may stray from that.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    pub replicas: i64,
    pub max_total: i64,
    pub min_available: i64,
}

impl Spec {
    pub fn bounds(&self) -> Result<Bounds, String> {
        let replicas = self.replicas;
        let (mut surge, mut unavailable) = (0, 0);
        if self.strategy.kind == StrategyKind::RollingUpdate {
            surge = share(&self.strategy.rolling_update.max_surge, replicas, 99)?;
            unavailable = share(&self.strategy.rolling_update.max_unavailable, replicas, 0)?;
            if surge == 0 && unavailable == 0 {
                unavailable = 1;
            }
        }
        let max_total = (replicas + surge).min(i32::MAX.into());
        Ok(Bounds { replicas, max_total, min_available: (replicas - unavailable).max(0) })
    }

    /// The progress deadline in seconds. The largest value means that there is none.
    pub fn deadline(&self) -> Option<i64> {
        self.progress_deadline_seconds.filter(|seconds| *seconds < i32::MAX.into())
    }
}

/// A count, or a percentage of `total`. `rounding` is 99 to round up and 0 to round down.
fn share(value: &IntOrString, total: i64, rounding: i64) -> Result<i64, String> {
    match value {
        IntOrString::Int(count) => u32::try_from(*count).map(i64::from).map_err(|_| format!("{count} is negative")),
        IntOrString::String(text) => text
            .strip_suffix('%')
            .and_then(|digits| digits.parse::<u32>().ok())
            .map(|percent| (total.saturating_mul(percent.into()) + rounding) / 100)
            .ok_or_else(|| format!("{text:?} is neither a count nor a percentage")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use windlass_sdk::serde_json::json;

    fn bounds(replicas: i64, surge: Value, unavailable: Value) -> Result<(i64, i64), String> {
        let strategy = json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
        let spec: Spec =
            windlass_sdk::serde_json::from_value(json!({"replicas": replicas, "strategy": strategy})).unwrap();
        spec.bounds().map(|bounds| (bounds.min_available, bounds.max_total))
    }

    #[test]
    fn surge_rounds_up_and_unavailable_down() {
        assert_eq!(bounds(10, json!("25%"), json!("25%")), Ok((8, 13)));
        assert_eq!(bounds(1, json!("25%"), json!("25%")), Ok((1, 2)));
    }

    #[test]
    fn a_rollout_always_has_room_to_move() {
        assert_eq!(bounds(3, json!(0), json!("10%")), Ok((2, 3)));
    }

    #[test]
    fn bounds_stay_in_range() {
        assert_eq!(bounds(2, json!(i32::MAX), json!(5)), Ok((0, i32::MAX.into())));
    }

    #[test]
    fn a_bad_value_is_named() {
        assert_eq!(bounds(2, json!("two"), json!(0)), Err("\"two\" is neither a count nor a percentage".into()));
        assert_eq!(bounds(2, json!(1), json!(-1)), Err("-1 is negative".into()));
    }
}
