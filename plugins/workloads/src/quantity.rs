//! Kubernetes resource quantities.

/// The value of a quantity such as `250m`, `1.5Gi` or `2e3` in thousandths, rounded up.
/// `None` if it is malformed, negative or absurdly large.
pub fn millis(text: &str) -> Option<u128> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let (number, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let (twos, tens): (u32, i32) = match suffix {
        "n" => (0, -9),
        "u" => (0, -6),
        "m" => (0, -3),
        "" => (0, 0),
        "k" => (0, 3),
        "M" => (0, 6),
        "G" => (0, 9),
        "T" => (0, 12),
        "P" => (0, 15),
        "E" => (0, 18),
        "Ki" => (10, 0),
        "Mi" => (20, 0),
        "Gi" => (30, 0),
        "Ti" => (40, 0),
        "Pi" => (50, 0),
        "Ei" => (60, 0),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
    };
    let value = digits.checked_mul(1 << twos)?;
    let tens = tens.checked_add(3)?.checked_sub(i32::try_from(fraction.len()).ok()?)?;
    let scale = 10u128.checked_pow(tens.unsigned_abs())?;
    if tens < 0 { Some(value.div_ceil(scale)) } else { value.checked_mul(scale) }
}

#[cfg(test)]
mod tests {
    use super::millis;

    #[test]
    fn every_notation_is_read_exactly() {
        for (text, value) in [
            ("0", 0),
            ("250m", 250),
            ("+2", 2_000),
            (".5", 500),
            ("1.5Gi", 1_610_612_736_000),
            ("129M", 129_000_000_000),
            ("129e6", 129_000_000_000),
            ("1E", 1_000_000_000_000_000_000_000),
            ("1E-2", 10),
            ("1n", 1),
        ] {
            assert_eq!(millis(text), Some(value), "{text}");
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "Gi", "-1", "1.2.3", "1GB", "1e", "1e999", "1e2147483647"] {
            assert_eq!(millis(text), None, "{text}");
        }
    }
}
