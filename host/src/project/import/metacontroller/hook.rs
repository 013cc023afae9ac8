//! A hook's source files, and what can be read from them without running them.

use super::controller::Controller;
use crate::project::Language;
use anyhow::{Context, Result, bail, ensure};
use regex_lite::Regex;
use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
    path::{Path, PathBuf},
    sync::LazyLock,
};

pub const DOES_NOT_START: &str =
    "the hook does not start in the sandbox (without --hook, the plugin calls its webhook)";
const MAX_BYTES: u64 = 4 << 20;

pub fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is a constant")
}

static PYTHON_IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)^[ \t\x{feff}]*(?:try: *)?(?:from +([\w.]+) +import *(\([^)]*\)|[^\n#;]+)|import +([^\n#;]+))")
});
static SCRIPT_IMPORT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:require\(|from )\s*['"](\./[\w./-]+)['"]"#));

pub struct Source {
    pub language: Language,
    pub folder: PathBuf,
    main: String,
    /// By path within the folder: the main file, and those that it leads to.
    pub files: BTreeMap<String, Vec<u8>>,
    /// JavaScript files beside it that are named as the first part of a hook's path is.
    pub routes: Vec<String>,
    /// Python modules from outside the folder, each with the names that are taken from it.
    pub imports: BTreeMap<String, BTreeSet<String>>,
}

impl Source {
    pub fn read(file: &Path, controllers: &[Controller]) -> Result<Self> {
        let language = match file.extension().and_then(|extension| extension.to_str()) {
            Some("py") => Language::Python,
            Some("js" | "cjs" | "mjs") => Language::TypeScript,
            _ => {
                bail!("{} is no .py or .js file; for other hooks leave --hook out, to call the webhook", file.display())
            }
        };
        let file = std::path::absolute(file)?;
        let main = file.file_name().and_then(|name| name.to_str()).context("the hook's name is not UTF-8")?.to_owned();
        let (folder, (files, routes, imports)) = (file.with_file_name(""), Default::default());
        let mut source = Self { language, folder, main: main.clone(), files, routes, imports };
        let urls: Vec<_> =
            controllers.iter().flat_map(Controller::hooks).filter_map(|(_, hook)| hook.url().ok()).collect();
        let servers: BTreeSet<_> = urls.iter().map(|url| url.origin().ascii_serialization()).collect();
        ensure!(
            servers.len() <= 1,
            "--hook stands for one server, and the hooks are at {}; choose with --controller, or leave --hook out",
            Vec::from_iter(servers).join(" and ")
        );
        if language == Language::TypeScript {
            let named: BTreeSet<_> = urls.iter().filter_map(|url| url.path_segments()?.next()).collect();
            let files = named.into_iter().map(|name| format!("{name}.js"));
            source.routes = files.filter(|file| *file != main && source.folder.join(file).is_file()).collect();
        }
        let mut pending = [vec![main], source.routes.clone()].concat();
        while let Some(path) = pending.pop() {
            if !source.files.contains_key(&path) {
                pending.extend(source.add(path)?);
            }
        }
        Ok(source)
    }

    pub fn name(&self) -> String {
        self.main.clone()
    }

    /// Returns the files that it imports.
    fn add(&mut self, path: String) -> Result<Vec<String>> {
        let (file, mut bytes) = (self.folder.join(&path), vec![]);
        let read = std::fs::File::open(&file).and_then(|opened| opened.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        read.with_context(|| format!("cannot read {}", file.display()))?;
        let total = self.files.values().map(Vec::len).sum::<usize>() + bytes.len();
        ensure!(total as u64 <= MAX_BYTES, "the hook's source is larger than {} MiB", MAX_BYTES >> 20);
        let text = String::from_utf8_lossy(&bytes);
        let mut named = match self.language {
            Language::Python => self.python_imports(&path, &text),
            _ => captured(&SCRIPT_IMPORT, &text).flat_map(|name| script_files(&path, name)).collect(),
        };
        named.retain(|path| self.folder.join(path).is_file());
        self.files.insert(path, bytes);
        Ok(named)
    }

    fn python_imports(&mut self, path: &str, text: &str) -> Vec<String> {
        let names = |list: &str| -> Vec<String> {
            let first_words = list.trim_start_matches('(').split(',').filter_map(|item| item.split_whitespace().next());
            first_words.map(|word| word.trim_end_matches(')').to_owned()).filter(|name| is_module_name(name)).collect()
        };
        let mut statements = vec![];
        for found in PYTHON_IMPORT.captures_iter(text) {
            match (found.get(1), found.get(2), found.get(3)) {
                (Some(module), Some(members), _) => {
                    statements.push((absolute(path, module.as_str()), names(members.as_str())))
                }
                (.., Some(modules)) => {
                    statements.extend(names(modules.as_str()).into_iter().map(|name| (name, vec![])))
                }
                _ => {}
            }
        }
        let mut files = vec![];
        for (module, members) in statements.into_iter().filter(|(module, _)| is_module_name(module)) {
            let stem = module.replace('.', "/");
            let packages = stem.match_indices('/').map(|(end, _)| stem[..end].to_owned());
            let stems = packages.chain([stem.clone()]).chain(members.iter().map(|member| format!("{stem}/{member}")));
            let own = stems.flat_map(|stem| [format!("{stem}.py"), format!("{stem}/__init__.py")]);
            let own: Vec<_> = own.filter(|path| self.folder.join(path).is_file()).collect();
            if own.is_empty() {
                self.imports.entry(module).or_default().extend(members);
            }
            files.extend(own);
        }
        files
    }

    pub fn text(&self) -> String {
        self.files.values().map(|bytes| String::from_utf8_lossy(bytes) + "\n").collect()
    }
}

pub fn captured<'a>(pattern: &'a Regex, text: &'a str) -> impl Iterator<Item = &'a str> {
    pattern.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str()))
}

fn is_module_name(name: &str) -> bool {
    let is_word = |word: &str| word.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    name.split('.').all(|word| word.starts_with(|first: char| !first.is_ascii_digit()) && is_word(word))
}

/// The full name of a Python module that the file at `path` imports.
fn absolute(path: &str, module: &str) -> String {
    let name = module.trim_start_matches('.');
    let (mut parts, dots) = (Vec::from_iter(path.split('/')), module.len() - name.len());
    parts.truncate(if dots == 0 { 0 } else { parts.len().saturating_sub(dots) });
    parts.extend(Some(name).filter(|name| !name.is_empty()));
    parts.join(".")
}

/// What `./name` may stand for in the script at `path`. The bundler finds the rest; these are only searched.
fn script_files(path: &str, name: &str) -> Vec<String> {
    let stem: PathBuf = Path::new(path).with_file_name(name.trim_start_matches("./")).components().collect();
    let endings = ["", ".js", "/index.js"].into_iter().filter(|_| !name.contains(".."));
    endings.map(|ending| format!("{}{ending}", stem.display())).collect()
}
