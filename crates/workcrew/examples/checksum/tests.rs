use tempfile::{TempDir, tempdir};
use workcrew_testkit::{Latch, watchdog};

use super::*;

// Published SHA-256 test vectors.
const OF_NOTHING: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
const OF_ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

struct Run {
    status: ExitCode,
    out: Vec<u8>,
    log: String,
}

impl Run {
    fn on(dir: &Path) -> Self {
        let (mut out, mut log) = (Vec::new(), Vec::new());
        let status = run(dir, &mut out, &mut log, &ProgressBar::hidden());
        let log = String::from_utf8(log).unwrap();
        Self { status, out, log }
    }

    fn lines(&self) -> Vec<&str> {
        str::from_utf8(&self.out).unwrap().lines().collect()
    }
}

/// A directory of files that each hold "abc".
fn dir_of(names: impl IntoIterator<Item: AsRef<Path>>) -> TempDir {
    let dir = tempdir().unwrap();
    for name in names {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "abc").unwrap();
    }
    dir
}

fn closed_pipe() -> io::PipeWriter {
    let (_reader, writer) = io::pipe().unwrap();
    writer
}

#[test]
fn an_empty_directory_prints_nothing_and_succeeds() {
    let run = Run::on(tempdir().unwrap().path());
    assert_eq!(run.out, b"");
    assert!(run.log.starts_with("0 hashed, 0 unreadable\n"));
    assert_eq!(run.status, ExitCode::SUCCESS);
}

#[test]
fn a_missing_directory_or_a_plain_file_is_an_error_that_names_it() {
    let dir = dir_of(["file"]);
    for name in ["missing", "file"] {
        let path = dir.path().join(name);
        let cause = fs::read_dir(&path).unwrap_err();
        let run = Run::on(&path);
        assert_eq!(run.log, format!("checksum: {}: {cause}\n", path.display()));
        assert_eq!(run.out, b"");
        assert_eq!(run.status, ExitCode::FAILURE);
    }
}

#[test]
fn the_digest_covers_every_block() {
    assert_eq!(hex_digest(io::empty()).unwrap(), OF_NOTHING);
    let mut bytes = vec![7; 2 * BLOCK_BYTES];
    bytes.push(8);
    let whole = hex::encode(Sha256::digest(&bytes));
    assert_eq!(hex_digest(&bytes[..]).unwrap(), whole);
}

#[test]
fn cancelling_stops_the_hashing_of_an_endless_file() {
    watchdog(|| {
        let pool = Executors::single();
        let started = Latch::new();
        let starting = started.clone();
        let hashing = pool.submit(move || {
            starting.open();
            hex_digest(io::repeat(0))
        });
        let hashing = hashing.unwrap();
        started.wait();
        hashing.cancel();
        let error = hashing.join().unwrap().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Interrupted);
    });
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let dir = dir_of(["a", "b", "c"]);
    let mut log = Vec::new();
    let status = run(dir.path(), closed_pipe(), &mut log, &ProgressBar::hidden());
    assert_eq!(log, b"");
    assert_eq!(status, ExitCode::SUCCESS);
}

#[test]
fn output_that_runs_out_of_room_is_an_error() {
    let dir = dir_of(["a"]);
    let (mut out, mut log) = ([0; 10], Vec::new());
    let status = run(dir.path(), &mut out[..], &mut log, &ProgressBar::hidden());
    assert!(log.starts_with(b"checksum: "));
    assert_eq!(status, ExitCode::FAILURE);
}

#[test]
fn more_files_than_the_window_come_out_once_each_in_the_order_of_the_walk() {
    let dir = dir_of((0..WINDOW + 20).map(|n| format!("{}/{}/.{n}", n % 3, n % 2)));
    let run = Run::on(dir.path());
    let walked: Vec<_> = regular_files(dir.path()).map(Result::unwrap).collect();
    assert_eq!(walked.len(), WINDOW + 20);
    assert_eq!(run.lines().len(), walked.len());
    for (line, path) in run.lines().into_iter().zip(walked) {
        assert!(line.contains(OF_ABC), "{line}");
        assert!(line.ends_with(path.file_name().unwrap().to_str().unwrap()));
    }
    assert_eq!(run.status, ExitCode::SUCCESS);
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::symlink;
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn paths_start_with_the_directory_as_given() {
        let dir = dir_of(["real/a", "real/b", "real/sub/c"]);
        symlink("real", dir.path().join("link")).unwrap();
        for spelling in ["real", "./real/../real", "real//", "real/.", "link"] {
            let given = dir.path().join(spelling);
            let line = |name| format!("{OF_ABC}  {}", given.join(name).display());
            let run = Run::on(&given);
            let mut lines = run.lines();
            lines.sort_unstable();
            assert_eq!(lines, ["a", "b", "sub/c"].map(line));
        }
    }

    #[test]
    fn backslashes_and_line_breaks_in_names_are_escaped() {
        for (name, escaped) in [("a\\b", r"a\\b"), ("a\nb", r"a\nb"), ("a\r", r"a\r")] {
            let dir = dir_of([name]);
            let expected = format!("\\{OF_ABC}  {}/{escaped}\n", dir.path().display());
            assert_eq!(Run::on(dir.path()).out, expected.as_bytes());
        }
    }

    // Other systems' file systems may refuse such a name.
    #[cfg(target_os = "linux")]
    #[test]
    fn a_name_that_is_not_utf8_keeps_its_bytes() {
        use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

        let dir = dir_of([OsStr::from_bytes(b"caf\xe9")]);
        let start = format!("{OF_ABC}  {}/", dir.path().display());
        let expected = [start.as_bytes(), b"caf\xe9\n"].concat();
        assert_eq!(Run::on(dir.path()).out, expected);
    }

    #[test]
    fn links_and_special_files_are_passed_over() {
        let elsewhere = dir_of(["other"]);
        let dir = dir_of(["file"]);
        let at = |name| dir.path().join(name);
        symlink("file", at("to-file")).unwrap();
        symlink(elsewhere.path(), at("to-directory")).unwrap();
        symlink(".", at("loop")).unwrap();
        symlink("nowhere", at("dangling")).unwrap();
        UnixListener::bind(at("socket")).unwrap();

        let run = Run::on(dir.path());
        assert_eq!(run.lines(), [format!("{OF_ABC}  {}", at("file").display())]);
        assert_eq!(run.status, ExitCode::SUCCESS);
    }

    /// Makes `dir/deep` unreadable. Permissions do not stop root, but too long a path stops everyone.
    fn bury(dir: &TempDir) -> PathBuf {
        let (deep, outer) = (dir.path().join("deep"), dir.path().join("outer"));
        for _ in 0..20 {
            fs::create_dir(&outer).unwrap();
            fs::rename(&deep, outer.join("d".repeat(250))).unwrap();
            fs::rename(&outer, &deep).unwrap();
        }
        deep
    }

    #[test]
    fn an_unreadable_file_is_reported_and_the_rest_go_on() {
        let dir = dir_of(["a", "deep/buried", "z"]);
        let deep = bury(&dir);
        let run = Run::on(dir.path());
        assert_eq!(run.lines().len(), 2);
        let report = format!("checksum: {}/", deep.display());
        assert!(run.log.starts_with(&report), "{}", run.log);
        assert!(run.log.contains("\n2 hashed, 1 unreadable\n"));
        assert_eq!(run.status, ExitCode::FAILURE);
    }

    #[test]
    fn a_closed_log_costs_neither_a_line_nor_the_status() {
        let dir = dir_of(["a", "deep/buried", "z"]);
        bury(&dir);
        let mut out = Vec::new();
        let status = run(dir.path(), &mut out, closed_pipe(), &ProgressBar::hidden());
        assert_eq!(out.lines().count(), 2);
        assert_eq!(status, ExitCode::FAILURE);
    }
}
