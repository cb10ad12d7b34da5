//! `cargo xtask dist`: an archive for this platform, laid out to be unpacked into a prefix such as `/usr/local`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::{Result, shell};

/// Each file, and the arguments with which `plimsoll` prints it.
const PRINTED: [(&str, &[&str]); 4] = [
    ("share/bash-completion/completions/plimsoll", &["completions", "bash"]),
    ("share/fish/vendor_completions.d/plimsoll.fish", &["completions", "fish"]),
    ("share/zsh/site-functions/_plimsoll", &["completions", "zsh"]),
    ("share/man/man1/plimsoll.1", &["reference", "man"]),
];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Pack this `plimsoll`, and build none
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<()> {
    let binary = args.binary.clone().map_or_else(shell::release_binary, Ok)?;
    let about_cargo = shell::output(shell::cargo().arg("-vV"))?;
    let platform = about_cargo.lines().find_map(|line| line.strip_prefix("host: ")).ok_or("cargo names no host")?;
    let name = format!("plimsoll-{}-{platform}", env!("CARGO_PKG_VERSION"));

    let stage = tempfile::tempdir()?;
    lay_out(&stage.path().join(&name), &binary, platform)?;
    let archive = shell::target_folder().join(format!("dist/{name}.tar.gz"));
    archive.parent().map_or(Ok(()), fs::create_dir_all)?;
    shell::run(Command::new("tar").arg("-czf").arg(&archive).arg("-C").arg(stage.path()).arg(name))?;
    try_out(&archive)?;
    println!("{}", archive.display());
    Ok(())
}

fn lay_out(prefix: &Path, binary: &Path, platform: &str) -> Result<()> {
    let place = |name: &str| -> Result<PathBuf> {
        let path = prefix.join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(path)
    };
    fs::copy(binary, place("bin/plimsoll")?)?;
    symlink("plimsoll", place("bin/kubectl-plimsoll")?)?;
    for (name, arguments) in PRINTED {
        fs::write(place(name)?, shell::output(Command::new(binary).args(arguments))?)?;
    }
    for name in ["LICENSE", "README.md", "CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md"] {
        fs::copy(shell::root().join(name), place(&format!("share/doc/plimsoll/{name}"))?)?;
    }
    shell::run(Command::new("cp").arg("-R").arg(shell::root().join("docs")).arg(place("share/doc/plimsoll/docs")?))?;
    Ok(fs::write(place("share/doc/plimsoll/THIRD-PARTY-LICENSES")?, notices(platform)?)?)
}

/// The licences of the crates in the binary, most of which ask to travel with it. Each text is given once.
fn notices(platform: &str) -> Result<String> {
    let tree = ["tree", "--locked", "--package=plimsoll", "--edges=normal,no-proc-macro", "--prefix=none"];
    let tree = shell::output(shell::cargo().args(tree))?;
    let linked: BTreeSet<&str> = tree.lines().map(|line| line.trim_end_matches(" (*)")).collect();
    let metadata = ["metadata", "--locked", "--format-version=1", "--filter-platform", platform];
    let metadata: Value = serde_json::from_str(&shell::output(shell::cargo().args(metadata))?)?;

    let mut users_by_text: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for package in metadata["packages"].as_array().into_iter().flatten() {
        let field = |name: &str| package[name].as_str().unwrap_or_default();
        let name = format!("{} v{}", field("name"), field("version"));
        if !linked.contains(&*name) {
            continue;
        }
        let mut texts = licence_texts(&Path::new(field("manifest_path")).with_file_name(""))?;
        if texts.is_empty() {
            texts.push("These crates name their licences, and come without the texts.".into());
        }
        for text in texts {
            users_by_text.entry(text).or_default().insert(format!(
                "{name}: {} {}\n",
                field("license"),
                field("repository")
            ));
        }
    }
    let section = |(text, users)| format!("{}\n{}\n{text}\n\n", "=".repeat(79), String::from_iter(users));
    Ok(users_by_text.into_iter().map(section).collect())
}

fn licence_texts(folder: &Path) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        if ["LICEN", "COPY", "NOTICE"].iter().any(|start| name.starts_with(start)) && entry.path().is_file() {
            texts.push(String::from_utf8_lossy(&fs::read(entry.path())?).trim_end().to_owned());
        }
    }
    Ok(texts)
}

/// Unpacks it outside the checkout, and runs what a new user would.
fn try_out(archive: &Path) -> Result<()> {
    let prefix = tempfile::tempdir()?;
    shell::run(Command::new("tar").arg("-xzf").arg(archive).arg("--strip-components=1").current_dir(&prefix))?;
    fs::copy(shell::root().join("crates/plimsoll/demo/cluster.yaml"), prefix.path().join("cluster.yaml"))?;
    let trials: [(&str, &[&str], &str); 3] = [
        ("plimsoll", &["demo"], "Cluster: "),
        ("plimsoll", &["advise", "-f", "cluster.yaml", "-o", "json"], "ScalingAdvice"),
        ("kubectl-plimsoll", &["--help"], "Usage: kubectl plimsoll"),
    ];
    for (program, arguments, expected) in trials {
        let mut command = Command::new(prefix.path().join("bin").join(program));
        if !shell::output(command.args(arguments).current_dir(&prefix))?.contains(expected) {
            return Err(format!("{command:?} does not print `{expected}`").into());
        }
    }
    Ok(())
}
