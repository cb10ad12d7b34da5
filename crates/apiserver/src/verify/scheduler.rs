//! A kube-scheduler process.

use std::collections::VecDeque;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use plimsoll_api::{Error, Result};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::Settings;
use super::configuration::Configuration;
use crate::write_private;

const LOG_LINES_KEPT: usize = 3;

/// The one that is named, or else the first in `KUBE_BIN` or on `PATH`.
pub fn find(named: Option<&Path>) -> Result<PathBuf> {
    let lists: Vec<_> = ["KUBE_BIN", "PATH"].into_iter().filter_map(env::var_os).collect();
    let search = |name: &Path| lists.iter().flat_map(env::split_paths).map(|it| it.join(name)).find(|it| it.is_file());
    let (found, complaint) = match named {
        Some(path) if path.is_file() => return Ok(Path::new(".").join(path)),
        Some(path) => (search(path), format!("--scheduler: there is no file {}", path.display())),
        None => (search(Path::new("kube-scheduler")), "there is no kube-scheduler in KUBE_BIN or on PATH".into()),
    };
    found.ok_or_else(|| {
        Error::new(complaint).with_hint(
            "take the version that your cluster runs from https://kubernetes.io/releases/download, or run \
             `micromamba create -p ~/.cache/kube -c conda-forge kubernetes-server=1.34`; then name it with --scheduler",
        )
    })
}

/// Its log is a pipe to this process. If that is killed outright, the scheduler dies of its next complaint.
#[derive(Debug)]
pub struct Scheduler {
    program: PathBuf,
    child: Child,
    last_lines: VecDeque<String>,
}

impl Scheduler {
    /// The folder holds what it reads as it starts, and can be dropped once it has.
    pub fn start(settings: &Settings, configuration: &Configuration, kubeconfig: &str) -> Result<(Self, TempDir)> {
        let write_files = || {
            let folder = tempfile::Builder::new().prefix("plimsoll-verify-").tempdir()?;
            let path = folder.path().join("kubeconfig");
            write_private(&path, kubeconfig)?;
            write_private(&folder.path().join("config.json"), &configuration.for_sandbox(&path, settings).to_string())?;
            std::io::Result::Ok(folder)
        };
        let folder = write_files().map_err(|why| Error::new(format!("cannot write the scheduler's files: {why}")))?;
        let mut command = Command::new(&settings.program);
        command.arg("--config").arg(folder.path().join("config.json")).arg("--secure-port=0").args(&settings.arguments);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true);
        let program = settings.program.clone();
        let child = command.spawn().map_err(|why| Error::new(format!("cannot run {}: {why}", program.display())))?;
        Ok((Self { program, child, last_lines: VecDeque::new() }, folder))
    }

    /// Reads its log until it ends, which it never should.
    pub async fn failure(&mut self) -> Error {
        if let Some(log) = self.child.stderr.as_mut() {
            let mut lines = BufReader::new(log).split(b'\n');
            while let Ok(Some(line)) = lines.next_segment().await {
                self.last_lines.push_back(String::from_utf8_lossy(&line).chars().take(500).collect());
                self.last_lines.drain(..self.last_lines.len().saturating_sub(LOG_LINES_KEPT));
            }
        }
        let status = self.child.wait().await.map_or_else(|why| why.to_string(), |status| status.to_string());
        Error::new(format!("{} ended ({status}){}", self.program.display(), self.last_words()))
    }

    /// To go at the end of a message.
    pub fn last_words(&self) -> String {
        let lines: Vec<&str> = self.last_lines.iter().map(|line| line.trim()).filter(|it| !it.is_empty()).collect();
        if lines.is_empty() { String::new() } else { format!("; its log ends: {}", lines.join(" | ")) }
    }

    /// Returns once it is gone.
    pub async fn stop(mut self) {
        _ = self.child.kill().await;
    }
}
