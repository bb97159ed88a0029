//! Finds the newest installed JDK, for the benchmark and the parity check.

use std::env::{self, consts::EXE_SUFFIX};
use std::fs;
use std::path::{Path, PathBuf};

/// The `java` launcher of the newest JDK in `JAVA_HOME`, on `PATH` or under `/usr/lib/jvm`.
///
/// A runtime without a compiler does not count, so the launcher can always run a source file.
pub fn newest_java() -> Option<PathBuf> {
    let on_path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&on_path).filter_map(|dir| {
        let compiler = dir.join(format!("javac{EXE_SUFFIX}")).canonicalize().ok()?;
        Some(compiler.parent()?.parent()?.to_owned())
    });
    let installed = fs::read_dir("/usr/lib/jvm").into_iter().flatten().flatten();

    env::var_os("JAVA_HOME")
        .map(PathBuf::from)
        .into_iter()
        .chain(on_path)
        .chain(installed.map(|entry| entry.path()))
        .filter(|home| tool(home, "javac").is_file())
        .filter_map(|home| {
            Some((
                version(&fs::read_to_string(home.join("release")).ok()?)?,
                home,
            ))
        })
        .max()
        .map(|(_, home)| tool(&home, "java"))
}

fn tool(home: &Path, name: &str) -> PathBuf {
    home.join("bin").join(format!("{name}{EXE_SUFFIX}"))
}

/// The numbers of the version in a JDK's `release` file, which order as the versions do.
fn version(release: &str) -> Option<Vec<u32>> {
    let quoted = release
        .lines()
        .find_map(|line| line.strip_prefix("JAVA_VERSION="))?;
    let numbers = quoted.split(|c: char| !c.is_ascii_digit());
    Some(numbers.filter_map(|number| number.parse().ok()).collect())
}

#[cfg(test)]
mod tests {
    use super::version;

    #[test]
    fn versions_order_by_number_and_not_as_text() {
        let ascending = ["1.8.0_402", "9.0.4", "17.0.9", "17.0.12", "25"]
            .map(|text| version(&format!("OS_NAME=\"Linux\"\nJAVA_VERSION=\"{text}\"\n")));
        assert_eq!(ascending[4], Some(vec![25]));
        assert!(ascending.is_sorted());
        assert_eq!(version("OS_NAME=\"Linux\""), None);
    }
}
