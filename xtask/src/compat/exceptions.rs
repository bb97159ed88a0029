//! Applies the changelog's upgrade steps to the released programs that need them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::programs::{Program, Source};

pub const PATH: &str = "xtask/compat/exceptions.toml";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Exceptions {
    #[serde(default)]
    exception: Vec<Exception>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Exception {
    step: String,
    programs: Vec<String>,
    replace: Option<BTreeMap<String, String>>,
}

/// Edits or removes each program that `exceptions` names, and returns how many that was.
pub fn apply(exceptions: &str, changelog: &str, programs: &mut Vec<Program>) -> Result<usize> {
    let exceptions = toml::from_str::<Exceptions>(exceptions)?.exception;
    for Exception {
        step,
        programs: names,
        replace,
    } in &exceptions
    {
        ensure!(
            has_step(changelog, step),
            "the step {step:?} is not under \"Upgrading\" in CHANGELOG.md; add it there"
        );
        for name in names {
            let index = programs.iter().position(|program| program.name == *name);
            let index = index.with_context(|| format!("no released program is named {name:?}"))?;
            match replace {
                Some(edits) => edit(&mut programs[index], edits)?,
                None => drop(programs.remove(index)),
            }
        }
    }
    Ok(exceptions.iter().map(|it| it.programs.len()).sum())
}

fn has_step(changelog: &str, step: &str) -> bool {
    let unwrapped = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let step = unwrapped(step);
    let mut sections = changelog
        .split("\n##")
        .filter_map(|it| it.strip_prefix("# Upgrading"));
    !step.is_empty() && sections.any(|section| unwrapped(section).contains(&step))
}

fn edit(program: &mut Program, edits: &BTreeMap<String, String>) -> Result<()> {
    let mut texts = match &mut program.source {
        Source::Snippet(code) => vec![code],
        Source::Example(files) => files.iter_mut().map(|file| &mut file.text).collect(),
    };
    for (old, new) in edits {
        let is_found = texts.iter().any(|text| text.contains(old));
        ensure!(is_found, "{} has no {old:?} to replace", program.name);
        for text in &mut texts {
            **text = text.replace(old, new);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHANGELOG: &str = "# Log\n### Upgrading\n- Call\n  `new`.\n### Added\n- A pool.\n";

    fn excepting(step: &str, rest: &str) -> Result<Vec<Program>> {
        let mut programs = vec![Program {
            name: "a.md:1".into(),
            source: Source::Snippet("old();".into()),
        }];
        let exceptions = format!("[[exception]]\nstep = {step:?}\n{rest}");
        apply(&exceptions, CHANGELOG, &mut programs)?;
        Ok(programs)
    }

    #[test]
    fn a_program_is_edited_or_else_left_out() {
        let edited = excepting("Call `new`", "programs = ['a.md:1']\nreplace.old = 'new'").unwrap();
        assert!(matches!(&edited[0].source, Source::Snippet(code) if code == "new();"));
        assert!(
            excepting("Call `new`", "programs = ['a.md:1']")
                .unwrap()
                .is_empty()
        );
    }

    #[test]
    fn the_step_must_be_an_upgrade_step_in_the_changelog() {
        for step in ["", " ", "A pool", "Call `newer`"] {
            let error = excepting(step, "programs = ['a.md:1']").err().unwrap();
            assert!(error.to_string().contains("is not under"), "{step:?}");
        }
    }

    #[test]
    fn an_exception_that_matches_nothing_is_an_error() {
        for (rest, expected) in [
            ("programs = ['a.md:2']", "no released program"),
            ("programs = ['a.md:1']\nreplace.gone = 'new'", "to replace"),
        ] {
            let error = excepting("Call `new`", rest).err().unwrap();
            assert!(error.to_string().contains(expected), "{error}");
        }
    }
}
