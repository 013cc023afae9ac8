//! Which of a guest's HTTP requests only read, and so may be sent in a dry run.

use http::{Method, Request, header::CONTENT_TYPE};
use url::form_urlencoded;

const FORM: &str = "application/x-www-form-urlencoded";
const READ_PREFIXES: [&str; 3] = ["Get", "List", "Describe"];
/// AWS services whose reads are POSTs, and all of whose actions with those prefixes change nothing.
const QUERY_SERVICES: [&str; 1] = ["iam"];

/// `aws_service` is what the host will sign the request for, if it will. No other service accepts that signature.
pub fn only_reads<B: AsRef<[u8]>>(request: &Request<B>, aws_service: Option<&str>) -> bool {
    let is_safe_method = matches!(*request.method(), Method::GET | Method::HEAD);
    let Some(service) = aws_service else { return is_safe_method };
    let (query, body) = (request.uri().query().unwrap_or_default(), request.body().as_ref());
    // In AWS's query protocol the action says what happens, whatever the method.
    let actions = aws_actions(query, body);
    let is_read = |action: &String| {
        READ_PREFIXES.iter().any(|prefix| action.starts_with(prefix)) && action.chars().all(char::is_alphanumeric)
    };
    if !actions.iter().all(is_read) || request.headers().contains_key("x-amz-target") {
        return false;
    }
    let media = request.headers().get(CONTENT_TYPE).and_then(|media| media.to_str().ok()?.split(';').next());
    let is_query_call = request.method() == Method::POST && request.uri().path() == "/" && media == Some(FORM);
    is_safe_method || (is_query_call && !actions.is_empty() && QUERY_SERVICES.contains(&service))
}

/// Every parameter that a server could take for the action's name.
pub fn aws_actions(query: &str, body: &[u8]) -> Vec<String> {
    let forms = [query.as_bytes(), body].into_iter().flat_map(|form| form.split(|byte| *byte == b';'));
    let names_action = |name: &str| ["Action", "Operation"].iter().any(|known| name.trim().eq_ignore_ascii_case(known));
    forms.flat_map(form_urlencoded::parse).filter(|(name, _)| names_action(name)).map(|(_, to)| to.into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(line: &str, body: &'static str) -> Request<&'static str> {
        let (method, target) = line.split_once(' ').unwrap();
        let head = Request::builder().method(method).uri(format!("https://api.test{target}"));
        head.header(CONTENT_TYPE, format!("{FORM}; charset=utf-8")).body(body).unwrap()
    }

    #[test]
    fn the_method_decides_unless_aws_goes_by_the_action() {
        let iam = Some("iam");
        for (line, body, service, expected) in [
            ("GET /?Action=DeleteRole", "", None, true),
            ("HEAD /", "", None, true),
            ("POST /", "Action=GetRole", None, false),
            ("GET /backup-vaults/a", "", Some("backup"), true),
            ("PUT /backup-vaults/a", "", Some("backup"), false),
            ("POST /", "Action=GetRole&Version=2010-05-08&RoleName=Action%3DDelete", iam, true),
            ("POST /", "Version=2010-05-08&Action=ListRolePolicies", iam, true),
            ("GET /?Action=GetRole", "", iam, true),
            ("POST /", "Action=GetSessionToken", Some("sts"), false),
            ("POST /", "Action=CreateRole&RoleName=GetRole", iam, false),
            ("POST /", "RoleName=a", iam, false),
            ("POST /", "Action=", iam, false),
            ("POST /other", "Action=GetRole", iam, false),
            ("DELETE /", "Action=GetRole", iam, false),
            ("GET /?Action=DeleteRole", "", iam, false),
            ("GET /?Action=TerminateInstances", "", Some("ec2"), false),
            ("GET /", "Action=DeleteRole", iam, false),
            ("POST /?Action=DeleteRole", "Action=GetRole", iam, false),
            ("POST /", "Action=GetRole&Action=DeleteRole", iam, false),
            ("POST /", "Action=GetRole&%61ction=DeleteRole", iam, false),
            ("POST /", "Action=GetRole&a=b;Operation=DeleteRole", iam, false),
            ("POST /", "Action=GetRole,DeleteRole", iam, false),
        ] {
            assert_eq!(only_reads(&request(line, body), service), expected, "{line} {body} {service:?}");
        }
        for (name, value) in [("content-type", "application/json"), ("x-amz-target", "Service.DeleteRole")] {
            let mut request = request("POST /", "Action=GetRole");
            request.headers_mut().insert(name, value.parse().unwrap());
            assert!(!only_reads(&request, iam), "{name}");
        }
    }
}
