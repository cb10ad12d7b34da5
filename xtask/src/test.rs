//! `cargo xtask test`.

use std::fs::File;
use std::io::{self, Seek};
use std::process::Command;
use std::{env, thread};

use crate::{Result, shell};

const THREADS: &str = "RUST_TEST_THREADS";

pub fn run(arguments: &[String]) -> Result<()> {
    if !arguments.is_empty() {
        return shell::run(cargo_test().args(arguments));
    }
    shell::run(cargo_test().arg("--no-run"))?;
    // Cargo runs one test program at a time. Integration tests mostly wait for servers, and unit tests compute, so
    // side by side they keep the cores busy.
    let mut log = tempfile::tempfile()?;
    let (integration, unit) = thread::scope(|scope| {
        let unit = scope.spawn(|| unit_tests(&log));
        (shell::run(cargo_test().args(["--test", "*"])), unit.join())
    });
    log.rewind()?;
    io::copy(&mut log, &mut io::stdout())?;
    let integration = integration.map_err(|error| format!("integration tests: {error}").into());
    integration.and(unit.map_err(|_| "the unit tests could not be run")?)
}

fn unit_tests(log: &File) -> Result<()> {
    let run =
        |targets: &[&str]| shell::run(cargo_test().args(targets).stdout(log.try_clone()?).stderr(log.try_clone()?));
    let (unit, documentation) = (run(&["--lib", "--bins"]), run(&["--doc"]));
    unit.and(documentation)
}

fn cargo_test() -> Command {
    // One thread more than there are cores, for the tests that mostly wait.
    let threads = thread::available_parallelism().map_or(1, usize::from) + 1;
    let mut command = shell::cargo();
    command.env(THREADS, env::var(THREADS).unwrap_or_else(|_| threads.to_string()));
    command.args(["test", "--workspace", "--no-fail-fast"]);
    command
}
