//! The JVM that runs the JDK's side: a case goes in as a line, and its figure comes back as one.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use crate::case::{Case, Figure, Load, Shape};
use crate::contender::Contender;

/// The throughput collector, and a young generation that holds a whole run's garbage.
const OPTIONS: [&str; 5] = [
    "-XX:+UseParallelGC",
    "-Xms1g",
    "-Xmx1g",
    "-Xmn768m",
    "-XX:+AlwaysPreTouch",
];

/// A running JVM, idle between cases.
#[derive(Debug)]
pub struct Jvm {
    process: Child,
    answers: BufReader<ChildStdout>,
    version: String,
    _classes: TempDir,
}

impl Jvm {
    /// Compiles the Java sources with the JDK that `java` belongs to, and starts them.
    pub fn start(java: &Path) -> Result<Self> {
        let classes = TempDir::new()?;
        let mut javac = Command::new(java.with_file_name("javac"));
        javac.arg("-d").arg(classes.path());
        for source in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/java"))? {
            javac.arg(source?.path());
        }
        ensure!(
            javac.status()?.success(),
            "javac failed: use JDK 17 or later, or --no-java"
        );

        let mut process = Command::new(java)
            .args(OPTIONS)
            .arg("-cp")
            .arg(classes.path())
            .arg("Server")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let answers = BufReader::new(process.stdout.take().expect("it was piped"));
        let mut jvm = Self {
            process,
            answers,
            version: String::new(),
            _classes: classes,
        };
        jvm.version = jvm.answer()?;
        Ok(jvm)
    }

    /// The version it reports.
    pub fn version(&self) -> &str {
        &self.version
    }

    pub(crate) fn measure(&mut self, contender: Contender, case: Case) -> Result<Figure> {
        let requests = self.process.stdin.as_mut().expect("it was piped");
        requests.write_all(request(contender, case)?.as_bytes())?;
        let answer = self.answer()?;
        let mut figures = answer.split(' ').map(str::parse);
        let typical = figures.next().context("the JVM gave no figure")??;
        Ok(Figure {
            typical,
            tail: figures.next().transpose()?,
        })
    }

    fn answer(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(
            self.answers.read_line(&mut line)? > 0,
            "the JVM failed; its error is above"
        );
        Ok(line.trim().to_owned())
    }
}

impl Drop for Jvm {
    fn drop(&mut self) {
        // Waiting closes its input, at which it exits.
        let _ = self.process.wait();
    }
}

fn request(contender: Contender, case: Case) -> Result<String> {
    let (pool, capacity) = match case.shape {
        _ if contender == Contender::ForkJoin => ("fork-join", 0),
        Shape::Fixed => ("fixed", 0),
        Shape::Bounded(capacity) => ("linked", capacity),
        Shape::Cached => ("cached", 0),
        Shape::Scheduled => ("scheduled", 0),
        other => bail!("the JDK's side has no {other:?} pool"),
    };
    let (load, amount) = match case.load {
        Load::Flood(submitters) => ("flood", submitters),
        Load::Compute(time) => ("compute", time.as_nanos().try_into()?),
        Load::RoundTrip => ("batch", 1),
        Load::Batch(size) => ("batch", size),
        Load::Tree => ("tree", 0),
        Load::Trickle => ("trickle", 0),
        Load::StartDelay => ("start-delay", 0),
        Load::ScheduleCancel(pending) => ("schedule-cancel", pending),
        Load::Lateness => ("lateness", 0),
        other => bail!("the JDK's side has no {other:?} workload"),
    };
    Ok(format!(
        "{pool} {} {capacity} {load} {amount} {}\n",
        case.workers, case.tasks
    ))
}
