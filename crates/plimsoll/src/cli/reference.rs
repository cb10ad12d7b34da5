//! `plimsoll reference`: the documents that are made from the code. It serves the project's own tasks, and is hidden.

use std::fmt::Write;

use clap::{Arg, Command, CommandFactory, ValueEnum};
use plimsoll_report::to_json;

use super::{Cli, Failure, serve, terminal};

#[derive(Debug, clap::Args)]
pub struct Args {
    document: Document,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Document {
    Commands,
    Man,
    Openapi,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    Ok(terminal::print(match args.document {
        Document::Commands => markdown(&root).into_bytes(),
        Document::Man => man(&root)?,
        Document::Openapi => to_json(&serve::openapi::document())?.into_bytes(),
    })?)
}

/// All visible commands under this one, each before its own.
fn descendants(command: &Command) -> Vec<&Command> {
    let visible = command.get_subcommands().filter(|command| !command.is_hide_set());
    visible.flat_map(|command| [command].into_iter().chain(descendants(command))).collect()
}

fn full_name(command: &Command) -> &str {
    command.get_bin_name().unwrap_or(command.get_name())
}

fn usage(command: &Command) -> String {
    command.clone().render_usage().to_string().trim_start_matches("Usage: ").to_owned()
}

fn about(command: &Command) -> String {
    command.get_about().map(|about| about.to_string().trim_end_matches('.').to_owned()).unwrap_or_default()
}

/// Those that every command has are listed once, at the top.
fn own_arguments<'a>(command: &'a Command, root: &Command) -> impl Iterator<Item = &'a Arg> {
    let is_root = command.get_name() == root.get_name();
    let is_own = move |arg: &&Arg| !arg.is_hide_set() && (is_root || !(arg.is_global_set() || arg.get_id() == "help"));
    command.get_arguments().filter(is_own)
}

fn spelling(arg: &Arg) -> String {
    let short = arg.get_short().filter(|_| arg.get_long().is_some());
    short.map(|short| format!("-{short}, ")).unwrap_or_default() + &arg.to_string()
}

fn meaning(arg: &Arg) -> String {
    let mut sentences = Vec::from_iter(arg.get_help().map(|help| help.to_string().trim_end_matches('.').to_owned()));
    if arg.get_action().takes_values() {
        let choices = arg.get_possible_values();
        let words: Vec<&str> = choices.iter().filter(|it| !it.is_hide_set()).map(|it| it.get_name()).collect();
        let defaults: Vec<_> = arg.get_default_values().iter().map(|value| value.to_string_lossy()).collect();
        sentences.extend((!words.is_empty()).then(|| format!("One of {}", words.join(", "))));
        sentences.extend((!defaults.is_empty()).then(|| format!("Default: {}", defaults.join(","))));
    }
    sentences.extend(arg.get_env().map(|name| format!("Environment: {}", name.display())));
    sentences.join(". ") + "."
}

fn markdown(root: &Command) -> String {
    let cell = |text: &str| text.replace('|', r"\|").replace('*', r"\*").replace('<', "&lt;").replace('\n', " ");
    let mut page = String::from("# Commands\n\n`cargo xtask generate` writes this page from the flags' own help.\n\n");
    page += "| Command | Does |\n|---|---|\n";
    for command in descendants(root) {
        let name = full_name(command);
        _ = writeln!(page, "| [`{name}`](#{}) | {} |", name.replace(' ', "-"), cell(&about(command)));
    }
    for command in [root].into_iter().chain(descendants(root)) {
        _ = write!(page, "\n## {}\n\n{}.\n\n```\n{}\n```\n", full_name(command), about(command), usage(command));
        for (position, arg) in own_arguments(command, root).enumerate() {
            page += if position == 0 { "\n| Argument | Meaning |\n|---|---|\n" } else { "" };
            _ = writeln!(page, "| `{}` | {} |", spelling(arg).replace('|', r"\|"), cell(&meaning(arg)));
        }
        if let Some(examples) = command.get_after_help() {
            _ = write!(page, "\n```\n{examples}\n```\n");
        }
    }
    page
}

/// One page for all commands.
fn man(root: &Command) -> std::io::Result<Vec<u8>> {
    use roff::{Roff, bold, roman};

    let mut page = Roff::new();
    page.control("TH", ["PLIMSOLL", "1", "\"\"", concat!("plimsoll ", env!("CARGO_PKG_VERSION"))]);
    page.control("SH", ["NAME"]).text([roman("plimsoll - a Kubernetes scaling advisor")]);
    for command in [root].into_iter().chain(descendants(root)) {
        let is_root = command.get_name() == root.get_name();
        page.control("SH", [&*if is_root { "SYNOPSIS".into() } else { full_name(command).to_uppercase() }]);
        page.text([bold(usage(command))]).control("PP", []).text([roman(about(command) + ".")]);
        for arg in own_arguments(command, root) {
            page.control("TP", []).text([bold(spelling(arg))]).text([roman(meaning(arg))]);
        }
        if let Some(examples) = command.get_after_help() {
            page.control("PP", []).control("nf", []).text([roman(examples.to_string())]).control("fi", []);
        }
    }
    let mut text = Vec::new();
    page.to_writer(&mut text)?;
    Ok(text)
}
