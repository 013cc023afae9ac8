//! The authorities that the API server is told to trust. Replicas change over to a new one at different moments, so
//! an old one stays for a while.

use serde_json::Value;
use windlass_core::k8s::json;

/// Longer than a kubelet takes to show every replica a renewed Secret.
const OVERLAP_MS: u64 = 10 * 60_000;
const MAX_AUTHORITIES: usize = 8;
pub const ANNOTATION: &str = "windlass.dev/trusted";

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Bundle {
    /// In PEM, oldest first.
    pub authorities: Vec<String>,
    changed_ms: u64,
}

impl Bundle {
    pub fn of(secret: &Value) -> Self {
        serde_json::from_str(json::text(&secret["metadata"]["annotations"][ANNOTATION])).unwrap_or_default()
    }

    /// `needed` are those of the certificate that a replica serves, and of the one that it is about to.
    pub fn with(mut self, needed: &[&str], now_ms: u64) -> Self {
        for authority in needed.iter().filter(|authority| !authority.is_empty()) {
            if !self.authorities.iter().any(|known| known == authority) {
                self.authorities.push((*authority).into());
                self.changed_ms = now_ms;
            }
        }
        if now_ms.saturating_sub(self.changed_ms) > OVERLAP_MS || self.authorities.len() > MAX_AUTHORITIES {
            self.authorities.retain(|known| needed.contains(&known.as_str()));
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_authority_is_trusted_until_every_replica_has_had_time_to_leave_it() {
        let both = Bundle::default().with(&["old", ""], 0).with(&["old", "new"], 5 * OVERLAP_MS);
        assert_eq!(both.authorities, ["old", "new"]);
        for needed in ["old", "new"] {
            assert_eq!(both.clone().with(&[needed], 6 * OVERLAP_MS), both);
        }
        assert_eq!(both.with(&["new"], 6 * OVERLAP_MS + 1).authorities, ["new"]);
    }
}
