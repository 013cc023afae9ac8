//! BackupVault: a vault with its access policy, notifications and lock.

use crate::api::{Service, escape, text, unreadable};
use crate::lifecycle::{self, AwsKind, IN_USE, OWNER_TAG, Status};
use crate::{Config, policy};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use windlass_sdk::external::{ApiError, ApiResult, At, Found, Manager, Remote, SubResource};
use windlass_sdk::jiff::Timestamp;
use windlass_sdk::prelude::*;
use windlass_sdk::serde_json::Map;

const NOT_FOUND: &[&str] = &["ResourceNotFoundException"];

/// An AWS Backup vault.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackupVault {
    /// The vault's name in AWS. It cannot change.
    #[schemars(pattern(r"^[a-zA-Z0-9_-]{2,50}$"))]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "name is immutable"}]))]
    name: String,
    /// The ARN of the KMS key that protects the backups. It cannot change.
    #[serde(rename = "encryptionKeyARN")]
    #[schemars(length(min = 1, max = 2048))]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "the key is immutable"}]))]
    encryption_key_arn: Option<String>,
    /// The vault's tags. Others are removed.
    tags: Option<BTreeMap<String, String>>,
    /// The vault's resource policy, as JSON text.
    access_policy: Option<String>,
    /// Where the vault's events are sent.
    notifications: Option<Notifications>,
    /// Limits on how long backups are kept.
    lock_configuration: Option<Lock>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Notifications {
    /// The SNS topic.
    #[serde(rename = "snsTopicARN")]
    sns_topic_arn: String,
    /// Such as BACKUP_JOB_COMPLETED.
    backup_vault_events: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Lock {
    /// The shortest retention that a backup may have.
    min_retention_days: Option<i64>,
    /// The longest retention that a backup may have.
    max_retention_days: Option<i64>,
    /// After this many days, 3 or more, the lock is permanent. AWS does not report it, so changing it alone does nothing.
    changeable_for_days: Option<i64>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    creation_date: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    encryption_key_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    locked: Option<bool>,
    /// When the lock becomes permanent.
    #[serde(skip_serializing_if = "Option::is_none")]
    lock_date: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    min_retention_days: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_retention_days: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    number_of_recovery_points: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    vault_type: Option<String>,
}

impl CustomResource for BackupVault {
    const API_VERSION: &str = crate::API_VERSION;
    const KIND: &str = "BackupVault";
    type Status = Status<Details>;

    fn crd(crd: Crd) -> Crd {
        lifecycle::columns(crd)
    }
}

impl AwsKind for BackupVault {
    type Remote = Vault;
    type Details = Details;

    fn manager(object: &Object<Self>, context: &Context<Config>) -> Manager<Vault> {
        let vault = Vault {
            api: Service::backup(context.config()),
            name: object.spec.name.clone(),
            has_own_key: object.spec.encryption_key_arn.is_some(),
            now: context.now(),
        };
        let manager = lifecycle::new_manager(object, vault);
        manager.sub_resource(access_policy()).sub_resource(notifications()).sub_resource(lock())
    }

    fn details(Found { details: vault, .. }: &Found) -> Details {
        Details {
            creation_date: time(&vault["CreationDate"]).map(|time| time.to_string()),
            encryption_key_type: vault["EncryptionKeyType"].as_str().map(Into::into),
            locked: vault["Locked"].as_bool(),
            lock_date: time(&vault["LockDate"]).map(|time| time.to_string()),
            min_retention_days: vault["MinRetentionDays"].as_i64(),
            max_retention_days: vault["MaxRetentionDays"].as_i64(),
            number_of_recovery_points: vault["NumberOfRecoveryPoints"].as_i64(),
            vault_type: vault["VaultType"].as_str().map(Into::into),
        }
    }
}

fn access_policy() -> SubResource<Vault> {
    fn url(at: &At<'_>) -> String {
        path(at.key, "/access-policy")
    }
    SubResource::<Vault>::singleton(
        "accessPolicy",
        |vault, at| Ok(vault.api.get(&url(at))?["Policy"].take()),
        |vault, at, policy| vault.api.put(&url(at), &json!({"Policy": policy})),
        |vault, at| vault.api.delete(&url(at)),
    )
    .normalize(policy::meaning)
    .not_found(NOT_FOUND)
}

fn notifications() -> SubResource<Vault> {
    fn url(at: &At<'_>) -> String {
        path(at.key, "/notification-configuration")
    }
    SubResource::<Vault>::singleton(
        "notifications",
        |vault, at| Ok(pick(&vault.api.get(&url(at))?, ["SNSTopicArn", "BackupVaultEvents"])),
        |vault, at, notifications| vault.api.put(&url(at), notifications),
        |vault, at| vault.api.delete(&url(at)),
    )
    .rename("snsTopicARN", "SNSTopicArn")
    .rename("backupVaultEvents", "BackupVaultEvents")
    .normalize(|notifications| {
        let events = notifications["backupVaultEvents"].as_array().into_iter().flatten();
        json!([notifications["snsTopicARN"], events.map(Value::as_str).collect::<BTreeSet<_>>()])
    })
    .not_found(NOT_FOUND)
}

fn lock() -> SubResource<Vault> {
    SubResource::<Vault>::singleton(
        "lockConfiguration",
        // The lock has no read of its own.
        |_, At { parent, .. }| match parent.details["Locked"].as_bool() {
            Some(true) => Ok(pick(&parent.details, ["MinRetentionDays", "MaxRetentionDays"])),
            _ => Ok(Value::Null),
        },
        |vault, at, lock| vault.api.put(&path(at.key, "/vault-lock"), lock),
        |vault, at| vault.api.delete(&path(at.key, "/vault-lock")),
    )
    .rename("minRetentionDays", "MinRetentionDays")
    .rename("maxRetentionDays", "MaxRetentionDays")
    .rename("changeableForDays", "ChangeableForDays")
    .ignore("changeableForDays")
    .not_found(NOT_FOUND)
    .goes_with_parent(|vault, found| time(&found.details["LockDate"]).is_some_and(|permanent| permanent <= vault.now))
}

pub struct Vault {
    api: Service,
    name: String,
    has_own_key: bool,
    now: Timestamp,
}

impl Vault {
    fn is_listed(&self) -> ApiResult<bool> {
        let mut listed = false;
        for page in self.api.get_pages("/backup-vaults/")? {
            let vaults = page["BackupVaultList"].as_array().ok_or_else(|| unreadable("it has no BackupVaultList"))?;
            listed |= vaults.iter().any(|vault| vault["BackupVaultName"] == self.name);
        }
        Ok(listed)
    }

    fn tags(&self, arn: &str) -> ApiResult<Map<String, Value>> {
        let pages = self.api.get_pages(&format!("/tags/{}/", escape(arn)))?;
        Ok(pages.iter().filter_map(|page| page["Tags"].as_object().cloned()).flatten().collect())
    }

    fn tag(&self, arn: &str, tags: Map<String, Value>) -> ApiResult<()> {
        if tags.is_empty() { Ok(()) } else { self.api.post(&format!("/tags/{}", escape(arn)), &json!({"Tags": tags})) }
    }

    fn untag(&self, arn: &str, keys: &[&str]) -> ApiResult<()> {
        if keys.is_empty() {
            Ok(())
        } else {
            self.api.post(&format!("/untag/{}", escape(arn)), &json!({"TagKeyList": keys}))
        }
    }
}

impl Remote for Vault {
    fn name(&self) -> &str {
        &self.name
    }

    fn get(&self) -> ApiResult<Option<Found>> {
        let details = match self.api.get(&path(&self.name, "")) {
            Err(error) if NOT_FOUND.contains(&error.code.as_str()) => return Ok(None),
            // AWS gives this both for a vault that is missing and for one that may not be read.
            Err(error) if error.code == "AccessDeniedException" && !self.is_listed()? => return Ok(None),
            other => other?,
        };
        let id = text(&details, "BackupVaultArn")?.to_owned();
        let mut tags = self.tags(&id)?;
        let owner = tags.remove(OWNER_TAG).and_then(|owner| owner.as_str().map(String::from));
        // AWS's own tags cannot be changed.
        tags.retain(|key, _| !key.starts_with("aws:"));
        let mut fields = Map::from_iter([("tags".into(), tags.into())]);
        if self.has_own_key {
            fields.insert("encryptionKeyARN".into(), details["EncryptionKeyArn"].clone());
        }
        Ok(Some(Found { id, owner, fields, details }))
    }

    fn create(&self, spec: &Value, owner: &str) -> ApiResult<()> {
        let mut tags = wanted_tags(&spec["tags"])?;
        tags.insert(OWNER_TAG.into(), owner.into());
        let mut vault = json!({"BackupVaultTags": tags, "CreatorRequestId": owner});
        if self.has_own_key {
            vault["EncryptionKeyArn"] = spec["encryptionKeyARN"].clone();
        }
        self.api.put(&path(&self.name, ""), &vault)
    }

    fn update(&self, found: &Found, field: &str, value: &Value) -> ApiResult<()> {
        let observed = &found.fields[field];
        if field != "tags" {
            return Err(ApiError::terminal("Immutable", format!("{field} is {observed} in AWS and cannot change")));
        }
        let mut wanted = wanted_tags(value)?;
        let keys = observed.as_object().into_iter().flat_map(Map::keys);
        let unwanted: Vec<_> = keys.filter(|key| !wanted.contains_key(*key)).map(String::as_str).collect();
        wanted.retain(|key, value| observed[key] != *value);
        self.untag(&found.id, &unwanted)?;
        self.tag(&found.id, wanted)
    }

    fn set_owner(&self, found: &Found, owner: Option<&str>) -> ApiResult<()> {
        match owner {
            Some(owner) => self.tag(&found.id, Map::from_iter([(OWNER_TAG.into(), owner.into())])),
            None => self.untag(&found.id, &[OWNER_TAG]),
        }
    }

    fn check_delete(&self, found: &Found) -> ApiResult<()> {
        match found.details["NumberOfRecoveryPoints"].as_u64() {
            Some(count @ 1..) => Err(ApiError::terminal(IN_USE, format!("the vault holds {count} recovery points"))),
            _ => Ok(()),
        }
    }

    fn delete(&self, _: &Found) -> ApiResult<()> {
        self.api.delete(&path(&self.name, ""))
    }
}

/// A spec that could set the owner's tag could hand the vault to another object.
fn wanted_tags(tags: &Value) -> ApiResult<Map<String, Value>> {
    match tags.as_object().cloned().unwrap_or_default() {
        tags if tags.contains_key(OWNER_TAG) => {
            Err(ApiError::terminal("InvalidSpec", format!("{OWNER_TAG} is reserved")))
        }
        tags => Ok(tags),
    }
}

fn path(vault: &str, rest: &str) -> String {
    format!("/backup-vaults/{}{rest}", escape(vault))
}

/// Only these members, so that one that AWS adds later is not taken for drift.
fn pick<const N: usize>(answer: &Value, members: [&str; N]) -> Value {
    members.into_iter().map(|member| (member, answer[member].clone())).collect()
}

fn time(seconds: &Value) -> Option<Timestamp> {
    Timestamp::from_second(seconds.as_f64()? as i64).ok()
}
