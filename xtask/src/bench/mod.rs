//! `cargo xtask bench`: one table of every figure beside its target.

mod apply;
mod operator;
mod replay;
mod rows;
mod start_up;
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

    /// Also judge plans with a real kube-scheduler, and run the operator. It takes minutes, and needs Kubernetes' binaries
    #[arg(long)]
    referee: bool,

    /// The folder with the programs workload, floor, race and referee
    #[arg(long, value_name = "FOLDER", default_value = "../shared/tools")]
    tools: PathBuf,
}

struct Measurement {
    heading: &'static str,
    decimals: usize,
    value: f64,
    /// Infinite for a figure that has no target.
    most: f64,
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
    let is_named = |name: &str| args.filters.is_empty() || args.filters.iter().any(|part| name.contains(part));
    let is_chosen = |row: &&Row| is_named(&row.name());
    let is_due = |(figure, _): &&(Figure, f64)| args.referee || !figure.needs_referee();
    let rows: Vec<&Row> =
        ROWS.iter().filter(is_chosen).filter(|row| row.targets.iter().any(|target| is_due(&target))).collect();
    if rows.is_empty() && !is_named(replay::NAME) {
        let names: Vec<String> = ROWS.iter().map(Row::name).chain([replay::NAME.into()]).collect();
        return Err(format!("nothing to run; some need --referee. The benchmarks are {}", names.join(", ")).into());
    }
    let bench = Bench {
        tools,
        binary: shell::release_binary()?,
        scratch: shell::target_folder().join("bench"),
        seed: args.seed,
    };

    println!("{:<30}{:<28}{:>10}{:>9}", format!("BENCHMARK, SEED {}", args.seed), "FIGURE", "MEASURED", "AT MOST");
    let (mut measured, mut missed) = (0, 0);
    let mut show = |name: &mut String, Measurement { heading, decimals, value, most }| {
        let verdict = if value <= most { "" } else { "  MISSED" };
        let target = if most.is_finite() { most.to_string() } else { String::new() };
        println!("{:<30}{heading:<28}{value:>10.decimals$}{target:>9}{verdict}", std::mem::take(name));
        measured += usize::from(most.is_finite());
        missed += usize::from(!verdict.is_empty());
    };
    for row in rows {
        let mut trial = Trial::new(&bench, row)?;
        let mut name = row.name();
        for &(figure, most) in row.targets.iter().filter(is_due) {
            let (value, (heading, decimals)) = (trial.measure(figure)?, figure.heading());
            show(&mut name, Measurement { heading, decimals, value, most });
        }
    }
    if is_named(replay::NAME) {
        let mut name = replay::NAME.into();
        replay::measure(&bench)?.into_iter().for_each(|measurement| show(&mut name, measurement));
    }
    println!("\nA yardstick is the time that Python takes to parse the workload's cluster.json, in the same run.");
    if !args.referee {
        println!("Add --referee for the figures that need a real scheduler.");
    }
    if missed == 0 { Ok(()) } else { Err(format!("{missed} of {measured} targets missed").into()) }
}
