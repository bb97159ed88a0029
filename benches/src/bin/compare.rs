//! Runs workcrew and its peers side by side. The method is in the library's documentation.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs, io, slice, thread};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use workcrew_benches::{Contender, Jvm, Results, Row, Runner, Series, chart, rows, tables};

/// Runs workcrew and its peers in interleaved rounds, and prints Markdown tables.
#[derive(Parser)]
struct Options {
    /// Run only the rows whose key starts with this (repeatable); see --list
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    only: Vec<String>,
    /// Run only this contender (repeatable); ratios need workcrew among them
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    with: Vec<Contender>,
    /// How many times each contender runs each row
    #[arg(long, value_name = "N", default_value = "7")]
    rounds: std::num::NonZeroUsize,
    /// Leave out the JDK
    #[arg(long)]
    no_java: bool,
    /// Also write a chart of the ratios here
    #[arg(long, value_name = "PATH")]
    svg: Option<PathBuf>,
    /// Print the rows' keys and names, and exit
    #[arg(long)]
    list: bool,
    /// Be the child process that measures this pinned row, and print its figures as JSON
    #[arg(long, hide = true)]
    pinned_row: Option<String>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(key) = &options.pinned_row {
        return be_pinned_child(&options, key);
    }
    let rows = chosen_rows(&options)?;
    if options.list {
        rows.iter()
            .for_each(|row| println!("{:16} {}", row.key, row.name));
        return Ok(());
    }
    ensure!(
        !cfg!(debug_assertions),
        "a debug build measures nothing useful: add --release"
    );

    let mut runner = runner(&options, &rows)?;
    let mut results = Vec::new();
    for row in rows {
        if row.needs_linux() && !cfg!(target_os = "linux") {
            eprintln!("{}: skipped, since it needs Linux", row.key);
            continue;
        }
        eprint!("{} ... ", row.key);
        let start = Instant::now();
        let series = if row.pinned {
            run_pinned(&options, &row)?
        } else {
            runner.run(&row)?
        };
        eprintln!("{:.1} s", start.elapsed().as_secs_f64());
        results.push(Results { row, series });
    }

    let cpus = thread::available_parallelism()?;
    let jdk = runner.jvm.as_ref().map_or("not run", Jvm::version);
    println!("Rounds: {}. CPUs: {cpus}. JDK: {jdk}.", options.rounds);
    print!("{}", tables(&results));
    if let Some(path) = &options.svg {
        fs::write(path, chart(&results)).with_context(|| format!("writing {}", path.display()))?;
    }
    Ok(())
}

fn chosen_rows(options: &Options) -> Result<Vec<Row>> {
    let matches = |row: &Row, part: &str| row.key.starts_with(part);
    let mut rows = rows();
    for part in &options.only {
        ensure!(
            rows.iter().any(|row| matches(row, part)),
            "no row's key starts with {part:?}: see --list"
        );
    }
    rows.retain(|row| {
        options.only.is_empty() || options.only.iter().any(|part| matches(row, part))
    });
    Ok(rows)
}

fn runner(options: &Options, rows: &[Row]) -> Result<Runner> {
    let mut contenders = Contender::value_variants().to_vec();
    contenders.retain(|contender| options.with.is_empty() || options.with.contains(contender));
    contenders.retain(|contender| rows.iter().any(|row| row.contenders().contains(contender)));
    let mut jvm = None;
    if !options.no_java && contenders.iter().any(|contender| contender.is_java()) {
        match workcrew_jdk::newest_java() {
            Some(java) => jvm = Some(Jvm::start(&java)?),
            None => eprintln!("No JDK found, so its pools are skipped. Set JAVA_HOME to add them."),
        }
    }
    contenders.retain(|contender| jvm.is_some() || !contender.is_java());
    Ok(Runner {
        rounds: options.rounds.get(),
        contenders,
        jvm,
    })
}

fn run_pinned(options: &Options, row: &Row) -> Result<Vec<Series>> {
    let mut child = Command::new(env::current_exe()?);
    child.args([
        "--pinned-row",
        row.key,
        "--rounds",
        &options.rounds.to_string(),
    ]);
    child.args(
        options
            .with
            .iter()
            .map(|contender| format!("--with={}", contender.name())),
    );
    child
        .args(options.no_java.then_some("--no-java"))
        .stderr(Stdio::inherit());
    // A process inherits the affinity of the thread that starts it.
    let start_pinned = move || {
        let cpu = core_affinity::get_core_ids().and_then(|mut cpus| cpus.pop());
        ensure!(
            cpu.is_some_and(core_affinity::set_for_current),
            "could not pin to one CPU"
        );
        Ok(child.output()?)
    };
    let output = thread::spawn(start_pinned)
        .join()
        .expect("starting a process does not panic")?;
    ensure!(
        output.status.success(),
        "the pinned run failed: {}",
        output.status
    );
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn be_pinned_child(options: &Options, key: &str) -> Result<()> {
    ensure!(
        thread::available_parallelism()?.get() == 1,
        "this process is not pinned to one CPU"
    );
    let row = rows()
        .into_iter()
        .find(|row| row.key == key)
        .context("no such row")?;
    Ok(serde_json::to_writer(
        io::stdout(),
        &runner(options, slice::from_ref(&row))?.run(&row)?,
    )?)
}
