//! `plimsoll crds`.

use plimsoll_api::schema;
use plimsoll_report::to_yaml;

use super::{Failure, terminal};

const EXAMPLES: &str = "\
Examples:
  plimsoll crds | kubectl apply --server-side -f -";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {}

pub fn run(Args {}: &Args) -> Result<(), Failure> {
    let documents = schema::definitions().map(|definition| to_yaml(&definition.manifest()));
    Ok(terminal::print(documents.into_iter().collect::<Result<Vec<_>, _>>()?.join("---\n"))?)
}
