//! The mutants: every ordering and fence, found in the source, and the rechecks, listed in a file.

use std::fs;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use serde::Deserialize;

pub const PATH: &str = "xtask/mutants.toml";

/// One change to one file.
pub struct Mutant {
    pub name: String,
    /// Under `crates/`.
    pub file: String,
    pub span: Range<usize>,
    pub replacement: String,
    /// Why no model can tell.
    pub survives: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Catalogue {
    /// Files, or the start of their paths, that are searched for orderings.
    modelled: Vec<String>,
    unmodelled: Vec<String>,
    recheck: Vec<Recheck>,
    #[serde(default)]
    survivor: Vec<Survivor>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Recheck {
    name: String,
    file: String,
    from: String,
    #[serde(default)]
    to: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Survivor {
    name: String,
    reason: String,
}

pub fn load(workspace: &Path) -> Result<Vec<Mutant>> {
    let catalogue: Catalogue = toml::from_str(&fs::read_to_string(workspace.join(PATH))?)?;
    let crates = workspace.join("crates");
    let read = |file: &str| fs::read_to_string(crates.join(file)).context(file.to_owned());

    let mut mutants = Vec::new();
    for entry in walkdir::WalkDir::new(&crates).sort_by_file_name() {
        let entry = entry?;
        let file = entry.path().strip_prefix(&crates)?.to_string_lossy();
        let file = file.replace('\\', "/");
        let is_in = |paths: &[String]| paths.iter().any(|path| file.starts_with(path));
        if file.ends_with(".rs") && is_in(&catalogue.modelled) && !is_in(&catalogue.unmodelled) {
            mutants.extend(weakened_orderings(&file, &read(&file)?));
        }
    }
    for recheck in catalogue.recheck {
        let source = read(&recheck.file)?;
        mutants.push(recheck.locate(&source)?);
    }
    for Survivor { name, reason } in catalogue.survivor {
        let mutant = mutants.iter_mut().find(|mutant| mutant.name == name);
        let mutant = mutant.with_context(|| format!("{PATH} lists an unknown survivor: {name}"))?;
        mutant.survives = Some(reason);
    }
    Ok(mutants)
}

impl Recheck {
    fn locate(self, source: &str) -> Result<Mutant> {
        let places: Vec<_> = source.match_indices(&self.from).collect();
        ensure!(
            places.len() == 1,
            "`{}` is in {} {} times; make \"{}\" in {PATH} match once",
            self.from,
            self.file,
            places.len(),
            self.name
        );
        let start = places[0].0;
        Ok(Mutant {
            name: self.name,
            file: self.file,
            span: start..start + self.from.len(),
            replacement: self.to,
            survives: None,
        })
    }
}

/// Each fence removed, and each other ordering made `Relaxed`.
fn weakened_orderings(file: &str, source: &str) -> Vec<Mutant> {
    let pattern = Regex::new(
        r"(?x)
        //.* | \buse\ [^;]*; | \bfn\ (?<function>\w+)
        | (?<fence>\bfence\([\w:]*\) | \bfence_after_exchange\(\))
        | (?<ordering>\b(Ordering::)?(Acquire|Release|AcqRel|SeqCst)\b)",
    );
    let mut function = "";
    let mut mutants = Vec::new();
    for found in pattern.expect("a valid pattern").captures_iter(source) {
        let (site, replacement) = match (found.name("fence"), found.name("ordering")) {
            (Some(fence), _) => (fence, "()"),
            (_, Some(ordering)) => (ordering, "::std::sync::atomic::Ordering::Relaxed"),
            _ => {
                function = found.name("function").map_or(function, |it| it.as_str());
                continue;
            }
        };
        let line_start = source[..site.start()].rfind('\n').map_or(0, |end| end + 1);
        let code = source[line_start..].lines().next().unwrap_or("").trim();
        mutants.push(Mutant {
            name: format!("{file}, {function}: {code}"),
            file: file.to_owned(),
            span: site.range(),
            replacement: replacement.to_owned(),
            survives: None,
        });
    }
    mutants
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_catalogue_fits_the_source() {
        let mutants = load(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..")).unwrap();
        let names: std::collections::BTreeSet<_> = mutants.iter().map(|one| &one.name).collect();
        assert_eq!(names.len(), mutants.len(), "two mutants share a name");
    }

    #[test]
    fn orderings_are_found_in_code_only() {
        let source = "use a::{Acquire, SeqCst};\n// Release it.\n\
                      fn f() {\n    fence(SeqCst);\n    x.load(Ordering::Acquire);\n}";
        let mutants = weakened_orderings("a.rs", source);
        let sites: Vec<_> = mutants.iter().map(|it| &source[it.span.clone()]).collect();
        assert_eq!(sites, ["fence(SeqCst)", "Ordering::Acquire"]);
        assert_eq!(mutants[0].name, "a.rs, f: fence(SeqCst);");
    }
}
