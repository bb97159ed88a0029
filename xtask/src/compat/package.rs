//! Builds the released programs in one package: a binary for each example, and one for all the
//! snippets, since linking each alone would take minutes.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use xshell::{Shell, cmd};

use super::HOME;
use super::programs::{Program, Source};

const SNIPPETS: &str = "released_snippets";

pub fn build(sh: &Shell, programs: &[Program]) -> Result<()> {
    let package = Path::new(HOME).join("programs");
    let write = |path: &str, text: &str| {
        let path = package.join(path);
        // Cargo would rebuild a file that was written again with the same text.
        match sh.read_file(&path) {
            Ok(old) if old == text => Ok(()),
            _ => sh.write_file(path, text),
        }
    };
    let binary = |name: &str, path: &str| format!("\n[[bin]]\nname = {name:?}\npath = {path:?}\n");

    let mut manifest = sh.read_file("xtask/compat/manifest.toml")?;
    manifest += &binary(SNIPPETS, "main.rs");
    let (mut modules, mut arms) = (String::new(), String::new());
    for program in programs {
        let (name, identifier) = (&program.name, program.identifier());
        match &program.source {
            Source::Snippet(code) => {
                // A compiler's error shows this path, and so says which program it is about.
                let path = format!("{}.rs", name.replace(':', "@"));
                write(&path, &module(code))?;
                modules += &format!("#[path = {path:?}]\nmod {identifier};\n");
                arms += &format!("{name:?} => {identifier}::run(),\n");
            }
            Source::Example(files) => {
                let (folder, example) = name.rsplit_once('/').unwrap_or_default();
                for file in files {
                    write(&format!("{folder}/{}", file.path), &file.text)?;
                }
                let root = if example.ends_with(".rs") {
                    ""
                } else {
                    "/main.rs"
                };
                manifest += &binary(&identifier, &format!("{name}{root}"));
            }
        }
    }
    let main = format!(
        "{modules}fn main() -> std::process::ExitCode {{\n\
         match std::env::args().nth(1).unwrap().as_str() {{\n\
         {arms}name => panic!(\"no snippet is named {{name}}\"),\n}}\n}}\n"
    );
    write("main.rs", &main)?;
    write("Cargo.toml", &manifest)?;
    sh.copy_file("Cargo.lock", &package)?;
    let manifest = package.join("Cargo.toml");
    // The workspace's build folder already has most of the dependencies.
    Ok(cmd!(
        sh,
        "cargo build --keep-going --manifest-path {manifest} --target-dir target"
    )
    .run()?)
}

/// Wraps a snippet as rustdoc would: it has its own `main`, or else is the body of one.
fn module(code: &str) -> String {
    let call = if code.contains("fn main(") {
        "main()"
    } else {
        ""
    };
    format!(
        "pub fn run() -> std::process::ExitCode {{ std::process::Termination::report((|| {{\n\
         {code}\n{call}}})()) }}\n"
    )
}

/// The command that starts `program`, once it is built.
pub fn command(workspace: &Path, program: &Program) -> Command {
    let binaries = workspace.join("target/debug");
    match program.source {
        Source::Snippet(_) => {
            let mut command = Command::new(binaries.join(SNIPPETS));
            command.arg(&program.name);
            command
        }
        Source::Example(_) => Command::new(binaries.join(program.identifier())),
    }
}
