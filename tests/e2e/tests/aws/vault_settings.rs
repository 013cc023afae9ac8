//! The vault calls that moto lacks, after the Backup service model and AWS's reported errors.

use crate::moto::Reply;
use std::collections::HashMap;
use windlass_e2e::*;

#[derive(Default)]
pub struct VaultSettings(HashMap<(String, String), Value>);

impl VaultSettings {
    /// `vault` is its description, and `setting` is `access-policy` or `notification-configuration`.
    pub fn answer(&mut self, method: &str, vault: &Value, setting: &str, body: &str) -> Reply {
        let key = (vault["BackupVaultName"].as_str().unwrap().to_owned(), setting.to_owned());
        let missing = || Reply::backup_error(400, "ResourceNotFoundException", "Failed reading the setting");
        match method {
            "GET" => self.0.get(&key).map_or_else(missing, Reply::ok),
            "DELETE" => self.0.remove(&key).map_or_else(missing, |_| Reply::ok(&json!({}))),
            _ => match stored(setting, &body.parse().unwrap()) {
                Ok(mut stored) => {
                    for member in ["BackupVaultName", "BackupVaultArn"] {
                        stored[member] = vault[member].clone();
                    }
                    self.0.insert(key, stored);
                    Reply::ok(&json!({}))
                }
                Err((code, message)) => Reply::backup_error(400, code, message),
            },
        }
    }

    pub fn forget(&mut self, vault: &str) {
        self.0.retain(|(name, _), _| name != vault);
    }
}

/// What a read returns: the same meaning, spelled differently.
fn stored(setting: &str, input: &Value) -> Result<Value, (&'static str, &'static str)> {
    if setting == "access-policy" {
        let policy = input["Policy"].as_str().and_then(|policy| policy.parse::<Value>().ok());
        let mut policy = policy.ok_or(("InvalidParameterValueException", "Provided policy is not valid JSON"))?;
        for statement in policy["Statement"].as_array_mut().into_iter().flatten() {
            if statement["Action"].is_string() {
                statement["Action"] = json!([statement["Action"]]);
            }
        }
        return Ok(json!({"Policy": format!("{policy:#}")}));
    }
    let (Some(topic), Some(events)) = (input["SNSTopicArn"].as_str(), input["BackupVaultEvents"].as_array()) else {
        return Err(("MissingParameterValueException", "SNSTopicArn and BackupVaultEvents are required"));
    };
    Ok(json!({"SNSTopicArn": topic, "BackupVaultEvents": events.iter().rev().collect::<Vec<_>>()}))
}
