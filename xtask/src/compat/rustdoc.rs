//! Reads the doc comments of a released crate, with their macros expanded.
//!
//! The release builds most of its examples with macros, and stable rustdoc has no way to print
//! them whole. So this copies those macros and the doc attributes into a small program that does.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;
use xshell::{Shell, cmd};

use super::HOME;
use super::programs::{File, Line};

static EXAMPLE_MACRO: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^macro_rules! \w*example\w* \{$.*?^\}$"));
static DOC: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^ *(?://[/!] ?(?<text>[^\n]*)|#\[doc = (?<expression>.*?\))\])$"));
/// A macro that makes builder methods. Its `@example` rule makes the example of each.
static OPTIONS_MACRO: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^macro_rules! (?<name>\w+_options) \{$.*?^\}$"));

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?ms){text}")).expect("a valid pattern")
}

/// Every line of documentation in `files`, which are the sources of all the released crates.
pub fn lines(sh: &Shell, files: &[File]) -> Result<Vec<Line>> {
    let mut code = String::from(
        r#"fn show(docs: &[(&str, &str)]) {
            for (origin, text) in docs {
                text.split('\n').for_each(|line| println!("{origin}\t{line}"));
            }
        }
        fn main() {"#,
    );
    for file in files {
        let (source_folder, _) = file.path.split_once("/src/").context("not in a crate")?;
        let root = format!("{source_folder}/src/lib.rs");
        let in_scope = files
            .iter()
            .filter(|it| it.path == root || it.path == file.path);
        let macros: String = in_scope
            .flat_map(|it| EXAMPLE_MACRO.find_iter(&it.text))
            .map(|found| found.as_str())
            .collect();
        let shown = match OPTIONS_MACRO.captures(&file.text) {
            Some(found) => show_for_each_builder(file, &found["name"], &found[0], files)?,
            None => show(file, r#""""#),
        };
        code += &format!("{{ {macros}\n{shown} }}\n");
    }
    let source = Path::new(HOME).join("print_docs.rs");
    sh.write_file(&source, code + "}")?;
    cmd!(
        sh,
        "rustc --edition 2024 -A unused {source} --out-dir {HOME}"
    )
    .run()?;
    let printer = sh.current_dir().join(HOME).join("print_docs");
    let printed = cmd!(sh, "{printer}").read()?;
    let lines = printed.lines().filter_map(|line| line.split_once('\t'));
    Ok(lines
        .map(|(origin, text)| Line::new(origin, text))
        .collect())
}

/// The statement that prints the docs of `file`. The expression `suffix` ends each line's origin.
fn show(file: &File, suffix: &str) -> String {
    let mut docs = String::new();
    for doc in DOC.captures_iter(&file.text) {
        let line = file.text[..doc.get_match().start()].lines().count() + 1;
        let text = match doc.name("expression") {
            Some(expression) => expression.as_str().replace("$crate::", ""),
            None => format!("{:?}", &doc["text"]),
        };
        docs += &format!("(concat!(\"{}:{line}\", {suffix}), {text}),\n", file.path);
    }
    format!("show(&[{docs}]);")
}

/// As [`show`], once for each call of the macro `name`, whose examples depend on its arguments.
fn show_for_each_builder(
    file: &File,
    name: &str,
    definition: &str,
    all: &[File],
) -> Result<String> {
    let find = |text| pattern(text).find(definition).context("an unknown macro");
    let example_rule = find(r"^    \(@example .*?^    \};$")?.as_str();
    let parameters = find(r"^    \(\$[^\n]*\) =>")?.as_str();
    let parameters = parameters.trim_start_matches([' ', '(']);
    let mut code = format!(
        "macro_rules! {name} {{ {example_rule} ($caller:literal, {parameters} {{ {} }}; }}\n",
        show(file, r#"" for ", $caller"#)
    );
    let call = pattern(&format!(r#"^ +{name}!\((?<arguments>"[^\n]*)\);$"#));
    for caller in all {
        for found in call.captures_iter(&caller.text) {
            code += &format!("{name}!({:?}, {});\n", caller.path, &found["arguments"]);
        }
    }
    Ok(code)
}
