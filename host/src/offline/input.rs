//! Reads objects from whatever `kubectl -f` takes.

use super::origin::Origin;
use crate::yaml;
use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Map, Value};
use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};
use windlass_core::k8s::{json, kind::KindName};

const MAX_BYTES: u64 = 64 << 20;

#[derive(Clone)]
pub struct Document {
    pub kind: KindName,
    pub value: Value,
    pub origin: Origin,
}

/// A folder's YAML and JSON files, by name.
pub fn files_in(folder: &Path, recursive: bool) -> Result<Vec<PathBuf>> {
    let walk = walkdir::WalkDir::new(folder).min_depth(1).max_depth(if recursive { usize::MAX } else { 1 });
    // Editors and archivers leave hidden files that look like manifests.
    let visible = |entry: &walkdir::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = vec![];
    for entry in walk.sort_by_file_name().into_iter().filter_entry(visible) {
        let path = entry?.into_path();
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if ["yaml", "yml", "json"].iter().any(|known| extension == *known) && !path.is_dir() {
            files.push(path);
        }
    }
    Ok(files)
}

/// `path` is a file, a folder, or `-` for standard input.
pub fn read(path: &Path, recursive: bool) -> Result<Vec<Document>> {
    if path == "-" {
        return read_from("stdin", Ok(std::io::stdin()));
    }
    let files = if path.is_dir() { files_in(path, recursive)? } else { vec![path.to_owned()] };
    ensure!(!files.is_empty(), "{} has no .yaml, .yml or .json file", path.display());
    let mut documents = vec![];
    for file in files {
        documents.extend(read_from(&file.to_string_lossy(), File::open(&file))?);
    }
    Ok(documents)
}

fn read_from(name: &str, source: std::io::Result<impl Read>) -> Result<Vec<Document>> {
    let read = || {
        let mut bytes = vec![];
        source?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "it is larger than {} MiB", MAX_BYTES >> 20);
        Ok(yaml::decode(&bytes)?.into_owned())
    };
    parse(name, &read().with_context(|| format!("cannot read {name}"))?)
}

pub fn parse(name: &str, text: &str) -> Result<Vec<Document>> {
    let name: Arc<str> = name.into();
    let mut documents = vec![];
    let stream = json_stream(&name, text).or_else(|not_json| {
        yaml_stream(&name, text).map_err(|not_yaml| match name.ends_with(".json") {
            true => anyhow!("{name}:{}: {not_json}", not_json.line()),
            false => not_yaml,
        })
    });
    for (mut value, origin) in stream? {
        make_integers(&mut value);
        unpack(value, origin, &mut documents)?;
    }
    Ok(documents)
}

/// JSON documents follow each other with no separator, as from `jq`, which YAML does not allow.
fn json_stream(name: &Arc<str>, text: &str) -> serde_json::Result<Vec<(Value, Origin)>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Map<String, Value>>();
    let (mut found, mut start, mut skipped) = (vec![], 0, 0);
    while let Some(value) = stream.next() {
        let value = Value::Object(value?);
        let part = &text[start..stream.byte_offset()];
        found.push((value, Origin::new(name, &part.into(), skipped, 0)));
        (start, skipped) = (stream.byte_offset(), skipped + part.matches('\n').count());
    }
    Ok(found)
}

fn yaml_stream(name: &Arc<str>, text: &str) -> Result<Vec<(Value, Origin)>> {
    let values = yaml::documents::<Value>(text)
        .map_err(|error| anyhow!("{name}:{}: {error}", error.location().map_or(1, |location| location.line())))?;
    let text = text.into();
    Ok(values.into_iter().enumerate().map(|(index, value)| (value, Origin::new(name, &text, 0, index))).collect())
}

/// Kubernetes reads `3.0` and `1e3` as integers.
fn make_integers(value: &mut Value) {
    match value {
        Value::Object(members) => members.values_mut().for_each(make_integers),
        Value::Array(items) => items.iter_mut().for_each(make_integers),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < 9e15) {
                *value = (whole as i64).into();
            }
        }
        _ => {}
    }
}

fn unpack(mut value: Value, origin: Origin, documents: &mut Vec<Document>) -> Result<()> {
    if value.is_null() {
        return Ok(());
    }
    let kind = KindName::of(&value).filter(|kind| !kind.kind.is_empty() && !kind.api_version.is_empty());
    let kind =
        kind.ok_or_else(|| origin.error("this is not a Kubernetes object: it needs an apiVersion and a kind"))?;
    let is_list = kind.kind == "List" || value.get("items").is_some();
    let Some(item_kind) = kind.kind.strip_suffix("List").filter(|_| is_list) else {
        documents.push(Document { kind, value, origin });
        return Ok(());
    };
    let items = match json::take(&mut value, "items").unwrap_or_default() {
        Value::Array(items) => items,
        Value::Null => vec![],
        _ => return Err(origin.at("/items").error("items must be a list")),
    };
    for (index, mut item) in items.into_iter().enumerate() {
        // The API server leaves these out of the items of a built-in list.
        if let Some(item) = item.as_object_mut().filter(|_| !item_kind.is_empty()) {
            item.entry("apiVersion").or_insert_with(|| kind.api_version.clone().into());
            item.entry("kind").or_insert_with(|| item_kind.into());
        }
        unpack(item, origin.at(&format!("/items/{index}")), documents)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const POD: &str = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}}"#;

    fn places(text: &str, pointer: &str) -> Vec<String> {
        parse("f", text).unwrap().iter().map(|document| document.origin.at(pointer).to_string()).collect()
    }

    #[test]
    fn every_container_gives_the_same_objects() {
        let pod: Value = serde_json::from_str(POD).unwrap();
        for text in [
            format!("{POD}\n{POD}"),
            format!("---\n# note\n---\n{POD}\n---\n---\r\n{POD}\r\n...\n"),
            format!("apiVersion: v1\nkind: List\nitems:\n- {POD}\n- {{apiVersion: v1, kind: List, items: [{POD}]}}"),
            "apiVersion: v1\nkind: PodList\nitems: [{metadata: {name: a}}, {metadata: {name: a}}]".into(),
        ] {
            let values: Vec<_> = parse("f", &text).unwrap().into_iter().map(|document| document.value).collect();
            assert_eq!(values, [pod.clone(), pod.clone()], "{text}");
        }
    }

    #[test]
    fn a_field_is_found_in_its_document_or_list_item() {
        let block = "apiVersion: v1\nkind: Pod\nspec:\n  a: 1\n";
        assert_eq!(places(&format!("---\n---\n{block}---\n# note\n---\n{block}"), "/spec/a"), ["f:6", "f:13"]);
        assert_eq!(places(block, "/spec/absent"), ["f:3"]);
        assert_eq!(places(&format!("apiVersion: v1\nkind: List\nitems:\n- {POD}\n\n- {POD}"), ""), ["f:4", "f:6"]);
        assert_eq!(places(&format!("{POD}\n\n{}", POD.replace(',', ",\n\t")), "/metadata"), ["f:1", "f:5"]);
    }

    #[test]
    fn bad_input_is_named_by_line() {
        for (text, start) in [
            (format!("{POD}\n---\nkind: Pod"), "f:3: this is not a Kubernetes object"),
            ("apiVersion: v1\nkind: List\nitems: 3".into(), "f:3: items must be a list"),
            ("apiVersion: v1\nkind: Pod\nkind: Pod".into(), "f:3: duplicate"),
            ("apiVersion: v1\nkind: Pod\nspec: a: b".into(), "f:3: "),
        ] {
            let error = parse("f", &text).err().unwrap().to_string();
            assert!(error.starts_with(start), "{error}");
        }
        let error = parse("f.json", "{\n\"a\": [1},\n\"b\": 2}").err().unwrap().to_string();
        assert!(error.starts_with("f.json:2: "), "{error}");
    }

    #[test]
    fn a_kind_may_end_in_list_and_whole_floats_are_integers() {
        let read = parse("f", "{apiVersion: a.io/v1, kind: AllowList, spec: [3.0, 1e3, 0.5]}").unwrap();
        assert_eq!(read[0].value["spec"].to_string(), "[3,1000,0.5]");
    }
}
