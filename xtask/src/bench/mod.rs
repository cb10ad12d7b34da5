//! `cargo xtask bench`: one table of every figure beside its target.

mod apply;
mod rows;
mod trial;

use std::path::PathBuf;

use rows::{Figure, ROWS, Row};
use trial::{Bench, Trial};

use crate::{Result, shell};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Run only the benchmarks whose names contain one of these, such as `web-20000` or `exact`
    filters: Vec<String>,

    /// The seed of the workloads
    #[arg(long, default_value_t = 1)]
    seed: u32,

    /// Also judge plans with a real kube-scheduler. It takes about a minute for each, and needs Kubernetes' binaries
    #[arg(long)]
    referee: bool,

    /// The folder with the programs workload, floor, race and referee
    #[arg(long, value_name = "FOLDER", default_value = "../shared/tools")]
    tools: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let tools = shell::root().join(&args.tools);
    if !tools.join("workload").is_file() {
        return Err(format!(
            "the benchmarks need the programs workload, floor, race and referee, with the prices and traces that they \
             read. They are not part of this repository, and are not in {}. Name their folder with --tools. They need \
             Python 3 with pyyaml and highspy",
            tools.display()
        )
        .into());
    }
    let is_chosen = |row: &&Row| args.filters.is_empty() || args.filters.iter().any(|part| row.name().contains(part));
    let is_due = |(figure, _): &&(Figure, f64)| args.referee || !figure.needs_referee();
    let rows: Vec<&Row> =
        ROWS.iter().filter(is_chosen).filter(|row| row.targets.iter().any(|target| is_due(&target))).collect();
    if rows.is_empty() {
        let names: Vec<String> = ROWS.iter().map(Row::name).collect();
        return Err(format!("nothing to run; some need --referee. The benchmarks are {}", names.join(", ")).into());
    }
    shell::run(shell::cargo().args(["build", "--release", "--package", "plimsoll"]))?;
    let target = shell::target_folder();
    let bench =
        Bench { tools, binary: target.join("release/plimsoll"), scratch: target.join("bench"), seed: args.seed };

    println!("{:<30}{:<28}{:>10}{:>9}", format!("BENCHMARK, SEED {}", args.seed), "FIGURE", "MEASURED", "AT MOST");
    let (mut measured, mut missed) = (0, 0);
    for row in rows {
        let mut trial = Trial::new(&bench, row)?;
        let mut name = row.name();
        for &(figure, most) in row.targets.iter().filter(is_due) {
            let (value, (heading, decimals)) = (trial.measure(figure)?, figure.heading());
            let verdict = if value <= most { "" } else { "  MISSED" };
            println!("{:<30}{heading:<28}{value:>10.decimals$}{most:>9}{verdict}", std::mem::take(&mut name));
            measured += 1;
            missed += usize::from(!verdict.is_empty());
        }
    }
    println!("\nA yardstick is the time that Python takes to parse the workload's cluster.json, in the same run.");
    if !args.referee {
        println!("Add --referee for the figures that need a real scheduler.");
    }
    if missed == 0 { Ok(()) } else { Err(format!("{missed} of {measured} targets missed").into()) }
}
