//! YAML as Kubernetes tools read it: version 1.1, where `yes` is a boolean and `0644` is octal.

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use std::borrow::Cow;

/// UTF-8, or what a byte-order mark says: PowerShell's `>` writes UTF-16.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let line = || text.split('\u{fffd}').next().unwrap_or_default().matches('\n').count() + 1;
    ensure!(!malformed, "line {} is not UTF-8", line());
    Ok(text)
}

/// The documents that are not empty. Callers bound the text's size; aliases have limits of their own.
pub fn documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, Box<serde_saphyr::Error>> {
    let options = serde_saphyr::options! {
        // An excerpt of the file could put a secret in the log.
        with_snippet: false,
        legacy_octal_numbers: true,
        budget: serde_saphyr::budget! {
            max_documents: usize::MAX,
            max_events: 20_000_000,
            max_nodes: 10_000_000,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(Box::new)
}

/// One document each, with `---` between them.
pub fn print<T: serde::Serialize>(documents: &[T]) -> Result<String> {
    // Folded lines would make a diff of one word look like a diff of a paragraph.
    let print = |one| {
        let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX / 2, compact_list_indent: true };
        serde_saphyr::to_string_with_options(one, options)
    };
    Ok(documents.iter().map(print).collect::<Result<Vec<_>, _>>()?.join("---\n"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    #[test]
    fn scalars_mean_what_they_mean_to_kubectl() {
        let text = "a: &a {mode: 0644, tls: yes, day: 2026-01-01, quoted: '0644', 80: http}\nb: {<<: *a, tls: off}";
        let read = documents::<Value>(text).unwrap().remove(0);
        assert_eq!(read["a"], json!({"mode": 420, "tls": true, "day": "2026-01-01", "quoted": "0644", "80": "http"}));
        assert_eq!((&read["b"]["mode"], &read["b"]["tls"]), (&json!(420), &json!(false)));
    }

    #[test]
    fn utf_16_needs_its_mark_and_other_encodings_are_refused() {
        let utf_16: Vec<u8> = "\u{feff}a: é".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(decode(&utf_16).unwrap(), "a: é");
        assert_eq!(decode(b"a: 1\nb: caf\xe9").unwrap_err().to_string(), "line 2 is not UTF-8");
    }

    #[test]
    fn aliases_cannot_blow_a_small_file_up() {
        let level = |n: usize| format!("a{}: &a{0} [{}]\n", n + 1, vec![format!("*a{n}"); 10].join(","));
        let text = format!("a0: &a0 [x]\n{}", (0..12).map(level).collect::<String>());
        assert!(documents::<Value>(&text).is_err());
    }
}
