//! Runs each released program in a process of its own.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use xshell::Shell;

use super::package;
use super::programs::Program;

const PATIENCE: Duration = Duration::from_secs(120);
/// The longer programs mostly sleep, so this does not depend on the number of CPUs.
const AT_ONCE: usize = 4;

const CHECKSUM: &str = "crates/workcrew/examples/checksum";
const SERVICE: &str = "crates/dev/service/examples/service";

pub fn run_all(sh: &Shell, released: &Path, programs: &[Program]) -> Result<()> {
    let workspace = sh.current_dir();
    let scratch = sh.create_temp_dir()?;
    // The examples come last and take longest, so they start first.
    let waiting = Mutex::new(programs.iter().rev());
    let next = || waiting.lock().unwrap().next();
    let failed = Mutex::new(Vec::new());
    thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                while let Some(program) = next() {
                    let log = scratch.path().join(program.identifier());
                    let mut command = package::command(&workspace, program);
                    command.current_dir(released);
                    if let Err(error) = run(program, command, &log) {
                        let output = fs::read_to_string(log).unwrap_or_default();
                        eprintln!("---- {}: {error:#}\n{output}", program.name);
                        failed.lock().unwrap().push(&program.name);
                    }
                }
            });
        }
    });
    let failed = failed.into_inner().unwrap();
    ensure!(failed.is_empty(), "these failed: {failed:#?}");
    Ok(())
}

fn run(program: &Program, mut command: Command, log: &Path) -> Result<()> {
    let output = File::create(log)?;
    command
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output);
    if program.name == CHECKSUM {
        command.arg("docs");
    } else if program.name == SERVICE {
        let settings = format!("{SERVICE}/pool.toml");
        command.args(["0", &settings]).arg(log.with_extension("db"));
    }
    let mut child = command.spawn()?;
    let outcome = match program.name.as_str() {
        SERVICE => call_service(&mut child, log),
        _ => wait_for("exit", || Ok(child.try_wait()?)).and_then(|status| {
            ensure!(status.success(), "{status}");
            Ok(())
        }),
    };
    child.kill()?;
    child.wait()?;
    outcome
}

/// Makes the manual's requests of the web service, which runs until it is stopped.
fn call_service(service: &mut Child, log: &Path) -> Result<()> {
    let announcement = Regex::new(r"(127\.0\.0\.1:\d+)\D")?;
    let address = wait_for("print its address", || {
        ensure!(service.try_wait()?.is_none(), "it stopped by itself");
        let output = fs::read_to_string(log)?;
        Ok(announcement.captures(&output).map(|it| it[1].to_owned()))
    })?;
    for (request, body) in [
        ("POST /hash", "hunter2"),
        ("POST /accounts/savings", "100"),
        ("GET /metrics", ""),
        ("GET /dump", ""),
    ] {
        let mut stream = TcpStream::connect(&address)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let length = body.len();
        write!(
            stream,
            "{request} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\
             Content-Length: {length}\r\n\r\n{body}"
        )?;
        let mut response = String::new();
        stream.read_to_string(&mut response).context(request)?;
        ensure!(
            response.starts_with("HTTP/1.1 200"),
            "{request} got {response}"
        );
    }
    Ok(())
}

fn wait_for<T>(what: &str, mut poll: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(value) = poll()? {
            return Ok(value);
        }
        ensure!(
            start.elapsed() < PATIENCE,
            "it did not {what} within {PATIENCE:?}"
        );
        thread::sleep(Duration::from_millis(5));
    }
}
