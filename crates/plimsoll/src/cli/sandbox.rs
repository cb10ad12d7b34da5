//! `plimsoll sandbox`.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use plimsoll_api::Error;
use plimsoll_apiserver::{BASE_VIEW, Server, load, write_private};
use plimsoll_ingest::expand::{WhatIf, expand};

use super::inputs::Sources;
use super::{Failure, signals, terminal};

const EXAMPLES: &str = "\
Examples:
  plimsoll sandbox -f cluster.json --write-kubeconfig sandbox.kubeconfig
  kubectl --kubeconfig sandbox.kubeconfig get pods -A
  kube-scheduler --kubeconfig sandbox.kubeconfig --secure-port 0
  kubectl --kubeconfig sandbox.kubeconfig create --raw /views/trial -f /dev/null > trial.kubeconfig

It prints the kubeconfig's path once it is ready, and runs until Ctrl-C. It never changes what it has read.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where the sandbox's kubeconfig goes, until the sandbox ends [default: a temporary file]
    #[arg(long, value_name = "FILE")]
    write_kubeconfig: Option<PathBuf>,

    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long)]
    port: Option<u16>,

    /// Also serve a view of this name, as a context of the kubeconfig. Its changes stay its own
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    view: Vec<String>,

    #[command(flatten)]
    sources: Sources,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let read = || {
        let objects = args.sources.read()?;
        let objects = expand(&objects, &WhatIf::default())?;
        Ok::<_, Failure>((load(&objects)?, objects.notices.clone()))
    };
    let (base, notices) = terminal::with_progress("Reading", || None, read)?;
    terminal::warnings(&notices);
    signals::run_tidily(async |mut signals| {
        let port = args.port.unwrap_or(0);
        let server =
            Server::start(base, port).map_err(|why| Failure::other(format!("cannot listen on port {port}: {why}")))?;
        for name in &args.view {
            server.fork(name).map_err(|why| Error::new(why).at("--view"))?;
        }
        let kubeconfig = Kubeconfig::write(args.write_kubeconfig.as_deref(), &server.kubeconfig(BASE_VIEW))?;
        terminal::note(&format!("serving at {} until Ctrl-C, with the kubeconfig", server.url()));
        terminal::print(format!("{}\n", kubeconfig.path.display()))?;
        signals.next().await;
        Ok(())
    })
}

/// Removed when it is dropped, since its token is then of no use.
struct Kubeconfig {
    path: PathBuf,
    _folder: Option<tempfile::TempDir>,
}

impl Kubeconfig {
    fn write(path: Option<&Path>, content: &str) -> Result<Self, Failure> {
        let (path, folder) = match path {
            Some(path) => (path.to_owned(), None),
            None => {
                let folder = tempfile::Builder::new().prefix("plimsoll-sandbox-").tempdir();
                let folder = folder.map_err(|why| Failure::other(format!("cannot make a temporary folder: {why}")))?;
                (folder.path().join("kubeconfig"), Some(folder))
            }
        };
        match write_private(&path, content) {
            Ok(()) => Ok(Self { path, _folder: folder }),
            Err(why) if why.kind() == ErrorKind::AlreadyExists => {
                let error = Error::new(format!("--write-kubeconfig: {} exists already", path.display()));
                Err(error.with_hint("remove it or name another file; the sandbox overwrites none").into())
            }
            Err(why) => Err(Failure::other(format!("cannot write {}: {why}", path.display()))),
        }
    }
}

impl Drop for Kubeconfig {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}
