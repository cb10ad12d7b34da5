//! `plimsoll advise`.

use clap::ValueEnum;
use plimsoll_api::advice::Advice;
use plimsoll_api::gardener::Generation;
use plimsoll_ingest::lower::Scenario;
use plimsoll_report::advice::{self, Detail};
use plimsoll_report::gardener;
use plimsoll_report::html;
use plimsoll_report::table;
use plimsoll_report::{advice_to_json, to_json, to_yaml};

use super::gates::Gates;
use super::inputs::Inputs;
use super::planning::Planning;
use super::{Failure, terminal};

const EXAMPLES: &str = "\
Examples:
  plimsoll advise                                    The current cluster, its pools inferred and its prices estimated
  plimsoll advise -f cluster.json -f constraint.yaml --prices prices.json -o json
  helm template . | plimsoll advise --live -f - -n shop --max-added-monthly 500
  plimsoll advise --scale deploy/web=200 --without-zone eu-west-1c --fail-on-unsatisfied";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    planning: Planning,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    gates: Gates,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// The form of the advice
    #[arg(short = 'o', long = "output", value_name = "FORMAT", default_value = "table")]
    pub format: Format,

    /// Also say which pod goes to which node
    #[arg(long)]
    assignments: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Json,
    Yaml,
    /// One page with the costs, the steps and every node drawn
    Html,
    /// Gardener's advice in JSON, in the generation that was read, with only what is safe at once
    Gardener,
    /// The same in YAML
    GardenerYaml,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let scenario = args.inputs.scenario()?;
    let advice = advise(&scenario, &args.planning, &args.output)?;
    let verdict = args.gates.check(&advice, args.inputs.has_prices(), scenario.input.cluster.partial);
    // The process is about to end, and freeing each pod of a large cluster would only delay that.
    std::mem::forget(scenario);
    verdict
}

/// Plans, and prints the advice and its warnings.
pub fn advise(scenario: &Scenario, planning: &Planning, output: &Output) -> Result<Advice, Failure> {
    let plan = planning.plan(&scenario.input);
    let detail = Detail { assignments: output.assignments, diagnostics: planning.diagnostics };
    let advice = advice::build(scenario, &plan, detail);
    terminal::warnings(&advice.status.warnings);
    terminal::print(match output.format {
        Format::Table => table::render(&advice),
        Format::Json => advice_to_json(&advice)?,
        Format::Yaml => to_yaml(&advice)?,
        Format::Html => html::render(&scenario.input, &plan, &advice),
        Format::Gardener => to_json(&for_gardener(scenario, &advice))?,
        Format::GardenerYaml => to_yaml(&for_gardener(scenario, &advice))?,
    })?;
    Ok(advice)
}

fn for_gardener(scenario: &Scenario, advice: &Advice) -> gardener::Document {
    let (document, notices) = gardener::export(advice, scenario.gardener.unwrap_or(Generation::Newer));
    terminal::warnings(&notices);
    document
}
