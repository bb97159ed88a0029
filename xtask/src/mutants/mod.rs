//! Shows that the loom models have teeth: breaks one ordering or recheck at a time, in a copy of the
//! workspace, and expects a model to fail.

mod catalogue;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::Args;
use xshell::{Shell, cmd};

use self::catalogue::Mutant;
use crate::loom;

#[derive(Debug, Args)]
pub struct Options {
    /// Try only the mutants whose name contains one of these
    filters: Vec<String>,
    /// Print the names, and try nothing
    #[arg(long)]
    list: bool,
}

pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    let Options { filters, list } = options;
    let mut mutants = catalogue::load(&sh.current_dir())?;
    if !filters.is_empty() {
        mutants.retain(|mutant| filters.iter().any(|part| mutant.name.contains(part)));
    }
    ensure!(
        !mutants.is_empty(),
        "no mutant matches {filters:?}; `--list` alone shows them all"
    );
    if *list {
        mutants.iter().for_each(|one| println!("{}", one.name));
        return Ok(());
    }

    let copy = copy_workspace(sh)?;
    if let Some(model) = failing_model(&copy)? {
        anyhow::bail!("{model} fails with nothing broken; run `cargo xtask loom`");
    }
    let (mut killed, mut surprises) = (0, 0);
    for mutant in &mutants {
        let killer = try_mutant(&copy, mutant).with_context(|| mutant.name.clone())?;
        killed += usize::from(killer.is_some());
        surprises += usize::from(killer.is_some() == mutant.survives.is_some());
        let verdict = match (killer, &mutant.survives) {
            (Some(model), None) => format!("killed by {model}"),
            (Some(model), Some(_)) => format!("LISTED AS A SURVIVOR, but killed by {model}"),
            (None, Some(reason)) => format!("survives: {reason}"),
            (None, None) => "SURVIVES".to_owned(),
        };
        println!("{}\n    {verdict}", mutant.name);
    }
    println!("{killed} of {} mutants killed", mutants.len());
    ensure!(
        surprises == 0,
        "{surprises} unexpected; add a model, remove what is not needed, or correct {}",
        catalogue::PATH
    );
    Ok(())
}

/// A shell in a fresh copy of the sources, which keeps its build between runs.
fn copy_workspace(sh: &Shell) -> Result<Shell> {
    let home = sh.create_dir("target/mutants")?;
    let sources = home.join("workspace");
    sh.remove_path(&sources)?;
    let files = cmd!(sh, "git ls-files --cached --others --exclude-standard").read()?;
    for file in files.lines().filter(|file| sh.path_exists(file)) {
        sh.write_file(sources.join(file), sh.read_binary_file(file)?)?;
    }
    let copy = sh.clone();
    copy.change_dir(sources);
    copy.set_var("CARGO_TARGET_DIR", home);
    Ok(copy)
}

fn try_mutant(copy: &Shell, mutant: &Mutant) -> Result<Option<String>> {
    let path = Path::new("crates").join(&mutant.file);
    let sound = copy.read_file(&path)?;
    let mut broken = sound.clone();
    broken.replace_range(mutant.span.clone(), &mutant.replacement);
    copy.write_file(&path, broken)?;
    let killer = failing_model(copy);
    copy.write_file(&path, sound)?;
    killer
}

fn failing_model(copy: &Shell) -> Result<Option<String>> {
    let output = loom::command(copy).ignore_status().output()?;
    if output.status.success() {
        return Ok(None);
    }
    // Only a model's own verdict counts, and not a mutant that fails to build.
    let errors = String::from_utf8_lossy(&output.stderr);
    let model = errors
        .lines()
        .find_map(|line| line.strip_prefix("model ")?.split_once(" failed in run "));
    let (name, _) = model.with_context(|| format!("the models did not run:\n{errors}"))?;
    Ok(Some(name.to_owned()))
}
