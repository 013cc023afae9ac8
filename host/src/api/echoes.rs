//! A written object arrives twice, as the reply and as a watch event, in either order. It is parsed once.

use parking_lot::Mutex;
use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
};
use windlass_core::k8s::{kind::KindName, object::Object};

const CAPACITY: usize = 64;
const MAX_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Echoes(Mutex<VecDeque<Parsed>>);

struct Parsed {
    text: Box<str>,
    kind: KindName,
    object: Weak<Object>,
}

impl Echoes {
    pub fn parse(&self, text: &str, kind: &KindName) -> serde_json::Result<Arc<Object>> {
        let is_same = |earlier: &&Parsed| *earlier.text == *text && earlier.kind == *kind;
        if let Some(object) = self.0.lock().iter().find(is_same).and_then(|earlier| earlier.object.upgrade()) {
            return Ok(object);
        }
        let object = Arc::new(Object::parse(text, kind)?);
        // The text can outlive its object, which a Secret's values must not.
        if text.len() <= MAX_BYTES && !kind.is_secret() {
            let mut recent = self.0.lock();
            recent.truncate(CAPACITY - 1);
            recent.push_front(Parsed { text: text.into(), kind: kind.clone(), object: Arc::downgrade(&object) });
        }
        Ok(object)
    }
}

#[test]
fn only_the_very_same_text_of_the_same_kind_is_shared_and_never_a_secret() {
    let echoes = Echoes::default();
    let parse = |kind: &str, value: usize| {
        let text = format!(r#"{{"metadata":{{"name":"a","resourceVersion":"1"}},"data":{{"key":"{value}"}}}}"#);
        echoes.parse(&text, &KindName::new("v1", kind)).unwrap()
    };
    let (map, secret) = (parse("ConfigMap", 1), parse("Secret", 1));
    assert!(Arc::ptr_eq(&map, &parse("ConfigMap", 1)));
    assert!(!Arc::ptr_eq(&secret, &parse("Secret", 1)));
    assert_eq!(parse("ConfigMap", 2).tree_at("data.key"), "2");
    assert_eq!(parse("Pod", 1).tree_at("kind"), "Pod");
    (0..1000).for_each(|value| drop(parse("Pod", value)));
    assert_eq!(echoes.0.lock().len(), CAPACITY);
}
