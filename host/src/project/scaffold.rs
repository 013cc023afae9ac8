//! Writes a new project from a template.

use super::{assets, language::Language};
use anyhow::{Context, Result, ensure};
use std::path::Path;

/// Stands for the plugin's name in the templates.
const PLACEHOLDER: &str = "new-plugin";

/// With the template's controller name, this fits in the finalizer's name.
const LONGEST_NAME: usize = 50;

/// Writes a working project into `dir`, which must be absent or empty but for `.git`.
pub fn create(language: Language, dir: &Path) -> Result<()> {
    let name = plugin_name(&dir.canonicalize().or_else(|_| std::path::absolute(dir))?)?;
    if dir.exists() {
        let entries = dir.read_dir().with_context(|| format!("cannot open {} as a folder", dir.display()))?;
        ensure!(entries.flatten().all(|entry| entry.file_name() == ".git"), "{} is not empty", dir.display());
    }
    for (path, contents) in assets::template(language) {
        assets::write(&dir.join(path), str::from_utf8(contents)?.replace(PLACEHOLDER, &name).as_bytes())?;
    }
    assets::unpack_sdk(language, dir)
}

/// The name goes into an API group and into package names, so it must suit them all.
pub fn plugin_name(dir: &Path) -> Result<String> {
    let folder = dir.file_name().unwrap_or_default().to_string_lossy();
    let name = folder.to_ascii_lowercase().replace(['_', ' ', '.'], "-");
    ensure!(
        name.len() <= LONGEST_NAME
            && name.starts_with(|c: char| c.is_ascii_lowercase())
            && !name.ends_with('-')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'),
        "the plugin is named after its folder, and {folder:?} will not do: use at most {LONGEST_NAME} ASCII letters, \
         digits and hyphens, starting with a letter and not ending with a hyphen"
    );
    Ok(name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    #[test]
    fn the_folder_names_the_plugin() {
        assert_eq!(plugin_name(Path::new("/src/My_first plugin")).unwrap(), "my-first-plugin");
        for folder in ["/", "/1st", "/a-", "/café", "/a\"b", &"a".repeat(51)] {
            assert!(plugin_name(Path::new(folder)).is_err(), "{folder}");
        }
    }

    #[test]
    fn existing_work_is_never_overwritten() {
        let root = tempfile::tempdir().unwrap();
        let dir = root.path().join("hello");
        fs::create_dir_all(dir.join(".git")).unwrap();
        create(Language::Python, &dir).unwrap();
        assert!(fs::read_to_string(dir.join("plugin.py")).unwrap().contains("hello.example.com"));

        fs::write(dir.join("plugin.py"), "mine").unwrap();
        assert!(create(Language::Python, &dir).unwrap_err().to_string().contains("not empty"));
        assert_eq!(fs::read_to_string(dir.join("plugin.py")).unwrap(), "mine");
    }
}
