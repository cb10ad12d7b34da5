//! `cargo xtask generate`: the references that are made from the code.

use std::fs;

use crate::{Result, shell};

/// Each file, and the arguments with which `plimsoll` prints it.
const FILES: [(&str, &[&str]); 3] = [
    ("charts/plimsoll/crds/plimsoll.dev.yaml", &["crds"]),
    ("docs/commands.md", &["reference", "commands"]),
    ("docs/openapi.json", &["reference", "openapi"]),
];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Write nothing, and fail if a file is out of date
    #[arg(long)]
    check: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let binary = shell::debug_binary()?;
    let mut stale = Vec::new();
    for (name, arguments) in FILES {
        let (path, text) =
            (shell::root().join(name), shell::output(std::process::Command::new(&binary).args(arguments))?);
        if fs::read_to_string(&path).is_ok_and(|present| present == text) {
            continue;
        }
        if args.check {
            stale.push(name);
        } else {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(&path, text).map_err(|error| format!("cannot write {name}: {error}"))?;
            println!("wrote {name}");
        }
    }
    if stale.is_empty() {
        Ok(())
    } else {
        Err(format!("out of date: {}. Run `cargo xtask generate`", stale.join(", ")).into())
    }
}
