//! Prints the SHA-256 of every regular file under a directory, in the format `sha256sum -c` reads.
//!
//! ```text
//! cargo run --release --example checksum -- [DIR]
//! ```
//!
//! `map` pulls paths from the walk only as fast as lines are printed, and a file is read a block
//! at a time, so memory stays constant however many or large the files are.

use std::error::Error;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, thread};

use indicatif::ProgressBar;
use sha2::{Digest, Sha256};
use walkdir::WalkDir;
use workcrew::{CancelToken, Executors, prelude::*};

#[cfg(test)]
mod tests;

/// How many files may be hashed ahead of the one that is printed next.
const WINDOW: usize = 256;
const BLOCK_BYTES: usize = 64 * 1024;

struct Checksum {
    path: PathBuf,
    hex_digest: String,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
struct Unreadable {
    path: PathBuf,
    cause: io::Error,
}

fn main() -> ExitCode {
    let mut args = env::args_os().skip(1);
    let dir = PathBuf::from(args.next().unwrap_or_else(|| ".".into()));
    if args.next().is_some() {
        eprintln!("usage: checksum [DIR]");
        return ExitCode::from(2);
    }
    // The spinner draws itself only if standard error is a terminal.
    let progress = ProgressBar::new_spinner();
    progress.enable_steady_tick(Duration::from_millis(100));
    run(&dir, io::stdout(), io::stderr(), &progress)
}

fn run(dir: &Path, out: impl Write, mut log: impl Write, progress: &ProgressBar) -> ExitCode {
    // A log that cannot be written is no reason to stop hashing.
    let mut say = |message: &dyn Display| drop(progress.suspend(|| writeln!(log, "{message}")));
    let mut status = ExitCode::SUCCESS;
    let mut report = |error: &dyn Error| {
        status = ExitCode::FAILURE;
        say(&format_args!("checksum: {error}"));
    };
    let summary = match print_checksums(dir, out, progress, &mut report) {
        Ok(summary) => Some(summary),
        // The reader, such as `head`, has all it wants.
        Err(error) if is_closed_pipe(&*error) => None,
        Err(error) => {
            report(&*error);
            None
        }
    };
    progress.finish_and_clear();
    if let Some(summary) = summary {
        say(&summary);
    }
    status
}

/// Passes each unreadable file to `report`, and returns the final statistics.
fn print_checksums(
    dir: &Path,
    mut out: impl Write,
    progress: &ProgressBar,
    mut report: impl FnMut(&dyn Error),
) -> Result<String, Box<dyn Error>> {
    fs::read_dir(dir).map_err(|cause| format!("{}: {cause}", dir.display()))?;
    let pool = Executors::bounded(thread::available_parallelism()?.get(), WINDOW)?;
    let lines_go_to_the_screen = io::stdout().is_terminal();

    let (mut hashed, mut unreadable) = (0_u64, 0_u64);
    // Leaving this loop early drops the iterator, which cancels the files still in hand.
    for result in pool.map(regular_files(dir), WINDOW, |path| hash(path?)) {
        match result? {
            Ok(checksum) => {
                hashed += 1;
                // Stepping aside redraws the spinner, which costs as much as a small file.
                if lines_go_to_the_screen {
                    progress.suspend(|| out.write_all(&checksum.line()))?;
                } else {
                    out.write_all(&checksum.line())?;
                }
            }
            Err(error) => {
                unreadable += 1;
                report(&error);
            }
        }
        progress.set_message(format!("{hashed} hashed"));
    }
    out.flush()?;
    let stats = pool.stats();
    Ok(format!("{hashed} hashed, {unreadable} unreadable\n{stats}"))
}

/// Walks in the file system's own order: sorting would hold a whole directory in memory.
fn regular_files(dir: &Path) -> impl Iterator<Item = Result<PathBuf, Unreadable>> {
    // The walk tidies away an ending such as `/.`, and the output is to keep it.
    let as_given = move |path: &Path| dir.join(path.strip_prefix(dir).unwrap_or(path));
    let entries = WalkDir::new(dir).into_iter();
    entries.filter_map(move |entry| match entry {
        Ok(entry) => entry
            .file_type()
            .is_file()
            .then(|| Ok(as_given(entry.path()))),
        Err(error) => Some(Err(Unreadable {
            path: error.path().unwrap_or(dir).to_owned(),
            cause: error.into_io_error().unwrap_or(ErrorKind::Other.into()),
        })),
    })
}

fn hash(path: PathBuf) -> Result<Checksum, Unreadable> {
    match File::open(&path).and_then(hex_digest) {
        Ok(hex_digest) => Ok(Checksum { path, hex_digest }),
        Err(cause) => Err(Unreadable { path, cause }),
    }
}

fn hex_digest(file: impl io::Read) -> io::Result<String> {
    let token = CancelToken::current();
    let mut reader = BufReader::with_capacity(BLOCK_BYTES, file);
    let mut hasher = Sha256::new();
    while !token.is_cancelled() {
        let block = reader.fill_buf()?;
        let len = block.len();
        if len == 0 {
            return Ok(hex::encode(hasher.finalize()));
        }
        hasher.update(block);
        reader.consume(len);
    }
    Err(ErrorKind::Interrupted.into())
}

impl Checksum {
    /// The name's own bytes, escaped as `sha256sum` does: a leading backslash announces escapes.
    fn line(&self) -> Vec<u8> {
        let name = self.path.as_os_str().as_encoded_bytes();
        let mut escaped = Vec::new();
        for &byte in name {
            match byte {
                b'\\' => escaped.extend(br"\\"),
                b'\n' => escaped.extend(br"\n"),
                b'\r' => escaped.extend(br"\r"),
                _ => escaped.push(byte),
            }
        }
        let marker = if escaped == name { "" } else { "\\" };
        let start = format!("{marker}{}  ", self.hex_digest);
        [start.as_bytes(), &escaped, b"\n"].concat()
    }
}

fn is_closed_pipe(error: &(dyn Error + 'static)) -> bool {
    error.downcast_ref().map(io::Error::kind) == Some(ErrorKind::BrokenPipe)
}
