//! Files that are packed into a component, each as a custom section at its top level.

use anyhow::{Result, ensure};
use bytes::Bytes;
use std::{collections::BTreeMap, ops::Range};
use wasm_encoder::{ComponentSection, CustomSection};
use wasmparser::BinaryReader;

const SECTION_PREFIX: &str = "windlass:file:";
const HEADER_BYTES: usize = 8;
const MAX_FILES: usize = 10_000;
const MAX_PATH_BYTES: usize = 1024;

/// By path.
pub type Files = BTreeMap<String, Vec<u8>>;

/// The component without its files, and the files. One that is malformed comes back whole, for the compiler to say why.
pub fn split(wasm: &Bytes) -> Result<(Bytes, Files)> {
    let (mut code, mut files, mut copied) = (vec![], Files::new(), 0);
    for (section, path, contents) in sections(wasm).unwrap_or_default() {
        code.push(wasm.slice(copied..section.start));
        copied = section.end;
        ensure!(files.insert(path.into(), contents.into()).is_none(), "the packed file {path:?} is there twice");
    }
    check(&files)?;
    code.push(wasm.slice(copied..));
    code.retain(|part| !part.is_empty());
    // With the files at the end, where `pack` puts them, the code is not copied.
    Ok((if let [whole] = &code[..] { whole.clone() } else { code.concat().into() }, files))
}

/// The component with these files in place of any that it has.
pub fn pack(wasm: &Bytes, files: &Files) -> Result<Vec<u8>> {
    check(files)?;
    let mut packed = Vec::from(split(wasm)?.0);
    for (path, contents) in files {
        let name = format!("{SECTION_PREFIX}{path}");
        CustomSection { name: name.into(), data: contents.into() }.append_to_component(&mut packed);
    }
    super::compile::check_header(&packed)?;
    Ok(packed)
}

fn check(files: &Files) -> Result<()> {
    ensure!(files.len() <= MAX_FILES, "more than {MAX_FILES} files are packed");
    ensure!(
        files.keys().all(|path| path.len() <= MAX_PATH_BYTES),
        "a packed file's path is over {MAX_PATH_BYTES} bytes"
    );
    Ok(())
}

type Section<'a> = (Range<usize>, &'a str, &'a [u8]);

/// Stops one past the limit.
fn sections(wasm: &[u8]) -> wasmparser::Result<Vec<Section<'_>>> {
    let (mut reader, mut found) = (BinaryReader::new(wasm, 0), vec![]);
    reader.read_bytes(HEADER_BYTES)?;
    while !reader.eof() && found.len() <= MAX_FILES {
        let (start, id, mut section) = (reader.current_position(), reader.read_u8()?, reader.read_reader()?);
        if id == 0
            && let Some(path) = section.read_unlimited_string()?.strip_prefix(SECTION_PREFIX)
        {
            found.push((start..reader.current_position(), path, section.read_bytes(section.bytes_remaining())?));
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CODE: Bytes = Bytes::from_static(b"\0asm\x0d\0\x01\0\0\x03\x01xy");

    #[test]
    fn packing_replaces_the_files_and_leaves_the_code() {
        let files = Files::from([("a/ü.txt".into(), vec![7; 300]), ("empty".into(), vec![])]);
        let once = Bytes::from(pack(&CODE, &Files::from([("old".into(), vec![1])])).unwrap());
        let twice = Bytes::from(pack(&once, &files).unwrap());
        assert_eq!(split(&twice).unwrap(), (CODE, files));
        assert_eq!(pack(&twice, &Files::new()).unwrap(), CODE);
    }

    #[test]
    fn a_component_that_is_cut_short_has_no_files() {
        let whole = Bytes::from(pack(&CODE, &Files::from([("a".into(), vec![1; 9])])).unwrap());
        for length in 0..whole.len() {
            assert_eq!(split(&whole.slice(..length)).unwrap(), (whole.slice(..length), Files::new()));
        }
    }
}
