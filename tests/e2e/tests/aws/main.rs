//! The AWS plugin and granted HTTP, against moto on loopback.

mod consistency;
mod dry_run;
mod faults;
mod front;
mod grants;
mod moto;
mod ownership;
mod proxy;
mod role;
mod vault;
mod vault_settings;

use front::Front;
use moto::Moto;
use windlass_e2e::*;

const VAULT: &str = "aws.windlass.dev/v1alpha1/BackupVault";
const ROLE: &str = "aws.windlass.dev/v1alpha1/Role";
const OWNER_TAG: &str = "windlass.dev/owner-uid";

/// A host with the plugin, and one object, called `it`, whose resource has the namespace's name.
struct Setup {
    host: Host,
    aws: Front,
    ns: Namespace,
}

fn aws_host(ns: &Namespace, endpoint: &str, granted: &str, resync_seconds: u64) -> HostBuilder {
    let spec = json!({
        "config": {"region": "us-west-2", "endpoint": endpoint, "resyncSeconds": resync_seconds},
        "grants": {"http": [{"origin": granted, "sign": "aws-sigv4"}]},
        "limits": {"timeout": "100s"},
    });
    let host = ns.host().plugin("aws").document("aws", &spec);
    host.env("AWS_ACCESS_KEY_ID", "dummy").env("AWS_SECRET_ACCESS_KEY", "dummy")
}

impl Setup {
    /// With no resync, so that only the plugin's own requeues and retries move things on.
    fn new(name: &str) -> Self {
        Self::with_resync(name, 36_000)
    }

    fn with_resync(name: &str, seconds: u64) -> Self {
        let (ns, aws) = (Cluster::shared().namespace(name), Front::start());
        Self { host: aws_host(&ns, &aws.url, &aws.url, seconds).start(), aws, ns }
    }

    fn name(&self) -> &str {
        &self.ns.name
    }

    fn create(&self, kind: &str, annotations: Value, spec: Value) -> Value {
        self.ns.create(&object(kind, self.name(), annotations, spec))
    }

    #[track_caller]
    fn wait_until(&self, kind: &str, condition: &str) -> Value {
        self.ns.wait_for(kind, "it", |object| has_condition(object, condition, "True"))
    }

    #[track_caller]
    fn wait_for_reason(&self, kind: &str, type_: &str, reason: &str) -> Value {
        self.ns.wait_for(kind, "it", |it| has_condition(it, type_, "True") && condition(it, type_)["reason"] == reason)
    }

    /// The mutating calls that a change of the spec leads to.
    #[track_caller]
    fn change(&self, kind: &str, spec: Value) -> Vec<String> {
        self.ns.patch(kind, "it", &json!({"spec": spec}));
        self.wait_until(kind, "Ready");
        self.aws.take_changes()
    }

    /// The mutating calls that deleting the object leads to.
    #[track_caller]
    fn delete(&self, kind: &str) -> Vec<String> {
        self.ns.delete(kind, "it");
        self.ns.wait_until_gone(kind, "it");
        self.aws.take_changes()
    }

    /// The mutating calls of at least two whole passes. It needs a short resync.
    #[track_caller]
    fn changes_over_resyncs(&self) -> Vec<String> {
        let passes = self.host.passes();
        eventually("two resyncs", || self.host.passes() >= passes + 3);
        self.aws.take_changes()
    }

    /// An IAM call on the role, behind the plugin's back.
    #[track_caller]
    fn iam(&self, action: &str, parameters: &[(&str, &str)]) -> String {
        Moto::shared().iam(action, &[&[("RoleName", self.name())], parameters].concat()).success()
    }

    /// A Backup call on the vault, behind the plugin's back.
    #[track_caller]
    fn backup(&self, method: &str, rest: &str, body: Value) -> Value {
        self.aws.backup(method, &format!("/backup-vaults/{}{rest}", self.name()), &body).json()
    }

    fn tags_path(&self) -> String {
        format!("/tags/{}", self.backup("GET", "", Value::Null)["BackupVaultArn"].as_str().unwrap())
    }

    fn vault_tags(&self) -> Value {
        Moto::shared().backup("GET", &self.tags_path(), &Value::Null).json()["Tags"].take()
    }

    fn exists(&self, kind: &str) -> bool {
        let reply = match kind {
            ROLE => Moto::shared().iam("GetRole", &[("RoleName", self.name())]),
            _ => Moto::shared().backup("GET", &format!("/backup-vaults/{}", self.name()), &Value::Null),
        };
        assert!(reply.status < 500, "{reply:?}");
        reply.status == 200
    }
}

fn object(kind: &str, name: &str, annotations: Value, mut spec: Value) -> Value {
    let (api_version, kind) = kind.rsplit_once('/').unwrap();
    spec["name"] = name.into();
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "it", "annotations": annotations}, "spec": spec})
}

fn policy(action: &str) -> String {
    json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": action, "Resource": "*"}]}).to_string()
}

fn trust(service: &str) -> String {
    let statement = json!({"Effect": "Allow", "Principal": {"Service": service}, "Action": "sts:AssumeRole"});
    json!({"Version": "2012-10-17", "Statement": [statement]}).to_string()
}

fn role_spec() -> Value {
    json!({"assumeRolePolicyDocument": trust("ec2.amazonaws.com"), "inlinePolicies": {"read": policy("s3:GetObject")}})
}

fn vault_spec() -> Value {
    json!({
        "tags": {"team": "storage", "tier": "gold", "zone": "a b/c"},
        "accessPolicy": policy("backup:CopyIntoBackupVault"),
        "notifications": {
            "snsTopicARN": "arn:aws:sns:us-west-2:123456789012:backups",
            "backupVaultEvents": ["RESTORE_JOB_COMPLETED", "BACKUP_JOB_COMPLETED"],
        },
        "lockConfiguration": {"minRetentionDays": 7, "maxRetentionDays": 30, "changeableForDays": 3},
    })
}
