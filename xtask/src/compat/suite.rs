//! Builds the released commit's integration tests against today's crates, in a package of their own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use walkdir::WalkDir;
use xshell::{Cmd, Shell, cmd};

use super::{HOME, RELEASED};

const SKIPPED: &str = "xtask/compat/skipped.toml";

/// The released crates whose `tests` folders use only the public API.
const TESTED: [&str; 5] = [
    "workcrew",
    "workcrew-policy",
    "workcrew-queue",
    "workcrew-scheduled",
    "workcrew-service",
];

/// The text of each file, by its path inside a `tests` folder.
type Sources = BTreeMap<PathBuf, String>;

/// The reason for skipping each test, by its name.
#[derive(serde::Deserialize)]
struct Skipped {
    /// These fail only in some runs, so a pass proves nothing.
    #[serde(default)]
    intermittent: BTreeMap<String, String>,
    #[serde(flatten)]
    failing: BTreeMap<String, String>,
}

impl Skipped {
    fn read(sh: &Shell) -> Result<Self> {
        toml::from_str(&sh.read_file(SKIPPED)?).context(SKIPPED)
    }
}

fn package() -> PathBuf {
    Path::new(HOME).join("tests")
}

/// Writes the package.
pub fn prepare(sh: &Shell, released: &Path) -> Result<()> {
    let mut sources = read_sources(sh, released)?;
    let skipped = Skipped::read(sh)?;
    for (test, reason) in skipped.failing.iter().chain(&skipped.intermittent) {
        skip(&mut sources, test, reason).context(SKIPPED)?;
    }
    for (path, text) in sources {
        let path = package().join("tests").join(path);
        // Cargo would rebuild a file that was written again with the same text.
        if sh.read_file(&path).ok().as_ref() != Some(&text) {
            sh.write_file(path, text)?;
        }
    }
    let manifest = sh.read_file("xtask/compat/manifest.toml")?;
    let manifest = manifest.replace("RELEASED", RELEASED);
    sh.write_file(package().join("Cargo.toml"), manifest)?;
    Ok(sh.copy_file("Cargo.lock", package())?)
}

/// Runs every test, or else `cargo test` with `args`.
pub fn run(sh: &Shell, args: &[String]) -> Result<()> {
    if !args.is_empty() {
        return Ok(cargo_test(sh).args(args).run()?);
    }
    let plain = cargo_test(sh).arg("--no-fail-fast").run();
    cargo_test_target(sh, "features").run()?;
    Ok(plain?)
}

/// Runs each skipped test alone, and expects it to fail.
pub fn check_skipped(sh: &Shell) -> Result<()> {
    for test in Skipped::read(sh)?.failing.keys() {
        let (target, name) = test.split_once("::").expect("`prepare` checked the name");
        let run = cargo_test_target(sh, target).args(["--", "--ignored", "--exact", name]);
        let has_passed = run.ignore_status().output()?.status.success();
        ensure!(!has_passed, "`{test}` passes; remove it from {SKIPPED}");
        println!("{test} is skipped, and still fails");
    }
    Ok(())
}

fn cargo_test(sh: &Shell) -> Cmd<'_> {
    let manifest = package().join("Cargo.toml");
    // The workspace's build folder already has most of the dependencies.
    cmd!(
        sh,
        "cargo test --manifest-path {manifest} --target-dir target"
    )
}

fn cargo_test_target<'a>(sh: &'a Shell, target: &str) -> Cmd<'a> {
    let features = (target == "features").then_some("--all-features");
    cargo_test(sh).args(["--test", target]).args(features)
}

fn read_sources(sh: &Shell, released: &Path) -> Result<Sources> {
    let mut sources = Sources::new();
    for name in TESTED {
        let folder = released.join("crates").join(name).join("tests");
        for entry in WalkDir::new(&folder) {
            let path = entry?.into_path();
            if path.is_file() {
                sources.insert(path.strip_prefix(&folder)?.into(), sh.read_file(&path)?);
            }
        }
    }
    Ok(sources)
}

/// Marks one test as ignored. The harness's `--skip` would also hide every test whose name contains
/// this one's, in any target.
fn skip(sources: &mut Sources, test: &str, reason: &str) -> Result<()> {
    ensure!(!reason.trim().is_empty(), "`{test}` needs a reason");
    let unknown = || format!("`{test}` is no released test; write it as `target::module::test`");
    let (module, name) = test.rsplit_once("::").with_context(unknown)?;
    let file = PathBuf::from(module.replace("::", "/") + ".rs");
    let text = sources.get_mut(&file).with_context(unknown)?;
    let name = regex::escape(name);
    let heading = Regex::new(&format!(
        r"#\[(tokio::)?test\b.*\s+(#.*\s+)*(async )?fn {name}\("
    ))?;
    let start = heading.find(text).with_context(unknown)?.start();
    text.insert_str(start, &format!("#[ignore = {reason:?}] "));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "pool/shutdown.rs";
    const TEXT: &str = "#[test]\nfn ends_twice() {}\nfn helper() {}\n#[test]\nfn ends() {}\n";

    fn skipping(test: &str, reason: &str) -> Result<String> {
        let mut sources = Sources::from([(FILE.into(), TEXT.to_owned())]);
        skip(&mut sources, test, reason)?;
        Ok(sources[Path::new(FILE)].clone())
    }

    #[test]
    fn only_the_named_test_is_skipped() {
        let text = skipping("pool::shutdown::ends", "it was \"wrong\"").unwrap();
        let (before, after) = text.split_once(r#" = "it was \"wrong\""] "#).unwrap();
        assert!(before.starts_with("#[test]\nfn ends_twice"));
        assert_eq!(after, "#[test]\nfn ends() {}\n");
    }

    #[test]
    fn a_name_that_matches_no_test_is_an_error() {
        for test in [
            "ends",
            "pool::shutdown::end",
            "pool::shutdown::helper",
            "tasks::shutdown::ends",
        ] {
            let error = skipping(test, "it was wrong").unwrap_err().to_string();
            assert!(error.starts_with(&format!("`{test}` is no released test")));
        }
    }

    #[test]
    fn a_skipped_test_needs_a_reason() {
        let error = skipping("pool::shutdown::ends", " ").unwrap_err();
        assert!(error.to_string().ends_with("needs a reason"));
    }
}
