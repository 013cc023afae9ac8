//! Passwords and certificates that are made once, and then read back from the parent's Secrets.

use crate::additions::{certificates, problem};
use crate::{Child, Context, Error, OrOutcome, Result, to_json};
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;

const ALPHABET: &[u8; 62] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
const PASSWORD_LENGTH: usize = 32;
const TLS: &str = "kubernetes.io/tls";

type Data = BTreeMap<String, ByteString>;

/// See [`Context::password`].
#[non_exhaustive]
#[must_use = "list its child, or it is never stored"]
pub struct Password {
    /// Letters and digits, unless someone has stored another password.
    pub bytes: Vec<u8>,
    /// The Secret, in wave -1, with the key `password`.
    pub child: Child,
}

/// See [`Context::authority`].
#[must_use = "list its child, or it is never stored"]
pub struct Authority {
    /// Its certificate, which is what clients trust.
    pub pem: String,
    /// The TLS Secret, in wave -2.
    pub child: Child,
    data: Data,
}

/// See [`Context::certificate`].
#[non_exhaustive]
#[must_use = "list its child, or it is never stored"]
pub struct Certificate {
    /// The certificate, without its key.
    pub pem: String,
    /// The TLS Secret, in wave -1, with the keys `tls.crt`, `tls.key` and `ca.crt`.
    pub child: Child,
}

/// As much of a Secret or a parent as is needed here.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    metadata: Identity,
    data: Option<Data>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Identity {
    name: String,
    namespace: Option<String>,
}

/// Each of these needs Secret as a child kind, with its `data`.
impl<C> Context<C> {
    /// The password in the parent's Secret of this name, or a new one. See [`Child::guards`] for `guards`.
    pub fn password(&self, secret_name: &str, guards: &[&str]) -> Result<Password> {
        let bytes = match self.stored(secret_name)? {
            None => self.new_password(),
            Some(mut data) => {
                let stored = data.remove("password").map(|stored| stored.0).filter(|bytes| !bytes.is_empty());
                stored.or_stall("SecretDamaged", format_args!("Secret {secret_name} has no password; put it back"))?
            }
        };
        let data = Data::from([("password".into(), ByteString(bytes.clone()))]);
        Ok(Password { bytes, child: secret(secret_name, "Opaque", &data).wave(-1).guards(guards) })
    }

    /// A certificate authority for ten years, renewed when a third of that is left. See [`Child::guards`] for `guards`.
    pub fn authority(&self, secret_name: &str, guards: &[&str]) -> Result<Authority> {
        let data = self.renew(secret_name, json!({"days": 3650}))?;
        Ok(Authority { pem: pem(&data), child: secret(secret_name, TLS, &data).wave(-2).guards(guards), data })
    }

    /// A certificate for these DNS names and IP addresses. It lasts 90 days, and is renewed when a third is left.
    pub fn certificate(
        &self,
        secret_name: &str,
        authority: &Authority,
        names: &[impl AsRef<str>],
    ) -> Result<Certificate> {
        self.certificate_lasting(secret_name, authority, names, 90)
    }

    /// Like [`certificate`](Self::certificate), for 7 to 36,500 days.
    pub fn certificate_lasting(
        &self,
        secret_name: &str,
        authority: &Authority,
        names: &[impl AsRef<str>],
        days: u32,
    ) -> Result<Certificate> {
        let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
        let data = self.renew(secret_name, json!({"days": days, "names": names, "issuer": authority.data}))?;
        Ok(Certificate { pem: pem(&data), child: secret(secret_name, TLS, &data).wave(-1) })
    }

    fn new_password(&self) -> Vec<u8> {
        // Six bits that fall outside the alphabet are drawn again, since wrapping round would favour its start.
        let bytes = std::iter::repeat_with(|| self.random_bytes::<64>()).flatten();
        bytes.filter_map(|byte| ALPHABET.get(usize::from(byte % 64)).copied()).take(PASSWORD_LENGTH).collect()
    }

    fn renew(&self, secret_name: &str, mut request: Value) -> Result<Data> {
        request["commonName"] = secret_name.into();
        if let Some(current) = self.stored(secret_name)? {
            request["current"] = json!(current);
        }
        let answer = match self.host.stand_in() {
            Some(stand_in) => stand_in.renew(&to_json(&request)),
            None => certificates::renew(&to_json(&request)).map_err(problem),
        };
        Ok(serde_json::from_str(&answer.map_err(|why| Error::stalled(why.reason, why.message))?)?)
    }

    /// The data of the Secret child in the parent's namespace. One elsewhere may have the same name.
    fn stored(&self, name: &str) -> Result<Option<Data>> {
        #[derive(Deserialize)]
        struct Parent {
            metadata: Identity,
        }

        let home = serde_json::from_str::<Parent>(&self.parent).ok().and_then(|parent| parent.metadata.namespace);
        let at_home = |found: &Identity| home.is_none() || found.namespace.is_none() || found.namespace == home;
        let mut secrets = self.children_of_kind::<Stored>("v1", "Secret")?.into_iter();
        let found = secrets.find(|secret| secret.metadata.name == name && at_home(&secret.metadata));
        Ok(found.map(|secret| secret.data.unwrap_or_default()))
    }
}

fn secret(name: &str, type_: &str, data: &Data) -> Child {
    Child::new(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "type": type_, "data": data}))
}

fn pem(data: &Data) -> String {
    data.get("tls.crt").map(|bytes| String::from_utf8_lossy(&bytes.0).into_owned()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::additions::StandIn;
    use crate::context::Host;
    use crate::query::Lookup;
    use crate::testing::Fake;
    use crate::{Outcome, Problem};

    /// Has these Secrets, and refuses to renew, with the request as the message.
    struct Refusing(Vec<String>);

    impl Host for Refusing {
        fn children(&self, _: &str, _: &str) -> Result<Vec<String>> {
            Ok(self.0.clone())
        }
        fn read(&self, _: &Lookup) -> Result<Vec<String>> {
            unreachable!()
        }
        fn rejected_writes(&self) -> Vec<String> {
            unreachable!()
        }
        fn fill_random(&self, _: &mut [u8]) {
            unreachable!()
        }
        fn stand_in(&self) -> Option<&dyn StandIn> {
            Some(self)
        }
    }

    impl StandIn for Refusing {
        fn server_version(&self) -> Result<String, Problem> {
            unreachable!()
        }
        fn kinds(&self, _: &str) -> Result<Vec<String>, Problem> {
            unreachable!()
        }
        fn renew(&self, request: &str) -> Result<String, Problem> {
            Err(Problem::new("Refused", request))
        }
    }

    fn request<T>(result: Result<T>) -> Value {
        let Err(Error { outcome: Outcome::Stalled(why), .. }) = result else { panic!("a refusal must stall") };
        serde_json::from_str(&why.message).unwrap()
    }

    #[test]
    fn renewal_is_asked_for_with_what_is_stored() {
        let fake: Context = Fake::new().context();
        let authority = fake.authority("ca", &[]).unwrap();
        let secrets = [r#"{"metadata":{"name":"bare"}}"#, r#"{"metadata":{"name":"tls"},"data":{"tls.crt":"YQ=="}}"#];
        let context = Context { host: Box::new(Refusing(secrets.map(Into::into).into())), ..fake };

        assert_eq!(request(context.authority("ca", &[])), json!({"commonName": "ca", "days": 3650}));
        assert_eq!(request(context.authority("bare", &[]))["current"], json!({}));
        assert_eq!(
            request(context.certificate("tls", &authority, &["db"])),
            json!({
                "commonName": "tls", "days": 90, "names": ["db"],
                "issuer": authority.data, "current": {"tls.crt": "YQ=="},
            })
        );
        assert_eq!(request(context.certificate_lasting("tls", &authority, &["db"], 7))["days"], 7);
    }
}
