//! Real work: the `checksum` example's job, written as each pool's users would write it.
//!
//! Each program walks a directory, hashes every file and lists the digests in the walk's order.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Instant;
use std::{env, iter};

use rayon::iter::{ParallelBridge, ParallelIterator};
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use walkdir::WalkDir;
use workcrew::prelude::*;
use workcrew::{CancelToken, Executors};

use crate::case::{Case, Figure};
use crate::pools::ours::Ours;
use crate::pools::peers::rayon_pool;
use crate::workloads::start_workers;

// These two are the example's.
const WINDOW: usize = 256;
const BLOCK_BYTES: usize = 64 * 1024;

const FILES_PER_DIRECTORY: u64 = 100;

/// As in the example, it holds only a window of files at a time, and can be cancelled.
pub(crate) fn workcrew(case: Case) -> Figure {
    let pool = Ours(Executors::bounded(case.workers, WINDOW).unwrap());
    start_workers(&pool, case.workers);
    time(case, |dir| {
        let lines = pool.0.map(files(dir), WINDOW, |path| {
            let token = CancelToken::current();
            line(&path, || token.is_cancelled())
        });
        lines.map(Result::unwrap).collect()
    })
}

pub(crate) fn rayon(case: Case) -> Figure {
    let pool = rayon_pool(case.workers);
    start_workers(&pool, case.workers);
    time(case, |dir| {
        let paths = files(dir).enumerate().par_bridge();
        let lines = paths.map(|(place, path)| (place, line(&path, || false)));
        in_order(pool.install(|| lines.collect()))
    })
}

pub(crate) fn threadpool(case: Case) -> Figure {
    let pool = threadpool::ThreadPool::new(case.workers);
    start_workers(&pool, case.workers);
    time(case, |dir| {
        let (sender, lines) = mpsc::channel();
        for (place, path) in files(dir).enumerate() {
            let sender = sender.clone();
            pool.execute(move || sender.send((place, line(&path, || false))).unwrap());
        }
        drop(sender);
        // Reading only at the end spares this thread a wake-up for each file.
        pool.join();
        in_order(lines.iter().collect())
    })
}

fn in_order(mut lines: Vec<(usize, String)>) -> String {
    lines.sort_unstable_by_key(|&(place, _)| place);
    lines.into_iter().map(|(_, line)| line).collect()
}

fn time(case: Case, program: impl FnOnce(&Path) -> String) -> Figure {
    let dir = sample_files(case.tasks).expect("the sample files can be written");
    // This also brings the files into the page cache.
    let expected: String = files(&dir).map(|path| line(&path, || false)).collect();
    assert_eq!(expected.lines().count() as u64, case.tasks, "in {dir:?}");
    let start = Instant::now();
    let listing = program(&dir);
    let elapsed = start.elapsed();
    assert!(listing == expected, "the listing is wrong");
    Figure::per_task(elapsed, case.tasks)
}

fn files(dir: &Path) -> impl Iterator<Item = PathBuf> + Send {
    let entries = WalkDir::new(dir).into_iter().map(Result::unwrap);
    entries
        .filter(|entry| entry.file_type().is_file())
        .map(|entry| entry.into_path())
}

fn line(path: &Path, is_cancelled: impl Fn() -> bool) -> String {
    let digest = hex_digest(path, is_cancelled).expect("the sample files can be read");
    format!("{digest}  {}\n", path.display())
}

fn hex_digest(path: &Path, is_cancelled: impl Fn() -> bool) -> io::Result<String> {
    let mut reader = BufReader::with_capacity(BLOCK_BYTES, File::open(path)?);
    let mut hasher = Sha256::new();
    while !is_cancelled() {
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

/// A directory of `count` files of up to 4 KiB.
///
/// It is kept beside the executable, so that no run shares the machine with the writing of it.
fn sample_files(count: u64) -> io::Result<PathBuf> {
    let dir = env::current_exe()?.with_file_name(format!("checksum-files-{count}"));
    if dir.exists() {
        return Ok(dir);
    }
    let draft = TempDir::new_in(dir.parent().expect("an executable is in a directory"))?;
    let mut random = fastrand::Rng::with_seed(count);
    for number in 0..count {
        let folder = draft
            .path()
            .join((number / FILES_PER_DIRECTORY).to_string());
        let size = random.usize(1..=4096);
        let bytes: Vec<u8> = iter::repeat_with(|| random.u8(..)).take(size).collect();
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(number.to_string()), bytes)?;
    }
    fs::rename(draft.keep(), &dir)?;
    Ok(dir)
}
