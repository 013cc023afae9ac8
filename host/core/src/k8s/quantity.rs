//! The server respells quantities, `1000m` as `1`. Where values are compared, that must not look like a change.

use super::{kind::KindName, quirks::RESOURCE_LISTS};
use serde_json::Value;

/// Gives equal quantities one spelling. The result is for comparing, not for sending.
pub fn level(kind: &KindName, object: &mut Value) {
    fn walk(value: &mut Value, holds_quantities: bool) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| walk(item, false)),
            Value::Object(members) => {
                for (key, member) in members {
                    match holds_quantities.then(|| nanos(member)).flatten() {
                        Some(amount) => *member = format!("{amount}n").into(),
                        None => walk(member, RESOURCE_LISTS.contains(&key.as_str())),
                    }
                }
            }
            _ => {}
        }
    }
    // A custom resource keeps what it is given.
    if kind.is_built_in() {
        walk(object, false);
    }
}

/// `None` for anything but a whole number of nano-units, which is then compared as it is written.
pub fn nanos(quantity: &Value) -> Option<i128> {
    let text = quantity.as_str().map(Into::into).or_else(|| quantity.as_number().map(ToString::to_string))?;
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let decimal =
        ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().zip(0..).map(|(name, n)| (name, 10_i128.pow(3 * n)));
    let binary =
        ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().zip(1..).map(|(name, n)| (name, 1_000_000_000 << (10 * n)));
    let (_, unit) = decimal.chain(binary).find(|(name, _)| **name == suffix)?;
    let scaled = format!("{whole}{fraction}").parse::<i128>().ok()?.checked_mul(unit)?;
    let divisor = 10_i128.checked_pow(fraction.len().try_into().ok()?)?;
    (scaled % divisor == 0).then(|| scaled / divisor)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn same(api_version: &str, field: &str, pair: [Value; 2]) -> bool {
        let [left, right] = pair.map(|amount| {
            let mut object = json!({"items": [{field: {"limits": amount}}]});
            level(&KindName::new(api_version, "Pod"), &mut object);
            object
        });
        left == right
    }

    #[test]
    fn only_equal_amounts_are_levelled() {
        for (left, right) in [(json!("1000m"), "1"), (json!("1.5Gi"), "1536Mi"), (json!(0.5), "500m"), (json!(5), "5")]
        {
            assert!(same("v1", "requests", [left, right.into()]), "{right}");
        }
        let huge = "9".repeat(38);
        for (left, right) in [("1G", "1Gi"), ("1m", "1M"), ("0.1n", "0.2n"), ("", "0"), ("1x", "1"), (&huge, "0")] {
            assert!(!same("v1", "requests", [left.into(), right.into()]), "{left}");
        }
    }

    #[test]
    fn text_that_only_looks_like_a_quantity_is_left() {
        assert!(!same("v1", "labels", ["1.0".into(), "1".into()]));
        assert!(!same("example.com/v1", "requests", ["1.0".into(), "1".into()]));
    }
}
