//! `plimsoll completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Failure, terminal};

const EXAMPLES: &str = "\
Examples:
  source <(plimsoll completions bash)
  plimsoll completions fish > ~/.config/fish/completions/plimsoll.fish";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    shell: Shell,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "plimsoll", &mut script);
    Ok(terminal::print(script)?)
}
