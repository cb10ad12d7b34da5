//! `cargo xtask bench`: one table of every figure beside its target.

mod apply;
mod operator;
mod packing;
mod replay;
mod rig;
mod rows;
mod scaling;
mod start_up;
mod trial;

use std::path::PathBuf;

use rig::Rig;
use rows::{Figure, ROWS, Row};
use trial::Trial;

use crate::service::load;
use crate::table::{Measurement, Table};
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

type Measure = Box<dyn Fn(&Rig) -> Result<Vec<Measurement>>>;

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
    let is_chosen = |name: &str| args.filters.is_empty() || args.filters.iter().any(|part| name.contains(part));
    let (chosen, others): (Vec<_>, Vec<_>) =
        benchmarks(args.referee).into_iter().partition(|(name, _)| is_chosen(name));
    if chosen.is_empty() {
        let names: Vec<String> = others.into_iter().map(|(name, _)| name).collect();
        return Err(format!("no benchmark has such a name. --referee adds some to these: {}", names.join(", ")).into());
    }
    let scratch = shell::target_folder().join("bench");
    let rig = Rig { tools, binary: shell::release_binary()?, scratch, seed: args.seed };

    let mut table = Table::start(&format!("BENCHMARK, SEED {}", args.seed));
    for (name, measure) in chosen {
        table.show(&name, measure(&rig).map_err(|error| format!("{name}: {error}"))?);
    }
    println!("\nA yardstick is the time that Python takes to parse the workload's cluster.json, in the same run.");
    if !args.referee {
        println!("Add --referee for the figures that need a real scheduler.");
    }
    table.verdict()
}

fn benchmarks(with_referee: bool) -> Vec<(String, Measure)> {
    let mut all: Vec<(String, Measure)> = Vec::new();
    for row in ROWS {
        let due: Vec<_> =
            row.targets.iter().copied().filter(|(figure, _)| with_referee || !figure.needs_referee()).collect();
        if !due.is_empty() {
            all.push((row.name(), Box::new(move |rig| measure_row(rig, row, &due))));
        }
    }
    all.push(("packing".into(), Box::new(packing::measure)));
    for workload in scaling::WORKLOADS {
        for placement in ["exact", "scheduler"] {
            let name = format!("growth-{workload}-{placement}");
            all.push((name, Box::new(move |rig| scaling::growth(rig, workload, placement))));
        }
    }
    all.push(("threads".into(), Box::new(scaling::threads)));
    if with_referee {
        all.push(("baseline".into(), Box::new(scaling::baseline)));
    }
    all.push(("replay-alibaba".into(), Box::new(replay::measure)));
    all.push(("service".into(), Box::new(|rig| load::measure(&rig.binary, &load::Args::default()))));
    all
}

fn measure_row(rig: &Rig, row: &Row, targets: &[(Figure, f64)]) -> Result<Vec<Measurement>> {
    let mut trial = Trial::new(rig, row)?;
    let measure = |&(figure, most): &(Figure, f64)| {
        let (heading, decimals) = figure.heading();
        Ok(Measurement::new(heading, decimals, trial.measure(figure)?).at_most(most))
    };
    targets.iter().map(measure).collect()
}
