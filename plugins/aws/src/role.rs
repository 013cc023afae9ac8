//! Role: an IAM role with its inline policies.

use crate::api::{Service, unescape};
use crate::lifecycle::{self, AwsKind, IN_USE, OWNER_TAG, Status};
use crate::{Config, policy};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use windlass_sdk::external::{ApiError, ApiResult, Found, Manager, Remote, SubResource};
use windlass_sdk::jiff::SignedDuration;
use windlass_sdk::prelude::*;
use windlass_sdk::serde_json::Map;

const NOT_FOUND: &str = "NoSuchEntity";
const TRUST_POLICY: &str = "assumeRolePolicyDocument";

/// An AWS IAM role.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Role {
    /// The role's name in AWS. It cannot change.
    #[schemars(pattern(r"^[a-zA-Z0-9_+=,.@-]{1,64}$"))]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "name is immutable"}]))]
    name: String,
    /// Who may assume the role, as JSON text. It may be left out only to adopt a role.
    assume_role_policy_document: Option<String>,
    /// Policy documents as JSON text, by name. Others are removed.
    inline_policies: Option<BTreeMap<String, String>>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    create_date: Option<String>,
    #[serde(rename = "roleID", skip_serializing_if = "Option::is_none")]
    role_id: Option<String>,
}

impl CustomResource for Role {
    const API_VERSION: &str = crate::API_VERSION;
    const KIND: &str = "Role";
    type Status = Status<Details>;

    fn crd(crd: Crd) -> Crd {
        // `kubectl get roles` means RBAC's.
        lifecycle::columns(crd).short_name("iamrole")
    }
}

impl AwsKind for Role {
    type Remote = IamRole;
    type Details = Details;
    const SETTLING: SignedDuration = SignedDuration::from_secs(10);

    fn manager(object: &Object<Self>, context: &Context<Config>) -> Manager<IamRole> {
        let role = IamRole { api: Service::iam(context.config()), name: object.spec.name.clone() };
        lifecycle::new_manager(object, role).sub_resource(inline_policies())
    }

    fn details(found: &Found) -> Details {
        let text = |member: &str| found.details[member].as_str().map(String::from);
        Details { create_date: text("CreateDate"), role_id: text("RoleId") }
    }
}

fn inline_policies() -> SubResource<IamRole> {
    SubResource::<IamRole>::collection(
        "inlinePolicies",
        |role, at| {
            let pages = match role.api.read_pages("ListRolePolicies", &[("RoleName", at.key)]) {
                // It is the role that is missing here, which says nothing of its policies.
                Err(error) if error.code == NOT_FOUND => return Err(ApiError::lagging("NoSuchRole", error.message)),
                pages => pages?,
            };
            Ok(pages.iter().flat_map(|page| page.members("PolicyNames")).map(|name| name.text.clone()).collect())
        },
        |role, at| {
            let policy = role.api.read("GetRolePolicy", &[("RoleName", at.key), ("PolicyName", at.item)])?;
            unescape(policy.text("PolicyDocument")?)
        },
        |role, at, document| {
            let document = ("PolicyDocument", document.as_str().unwrap_or_default());
            role.api.write("PutRolePolicy", &[("RoleName", at.key), ("PolicyName", at.item), document])
        },
        |role, at| role.api.write("DeleteRolePolicy", &[("RoleName", at.key), ("PolicyName", at.item)]),
    )
    .normalize(policy::meaning)
    .not_found(&[NOT_FOUND])
}

pub struct IamRole {
    pub api: Service,
    pub name: String,
}

impl Remote for IamRole {
    fn name(&self) -> &str {
        &self.name
    }

    fn get(&self) -> ApiResult<Option<Found>> {
        let answer = match self.api.read("GetRole", &[("RoleName", &self.name)]) {
            Err(error) if error.code == NOT_FOUND => return Ok(None),
            other => other?,
        };
        let role = answer.child("Role")?;
        let owner = role.members("Tags").iter().find(|tag| tag.text("Key") == Ok(OWNER_TAG));
        Ok(Some(Found {
            id: role.text("Arn")?.into(),
            owner: owner.map(|tag| tag.text("Value").map(String::from)).transpose()?,
            fields: Map::from_iter([(TRUST_POLICY.into(), unescape(role.text("AssumeRolePolicyDocument")?)?)]),
            details: json!({"CreateDate": role.text("CreateDate").ok(), "RoleId": role.text("RoleId").ok()}),
        }))
    }

    fn create(&self, spec: &Value, owner: &str) -> ApiResult<()> {
        let trust = ("AssumeRolePolicyDocument", trust_policy(&spec[TRUST_POLICY])?);
        let [key, value] = owner_tag(owner);
        self.api.write("CreateRole", &[("RoleName", &self.name), trust, key, value])
    }

    fn update(&self, _: &Found, _: &str, trust: &Value) -> ApiResult<()> {
        self.api.write("UpdateAssumeRolePolicy", &[("RoleName", &self.name), ("PolicyDocument", trust_policy(trust)?)])
    }

    fn set_owner(&self, _: &Found, owner: Option<&str>) -> ApiResult<()> {
        match owner.map(owner_tag) {
            Some([key, value]) => self.api.write("TagRole", &[("RoleName", &self.name), key, value]),
            None => self.api.write("UntagRole", &[("RoleName", &self.name), ("TagKeys.member.1", OWNER_TAG)]),
        }
    }

    fn check_delete(&self, _: &Found) -> ApiResult<()> {
        for (action, list, what) in [
            ("ListAttachedRolePolicies", "AttachedPolicies", "has managed policies attached"),
            ("ListInstanceProfilesForRole", "InstanceProfiles", "is in an instance profile"),
        ] {
            if self
                .api
                .read_pages(action, &[("RoleName", &self.name)])?
                .iter()
                .any(|page| !page.members(list).is_empty())
            {
                return Err(ApiError::terminal(IN_USE, format!("the role {what}")));
            }
        }
        Ok(())
    }

    fn delete(&self, _: &Found) -> ApiResult<()> {
        self.api.write("DeleteRole", &[("RoleName", &self.name)])
    }

    fn normalize(_: &str, trust: &Value) -> Value {
        policy::meaning(trust)
    }
}

fn trust_policy(value: &Value) -> ApiResult<&str> {
    value.as_str().ok_or_else(|| ApiError::terminal("InvalidSpec", format!("{TRUST_POLICY} is required")))
}

fn owner_tag(owner: &str) -> [(&str, &str); 2] {
    [("Tags.member.1.Key", OWNER_TAG), ("Tags.member.1.Value", owner)]
}
