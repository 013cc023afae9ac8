use crate::role::IamRole;
use windlass_sdk::external::SubResource;
use windlass_sdk::prelude::*;

/// The spec field is `permissions_boundary: Option<String>`.
pub fn permissions_boundary() -> SubResource<IamRole> {
    SubResource::<IamRole>::singleton(
        "permissionsBoundary",
        |role, at| {
            let answer = role.api.read("GetRole", &[("RoleName", at.key)])?;
            match answer.child("Role")?.child("PermissionsBoundary") {
                Ok(boundary) => Ok(boundary.text("PermissionsBoundaryArn")?.into()),
                Err(_) => Ok(Value::Null),
            }
        },
        |role, at, arn| {
            let boundary = ("PermissionsBoundary", arn.as_str().unwrap_or_default());
            role.api.write("PutRolePermissionsBoundary", &[("RoleName", at.key), boundary])
        },
        |role, at| role.api.write("DeleteRolePermissionsBoundary", &[("RoleName", at.key)]),
    )
    .not_found(&["NoSuchEntity"])
}
