//! Takes programs out of a conda package, in either of its formats.

use anyhow::{Context, Result, bail};
use std::{
    collections::BTreeSet,
    fs::File,
    io::{BufReader, Read},
    path::Path,
};

pub fn unpack(package: &Path, programs: BTreeSet<&str>, folder: &Path) -> Result<()> {
    let file = BufReader::new(File::open(package)?);
    if package.extension().is_some_and(|extension| extension == "bz2") {
        return unpack_tar(bzip2::bufread::BzDecoder::new(file), programs, folder);
    }
    let stem = package.file_stem().context("the package has no name")?.display();
    let mut zip = zip::ZipArchive::new(file)?;
    unpack_tar(zstd::Decoder::new(zip.by_name(&format!("pkg-{stem}.tar.zst"))?)?, programs, folder)
}

fn unpack_tar(tar: impl Read, mut programs: BTreeSet<&str>, folder: &Path) -> Result<()> {
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let name = entry.path()?.strip_prefix("bin").ok().and_then(Path::to_str).and_then(|name| programs.take(name));
        if let Some(name) = name {
            entry.unpack(folder.join(name))?;
        }
        if programs.is_empty() {
            return Ok(());
        }
    }
    bail!("the package lacks {programs:?}")
}
