//! Label and field selectors.

use super::object::Object;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{collections::BTreeMap, sync::Arc};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct LabelSelector {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl LabelSelector {
    pub fn exists(key: &str) -> Self {
        let requirement = Requirement { key: key.into(), operator: Operator::Exists, values: vec![] };
        Self { match_expressions: vec![requirement], ..Self::default() }
    }

    /// From the syntax of kubectl's `--selector`. An empty one is refused, since it would select everything.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut is_in_list = false;
        let terms = text.split(|c| {
            is_in_list = c == '(' || (is_in_list && c != ')');
            c == ',' && !is_in_list
        });
        let requirement = |term: &str| {
            let list = |word| {
                let (head, values) = term.strip_suffix(')')?.split_once('(')?;
                Some((head.trim_end().strip_suffix(word)?, values))
            };
            let with_values = [
                (list(" notin"), Operator::NotIn),
                (list(" in"), Operator::In),
                (term.split_once("!="), Operator::NotIn),
                (term.split_once("==").or(term.split_once('=')), Operator::In),
            ];
            let (key, operator, values) =
                match with_values.into_iter().find_map(|(found, operator)| found.zip(Some(operator))) {
                    Some(((key, values), operator)) => {
                        (key, operator, values.split(',').map(|one| one.trim().into()).collect())
                    }
                    None => term
                        .strip_prefix('!')
                        .map_or((term, Operator::Exists, vec![]), |key| (key, Operator::DoesNotExist, vec![])),
                };
            Requirement { key: key.trim().into(), operator, values }
        };
        let selector = Self { match_expressions: terms.map(str::trim).map(requirement).collect(), ..Self::default() };
        selector.check().map(|()| selector)
    }

    /// A selector found in an object: a LabelSelector, or a plain map as in a Service.
    pub fn embedded(value: &Value) -> Option<Self> {
        let plain = || Some(Self { match_labels: BTreeMap::deserialize(value).ok()?, ..Self::default() });
        Self::deserialize(value).ok().or_else(plain).filter(|selector| !selector.is_empty() && selector.check().is_ok())
    }

    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub fn matches<'a>(&self, lookup: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.match_labels.iter().all(|(key, value)| lookup(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| {
                let found = lookup(&requirement.key);
                let listed = found.is_some_and(|found| requirement.values.iter().any(|value| value == found));
                match requirement.operator {
                    Operator::In => listed,
                    Operator::NotIn => !listed,
                    Operator::Exists => found.is_some(),
                    Operator::DoesNotExist => found.is_none(),
                }
            })
    }

    pub fn selects(&self, object: &Object) -> bool {
        self.matches(|key| object.label(key))
    }

    /// Refuses what is not a label, so that no key or value can be read as selector syntax.
    pub fn check(&self) -> Result<(), String> {
        let word = |text: &str| {
            text.len() <= 63
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
                && !text.starts_with(['-', '_', '.'])
                && !text.ends_with(['-', '_', '.'])
        };
        let check = |key: &str, values: &[String]| {
            let (prefix, name) = key.split_once('/').unwrap_or(("x", key));
            if name.is_empty() || !word(name) || !prefix.split('.').all(super::key::is_dns_label) {
                return Err(format!("{key:?} is not a label key"));
            }
            values.iter().find(|value| !word(value)).map_or(Ok(()), |bad| Err(format!("{bad:?} is not a label value")))
        };
        for (key, value) in &self.match_labels {
            check(key, std::slice::from_ref(value))?;
        }
        for Requirement { key, operator, values } in &self.match_expressions {
            check(key, values)?;
            if matches!(operator, Operator::In | Operator::NotIn) == values.is_empty() {
                return Err(format!("{key}: In and NotIn need values, and the other operators take none"));
            }
        }
        Ok(())
    }

    /// The API server's syntax. Only for a selector that passed `check`.
    pub fn to_query(&self) -> String {
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let expressions = self.match_expressions.iter().map(|Requirement { key, operator, values }| match operator {
            Operator::In => format!("{key} in ({})", values.join(",")),
            Operator::NotIn => format!("{key} notin ({})", values.join(",")),
            Operator::Exists => key.clone(),
            Operator::DoesNotExist => format!("!{key}"),
        });
        labels.chain(expressions).collect::<Vec<_>>().join(",")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FieldSelector(Vec<Term>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Term {
    path: Arc<str>,
    equal: bool,
    value: String,
}

impl FieldSelector {
    pub fn parse(text: &str) -> Result<Self, String> {
        let term = |term: &str| {
            let (path, value) =
                term.split_once('=').ok_or_else(|| format!("{term:?} is not PATH=VALUE or PATH!=VALUE"))?;
            let (path, equal) = path.strip_suffix('!').map_or((path, true), |path| (path, false));
            Ok(Term { path: path.trim().into(), equal, value: value.strip_prefix('=').unwrap_or(value).into() })
        };
        text.split(',').filter(|term| !term.trim().is_empty()).map(term).collect::<Result<_, _>>().map(Self)
    }

    pub fn selects(&self, object: &Object) -> bool {
        self.0.iter().all(|term| (*term.found_in(object) == *term.value) == term.equal)
    }
}

impl Term {
    /// Names and phases are shorter than this. A path to a whole subtree is not worth a copy.
    const MAX_REMEMBERED_BYTES: usize = 256;

    fn found_in(&self, object: &Object) -> Arc<str> {
        object.memo.get(&self.path).unwrap_or_else(|| {
            let found: Arc<str> = object.read_at(&self.path, as_field).unwrap_or_default().into();
            if found.len() <= Self::MAX_REMEMBERED_BYTES {
                object.memo.put(&self.path, &found);
            }
            found
        })
    }
}

fn as_field(json: &str) -> String {
    serde_json::from_str::<Option<String>>(json).map_or_else(|_| json.into(), Option::unwrap_or_default)
}
