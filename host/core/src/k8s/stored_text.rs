//! An object's text, kept as its differences from a similar object's where that is much smaller.

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict, uncompressed_size};
use parking_lot::Mutex;
use std::{borrow::Cow, sync::Arc};

/// LZ4 looks back 64 KiB, over the sample and the text together.
const MAX_BYTES: usize = 32 << 10;
const LEAST_RATIO: usize = 3;

#[derive(Debug)]
pub struct Sample(Arc<str>);

#[derive(Debug)]
pub enum StoredText {
    Plain(Arc<str>),
    Compressed(Box<[u8]>, Arc<Sample>),
}

/// The sample for a family of objects. A text that is unlike it takes its place.
#[derive(Debug, Default)]
pub struct Dictionary(Mutex<Option<Arc<Sample>>>);

impl Dictionary {
    pub fn store(&self, text: &str) -> StoredText {
        if text.len() > MAX_BYTES {
            return StoredText::Plain(text.into());
        }
        let sample = self.0.lock().clone();
        if let Some(sample) = sample {
            let bytes = compress_prepend_size_with_dict(text.as_bytes(), sample.0.as_bytes());
            if bytes.len() * LEAST_RATIO <= text.len() {
                return StoredText::Compressed(bytes[..].into(), sample);
            }
        }
        let text = Arc::<str>::from(text);
        *self.0.lock() = Some(Sample(text.clone()).into());
        StoredText::Plain(text)
    }
}

impl StoredText {
    pub fn get(&self) -> Cow<'_, str> {
        match self {
            Self::Plain(text) => Cow::Borrowed(text),
            Self::Compressed(bytes, sample) => {
                let text = decompress_size_prepended_with_dict(bytes, sample.0.as_bytes()).ok();
                text.and_then(|text| String::from_utf8(text).ok()).expect("it is what `store` compressed").into()
            }
        }
    }

    pub fn shared(&self) -> Arc<str> {
        if let Self::Plain(text) = self { text.clone() } else { self.get().into() }
    }

    pub fn text_bytes(&self) -> usize {
        match self {
            Self::Plain(text) => text.len(),
            Self::Compressed(bytes, _) => uncompressed_size(bytes).map_or(0, |(size, _)| size),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::json::short_hash;
    use proptest::{prelude::*, test_runner::RngSeed};

    fn noise(seed: &str) -> String {
        (0..50).map(|number| short_hash(format!("{seed}{number}"))).collect()
    }

    #[test]
    fn siblings_are_small_and_stay_readable_when_the_sample_changes() {
        let dictionary = Dictionary::default();
        let texts = ["a", "b"].map(|family| ["first", "sëcond"].map(|name| format!("{name}{}", noise(family))));
        let stored = texts.each_ref().map(|family| family.each_ref().map(|text| dictionary.store(text)));
        for (texts, [first, second]) in texts.iter().zip(&stored) {
            assert_eq!([first.get(), second.get()], texts.each_ref().map(String::as_str));
            assert!(
                matches!((first, second), (StoredText::Plain(_), StoredText::Compressed(bytes, _)) if bytes.len() < 50)
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_comes_back(pieces in prop::collection::vec((".{0,40}", 0..3000usize, ".{0,9}"), 1..6)) {
            let dictionary = Dictionary::default();
            for (repeated, times, end) in pieces {
                let text = repeated.repeat(times) + &end;
                let stored = dictionary.store(&text);
                prop_assert_eq!((&*stored.shared(), stored.text_bytes()), (&*text, text.len()));
            }
        }
    }
}
