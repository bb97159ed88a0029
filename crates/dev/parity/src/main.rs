//! Runs random scripts on the JDK's `ThreadPoolExecutor` and on ours, and compares every step.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use workcrew_parity::{Script, Transcript, random_script};
use xshell::{Shell, cmd};

/// Runs the same random scripts on workcrew and on the JDK, and compares every step.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask parity")]
struct Options {
    /// How many scripts to run
    #[arg(long, default_value_t = 500)]
    scripts: u64,
    /// The first script's seed; each later script adds one [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// Save the JDK's answers as the set that `cargo test` replays
    #[arg(long)]
    record: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let first = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let seeds = (0..options.scripts).map(|n| first.wrapping_add(n));
    let scripts: Vec<_> = seeds.clone().map(random_script).collect();
    println!("{} scripts from seed {first}", scripts.len());

    let answers = ask_the_jdk(package, &scripts)?;
    let transcripts = Transcript::parse_all(&answers)?;
    let steps: usize = transcripts.iter().map(Transcript::steps).sum();
    let asked: usize = scripts.iter().map(|script| script.steps.len()).sum();
    ensure!(steps == asked, "the JDK answered {steps} steps of {asked}");
    if options.record {
        fs::write(package.join("tests/scripts/jdk.txt"), &answers)?;
    }

    for (transcript, seed) in transcripts.iter().zip(seeds) {
        let again = || format!("to run it again: --seed {seed} --scripts 1");
        transcript.replay().with_context(again)?;
    }
    let version = answers.lines().next().unwrap_or_default();
    let version = version.trim_start_matches("# ");
    println!("all {steps} steps agree with {version}");
    Ok(())
}

fn ask_the_jdk(package: &Path, scripts: &[Script]) -> Result<String> {
    let java =
        workcrew_jdk::newest_java().context("no JDK found: install one, or set JAVA_HOME")?;
    let referee = package.join("java/Referee.java");
    let input: String = scripts.iter().map(Script::to_string).collect();
    let sh = Shell::new()?;
    Ok(cmd!(sh, "{java} {referee}").stdin(input).read()? + "\n")
}
