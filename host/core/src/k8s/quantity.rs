//! Reads and writes quantities.
//!
//! The server respells quantities, `1000m` as `1`. Where values are compared, that must not look like a change.

use super::{kind::KindName, quirks::RESOURCE_LISTS};
use serde_json::Value;

/// In nano-units.
const ONE: i128 = 1_000_000_000;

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
    quantity.as_str().map_or_else(|| parse(&quantity.as_number()?.to_string()), parse)
}

/// A count written with no fraction and in no unit below one, such as `256Mi`.
pub fn whole(text: &str) -> Option<u64> {
    let is_whole = !text.contains(['.', 'n', 'u', 'm']);
    (parse(text).filter(|_| is_whole)? / ONE).try_into().ok()
}

/// A byte count in the largest unit up to `Gi` that divides it, such as `256Mi`.
pub fn of_bytes(bytes: u64) -> String {
    let spell = |suffix| {
        let (nanos, unit) = (i128::from(bytes) * ONE, unit(suffix)?);
        (nanos % unit == 0).then(|| format!("{}{suffix}", nanos / unit))
    };
    ["Gi", "Mi", "Ki", "G", "M", "k"].into_iter().find_map(spell).unwrap_or_else(|| bytes.to_string())
}

fn parse(text: &str) -> Option<i128> {
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let scaled = format!("{whole}{fraction}").parse::<i128>().ok()?.checked_mul(unit(suffix)?)?;
    let divisor = 10_i128.checked_pow(fraction.len().try_into().ok()?)?;
    (scaled % divisor == 0).then(|| scaled / divisor)
}

fn unit(suffix: &str) -> Option<i128> {
    let decimal =
        ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().zip(0..).map(|(name, n)| (name, 10_i128.pow(3 * n)));
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().zip(1..).map(|(name, n)| (name, ONE << (10 * n)));
    decimal.chain(binary).find(|(name, _)| **name == suffix).map(|(_, nanos)| nanos)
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
    fn a_byte_count_is_read_as_it_was_written() {
        for (text, bytes) in [("2048Gi", 1 << 41), ("1536Mi", 3 << 29), ("5M", 5_000_000), ("1048577", (1 << 20) + 1)] {
            assert_eq!((whole(text), &*of_bytes(bytes)), (Some(bytes), text));
        }
    }

    #[test]
    fn text_that_only_looks_like_a_quantity_is_left() {
        assert!(!same("v1", "labels", ["1.0".into(), "1".into()]));
        assert!(!same("example.com/v1", "requests", ["1.0".into(), "1".into()]));
    }
}
