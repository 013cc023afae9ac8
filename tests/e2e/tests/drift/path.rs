//! Paths such as `spec/containers/name=main/image`. `KEY=TEXT` selects a list's item, and `=TEXT` a set's member.

use windlass_e2e::{Value, json};

/// A value for a path. Null stands for no value.
#[derive(Clone)]
pub struct Field {
    pub path: String,
    pub value: Value,
}

impl Field {
    pub fn new(path: impl Into<String>, value: impl Into<Value>) -> Self {
        Self { path: path.into(), value: value.into() }
    }

    pub fn write(&self, object: &mut Value) {
        set(object, &self.path, self.value.clone());
    }
}

pub fn describe(fields: &[Field]) -> String {
    fields.iter().map(|field| format!("{} = {}", field.path, field.value)).collect::<Vec<_>>().join(", ")
}

pub fn get<'a>(object: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('/').try_fold(object, |node, step| match step.split_once('=') {
        Some(selector) => node.as_array()?.iter().find(|item| selects(selector, item)),
        None => node.get(step),
    })
}

/// Makes whatever is missing on the way. Null removes.
pub fn set(node: &mut Value, path: &str, value: Value) {
    if value.is_null() && get(node, path).is_none() {
        return;
    }
    let (step, rest) = path.split_once('/').map_or((path, None), |(step, rest)| (step, Some(rest)));
    let Some(selector @ (key, text)) = step.split_once('=') else {
        match rest {
            Some(rest) => set(&mut node[step], rest, value),
            None if value.is_null() => drop(node.as_object_mut().unwrap().remove(step)),
            None => node[step] = value,
        }
        return;
    };
    if node.is_null() {
        *node = json!([]);
    }
    let items = node.as_array_mut().unwrap();
    let index = items.iter().position(|item| selects(selector, item)).unwrap_or_else(|| {
        items.push(Value::Null);
        items.len() - 1
    });
    match rest {
        Some(rest) => set(&mut items[index], rest, value),
        None if value.is_null() => return drop(items.remove(index)),
        None => items[index] = value,
    }
    if !key.is_empty() {
        items[index][key] = text.into();
    }
}

fn selects((key, text): (&str, &str), item: &Value) -> bool {
    if key.is_empty() { item == text } else { item[key] == text }
}
