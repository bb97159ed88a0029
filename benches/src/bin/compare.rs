//! Runs workcrew and its peers side by side. The method is in the library's documentation.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs, io, slice, thread};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use workcrew_benches::{
    AdaptiveResults, Contender, Jvm, OverloadResults, Plan, Results, Row, Runner, Series, chart,
    cpu_name, rows, tables,
};

/// How many peers of a row go on from the warm-up under `--quick`.
const QUICK_PEERS: usize = 3;

/// Runs workcrew and its peers in shuffled rounds, and prints Markdown tables.
#[derive(Parser)]
struct Options {
    /// Run only the rows whose key starts with this (repeatable); see --list
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    only: Vec<String>,
    /// Run only this contender (repeatable); ratios need workcrew among them
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    with: Vec<Contender>,
    /// How many times each contender runs each row
    #[arg(long, value_name = "N", default_value = "11")]
    rounds: std::num::NonZeroUsize,
    /// Leave out the JDK
    #[arg(long)]
    no_java: bool,
    /// For tuning: leave out the JDK, and all but the three peers that warm up fastest
    #[arg(long)]
    quick: bool,
    /// Multiply the number of tasks in each run by this; 0.01 only checks that the rows work
    #[arg(long, value_name = "FACTOR", default_value = "1", value_parser = factor)]
    scale: f64,
    /// In place of the rows, take an adaptive pool through changing loads; --scale scales its times
    #[arg(long, conflicts_with_all = ["only", "with", "rounds", "quick", "list"])]
    adaptive: bool,
    /// In place of the rows, measure fair shares and shedding; --scale scales their times
    #[arg(long, conflicts_with_all = ["only", "with", "rounds", "quick", "list", "adaptive"])]
    overload: bool,
    /// Also write a chart of the results here
    #[arg(long, value_name = "PATH")]
    svg: Option<PathBuf>,
    /// Print the rows' keys and names, and exit
    #[arg(long)]
    list: bool,
    /// Be the child process that measures this pinned row, and print its figures as JSON
    #[arg(long, hide = true)]
    pinned_row: Option<String>,
}

fn factor(text: &str) -> Result<f64> {
    let factor = text.parse()?;
    ensure!(
        factor > 0.0 && factor <= 10.0,
        "use a number above 0 and up to 10"
    );
    Ok(factor)
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(key) = &options.pinned_row {
        return be_pinned_child(&options, key);
    }
    let rows = chosen_rows(&options)?;
    if options.list {
        rows.iter()
            .for_each(|row| println!("{:20} {}", row.key, row.name));
        return Ok(());
    }
    ensure!(
        !cfg!(debug_assertions),
        "a debug build measures nothing useful: add --release"
    );
    println!("Measured on {}.", cpu_name());

    if options.overload {
        let results = OverloadResults::measure(options.scale)?;
        print!("{}", results.tables());
        return save_chart(&options, &results.chart());
    }
    if options.adaptive {
        let results = AdaptiveResults::measure(options.scale)?;
        print!("{}", results.tables());
        return save_chart(&options, &results.chart());
    }

    let mut runner = runner(&options, &rows)?;
    for row in &rows {
        runner.prepare(row)?;
    }
    let began = Instant::now();
    let mut results = Vec::new();
    for row in rows {
        if row.pinned && !cfg!(target_os = "linux") {
            eprintln!("{}: skipped, since it needs Linux", row.key);
            continue;
        }
        eprint!("{} ... ", row.key);
        let start = Instant::now();
        let series = if row.pinned {
            run_pinned(&row)?
        } else {
            runner.run(&row)?
        };
        eprintln!("{:.1} s", start.elapsed().as_secs_f64());
        results.push(Results { row, series });
    }
    eprintln!("{:.0} s in all", began.elapsed().as_secs_f64());

    let cpus = thread::available_parallelism()?;
    let jdk = runner.jdk().unwrap_or("not run");
    println!("Rounds: {}. CPUs: {cpus}. JDK: {jdk}.", options.rounds);
    if options.scale != 1.0 {
        println!(
            "Sizes are {} times those that the rows name.",
            options.scale
        );
    }
    if options.quick {
        println!("Only the {QUICK_PEERS} peers that warmed up fastest ran in each row.");
    }
    print!("{}", tables(&results));
    save_chart(&options, &chart(&results))
}

fn save_chart(options: &Options, chart: &str) -> Result<()> {
    if let Some(path) = &options.svg {
        fs::write(path, chart).with_context(|| format!("writing {}", path.display()))?;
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
    Ok(rows.iter().map(|row| row.scaled(options.scale)).collect())
}

fn runner(options: &Options, rows: &[Row]) -> Result<Runner> {
    let mut contenders = Contender::value_variants().to_vec();
    contenders.retain(|contender| options.with.is_empty() || options.with.contains(contender));
    let peers = || rows.iter().flat_map(|row| row.peers);
    let wants_java = peers().any(|peer| peer.is_java() && contenders.contains(peer));
    let mut jvm = None;
    if wants_java && !options.no_java && !options.quick {
        match workcrew_jdk::newest_java() {
            Some(java) => jvm = Some(Jvm::start(&java)?),
            None => eprintln!("No JDK found, so its pools are skipped. Set JAVA_HOME to add them."),
        }
    }
    contenders.retain(|contender| jvm.is_some() || !contender.is_java());
    let plan = Plan {
        rounds: options.rounds.get(),
        contenders,
        most_peers: if options.quick {
            QUICK_PEERS
        } else {
            usize::MAX
        },
    };
    Ok(Runner::new(plan, jvm))
}

fn run_pinned(row: &Row) -> Result<Vec<Series>> {
    let mut child = Command::new(env::current_exe()?);
    child
        .args(["--pinned-row", row.key])
        .args(env::args_os().skip(1))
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
    let row = chosen_rows(options)?
        .into_iter()
        .find(|row| row.key == key)
        .context("no such row")?;
    Ok(serde_json::to_writer(
        io::stdout(),
        &runner(options, slice::from_ref(&row))?.run(&row)?,
    )?)
}
