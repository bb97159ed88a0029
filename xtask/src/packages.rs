//! Packages the library crates, and uses them from new projects as a user would.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

const LIBRARIES: [&str; 9] = [
    "workcrew",
    "workcrew-core",
    "workcrew-lane",
    "workcrew-policy",
    "workcrew-queue",
    "workcrew-scheduled",
    "workcrew-steal",
    "workcrew-sync",
    "workcrew-task",
];

/// A new project that depends on one crate, and runs the example in that crate's README.
struct Trial {
    library: &'static str,
    /// The workcrew crates that it may pull in.
    may_use: &'static [&'static str],
}

const TRIALS: [Trial; 3] = [
    Trial {
        library: "workcrew",
        may_use: &LIBRARIES,
    },
    Trial {
        library: "workcrew-queue",
        may_use: &["workcrew-queue", "workcrew-sync"],
    },
    Trial {
        library: "workcrew-policy",
        may_use: &["workcrew-policy"],
    },
];

pub fn run(sh: &Shell) -> Result<()> {
    let root = std::path::absolute(sh.current_dir())?;
    let scratch = sh.create_temp_dir()?;
    let patches = unpack_packages(sh, scratch.path())?;
    let _target = sh.push_env("CARGO_TARGET_DIR", root.join("target/trials"));

    for trial in &TRIALS {
        let dependency = format!("{} = \"*\"\n[patch.crates-io]\n{patches}", trial.library);
        trial.run(sh, &scratch.path().join(trial.library), &dependency)?;
    }
    let url = url::Url::from_directory_path(&root).expect("an absolute path");
    let dependency = format!("workcrew = {{ git = \"{url}\" }}");
    TRIALS[0].run(sh, &scratch.path().join("from-git"), &dependency)
}

/// Returns the manifest lines that put the unpacked crates in the registry's place.
fn unpack_packages(sh: &Shell, folder: &Path) -> Result<String> {
    let packages: Vec<_> = LIBRARIES.iter().flat_map(|name| ["-p", name]).collect();
    // The first trial builds every package, so cargo need not.
    cmd!(
        sh,
        "cargo package --no-verify --allow-dirty --target-dir target {packages...}"
    )
    .run()?;
    let id = cmd!(sh, "cargo pkgid -p workcrew").read()?;
    let version = id.rsplit(['#', '@']).next().unwrap_or_default();
    let mut patches = String::new();
    for name in LIBRARIES {
        let package = format!("{name}-{version}");
        cmd!(sh, "tar -xzf target/package/{package}.crate -C {folder}").run()?;
        patches += &format!("{name} = {{ path = \"../{package}\" }}\n");
    }
    Ok(patches)
}

impl Trial {
    fn run(&self, sh: &Shell, folder: &Path, dependency: &str) -> Result<()> {
        let readme: PathBuf = ["crates", self.library, "README.md"].iter().collect();
        let readme = sh.read_file(readme)?;
        let _inside = sh.push_dir(sh.create_dir(folder)?);
        let package = "[package]\nname = \"trial\"\nedition = \"2024\"";
        sh.write_file(
            "Cargo.toml",
            format!("{package}\n[dependencies]\n{dependency}"),
        )?;
        sh.write_file("README.md", readme)?;
        sh.write_file("src/lib.rs", "#![doc = include_str!(\"../README.md\")]")?;

        let report = cmd!(sh, "cargo test --doc").read()?;
        ensure!(report.contains("... ok"), "no example ran:\n{report}");
        let tree = cmd!(sh, "cargo tree --prefix none").read()?;
        let stray = tree
            .lines()
            .filter_map(|line| line.split(' ').next())
            .find(|name| LIBRARIES.contains(name) && !self.may_use.contains(name));
        ensure!(stray.is_none(), "{} pulls in {stray:?}", self.library);
        println!("{}: works alone, in {}", self.library, folder.display());
        Ok(())
    }
}
