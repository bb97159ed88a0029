//! Finds the programs in the released commit's pages, doc comments and `examples` folders.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use walkdir::WalkDir;
use xshell::Shell;

use super::rustdoc;

/// These are not shown to users: a crate with no stable API, and a module of tests.
const INTERNAL: [&str; 2] = [
    "crates/workcrew-sync/",
    "crates/workcrew/src/compile_fail.rs",
];

/// The text of a file, and its path in the repository, with `/` on every platform.
pub struct File {
    pub path: String,
    pub text: String,
}

/// A line of Markdown, and where it was written.
pub struct Line {
    origin: String,
    text: String,
}

impl Line {
    pub fn new(origin: impl Into<String>, text: &str) -> Self {
        Self {
            origin: origin.into(),
            text: text.to_owned(),
        }
    }
}

pub struct Program {
    /// Where the release shows it, such as `docs/recipes.md:12`.
    pub name: String,
    pub source: Source,
}

pub enum Source {
    /// A block of code in the documentation, with its hidden lines.
    Snippet(String),
    /// The files of an example, with paths that start in its `examples` folder.
    Example(Vec<File>),
}

impl Program {
    /// The name, as one that Rust takes for a module and cargo for a binary.
    pub fn identifier(&self) -> String {
        let name = self.name.to_ascii_lowercase();
        name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
    }
}

pub fn collect(sh: &Shell, released: &Path) -> Result<Vec<Program>> {
    let mut lines = Vec::new();
    let mut sources = Vec::new();
    let mut examples = BTreeMap::<String, Vec<File>>::new();
    for entry in WalkDir::new(released).sort_by_file_name() {
        let entry = entry?;
        let path = entry.path().strip_prefix(released)?.to_string_lossy();
        let path = path.replace('\\', "/");
        let is_text = path.ends_with(".md") || path.ends_with(".rs");
        if !is_text || INTERNAL.iter().any(|start| path.starts_with(start)) {
            continue;
        }
        // Git may have given the archive Windows line endings.
        let text = sh.read_file(entry.path())?.replace("\r\n", "\n");
        if path.ends_with(".md") {
            let numbered = text.lines().zip(1..);
            lines.extend(numbered.map(|(text, line)| Line::new(format!("{path}:{line}"), text)));
        } else if let Some((package, inside)) = path.split_once("/examples/") {
            let example = inside.split('/').next().unwrap_or(inside);
            let files = examples.entry(format!("{package}/examples/{example}"));
            let path = inside.to_owned();
            files.or_default().push(File { path, text });
        } else if path.starts_with("crates/workcrew") && path.contains("/src/") {
            sources.push(File { path, text });
        }
    }
    lines.extend(rustdoc::lines(sh, &sources)?);
    let mut programs = snippets(&lines)?;
    programs.extend(examples.into_iter().map(|(name, files)| Program {
        name,
        source: Source::Example(files),
    }));
    Ok(programs)
}

/// The blocks of Rust among `lines`.
fn snippets(lines: &[Line]) -> Result<Vec<Program>> {
    let mut programs = Vec::new();
    let mut lines = lines.iter();
    while let Some(Line { origin, text }) = lines.next() {
        let Some(language) = text.trim().strip_prefix("```") else {
            continue;
        };
        let block = lines.by_ref().take_while(|line| line.text.trim() != "```");
        let code: Vec<_> = block.map(|line| unhide(&line.text)).collect();
        ensure!(!code.is_empty(), "{origin} has an empty block");
        match language {
            "" | "rust" => programs.push(Program {
                name: origin.clone(),
                source: Source::Snippet(code.join("\n")),
            }),
            "sh" | "text" => {}
            _ => bail!("{origin} has a block marked `{language}`, which compat cannot run"),
        }
    }
    Ok(programs)
}

/// Removes the mark with which rustdoc hides a line.
fn unhide(line: &str) -> &str {
    match line.trim_start() {
        "#" => "",
        trimmed => trimmed.strip_prefix("# ").unwrap_or(line),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn snippets_of(page: &str) -> Result<Vec<Program>> {
        let lines = page.lines().zip(1..);
        let lines = lines.map(|(text, line)| Line::new(format!("a.md:{line}"), text));
        snippets(&lines.collect::<Vec<_>>())
    }

    #[test]
    fn only_rust_is_taken_and_with_its_hidden_lines() {
        let page = "```sh\nls\n```\n# Title\n```rust\n# use a::B;\n#[derive(B)]\n```";
        let programs = snippets_of(page).unwrap();
        let [
            Program {
                name,
                source: Source::Snippet(code),
            },
        ] = &programs[..]
        else {
            panic!("{} programs", programs.len());
        };
        assert_eq!(name, "a.md:5");
        assert_eq!(code, "use a::B;\n#[derive(B)]");
    }

    #[test]
    fn an_unknown_kind_of_block_is_not_passed_over() {
        let error = snippets_of("```no_run\nf();\n```").err().unwrap();
        assert!(error.to_string().contains("`no_run`"));
    }
}
