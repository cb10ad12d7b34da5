//! What all benchmarks work with: the binary, the tools, and generated workloads.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use serde_json::{Value, json};

use super::workload::{self, Shape};
use crate::{Result, shell};

pub struct Rig {
    pub tools: PathBuf,
    pub binary: PathBuf,
    /// Workloads and their floors are kept here between runs.
    pub scratch: PathBuf,
    pub seed: u32,
    /// No workload gets more.
    pub max_pods: u32,
}

impl Rig {
    /// A folder with cluster.json, constraint.json and prices.json.
    pub fn workload(&self, kind: &str, pods: u32) -> Result<PathBuf> {
        let pods = pods.min(self.max_pods);
        let folder = self.scratch.join(format!("{kind}-{pods}-seed{}", self.seed));
        // Ours are quick to write, and change with this code. Of the tools', the prices are written last.
        if let Some(shape) = Shape::named(kind) {
            workload::write(&folder, shape, pods, self.seed)?;
        } else if !folder.join("prices.json").exists() {
            let size = [format!("--pods={pods}"), format!("--seed={}", self.seed)];
            shell::output(self.tool("workload").arg(kind).arg(&folder).args(size))?;
        }
        Ok(folder)
    }

    /// The words that run a subcommand on the workload in `folder`, and have it print JSON.
    pub fn command_line(&self, subcommand: &str, folder: &Path, flags: &[&str]) -> Vec<String> {
        let files = [("filename", "cluster"), ("filename", "constraint"), ("prices", "prices")];
        let mut words = vec![self.binary.display().to_string(), subcommand.into(), "--output=json".into()];
        words.extend(files.map(|(flag, stem)| format!("--{flag}={}/{stem}.json", folder.display())));
        words.extend(flags.iter().map(ToString::to_string));
        words
    }

    pub fn plimsoll(&self, subcommand: &str, folder: &Path, flags: &[&str]) -> Result<Value> {
        let words = self.command_line(subcommand, folder, flags);
        shell::json(with_kubernetes(&words[0]).args(&words[1..]))
    }

    /// The `seconds`, `yardsticks` and `peakMiB` of `advise`, over three runs.
    pub fn race(&self, folder: &Path, flags: &[&str]) -> Result<Value> {
        shell::json(self.tool("race").arg(folder).args(self.command_line("advise", folder, flags)))
    }

    /// The median time of three runs of `advise`. It needs no tool.
    pub fn seconds(&self, folder: &Path, flags: &[&str]) -> Result<f64> {
        let words = self.command_line("advise", folder, flags);
        let mut seconds = [0.0; 3];
        for taken in &mut seconds {
            let started = Instant::now();
            shell::output(Command::new(&words[0]).args(&words[1..]))?;
            *taken = started.elapsed().as_secs_f64();
        }
        seconds.sort_by(f64::total_cmp);
        Ok(seconds[1])
    }

    /// The seconds in a yardstick of `web` at 20,000 pods, for inputs that are too small to give one of their own.
    pub fn web_yardstick(&self) -> Result<f64> {
        number(&shell::json(self.tool("race").arg(self.workload("web", 20_000)?).arg("true"))?, "/yardstickSeconds")
    }

    /// No plan that evicts at most so many pods costs less.
    pub fn floor(&self, folder: &Path, evictions: Option<u32>) -> Result<f64> {
        let stem = evictions.map_or("floor".into(), |most| format!("floor-{most}"));
        if read(folder, &stem).is_err() {
            let limit = evictions.map(|most| format!("--evictions={most}"));
            write(folder, &stem, &shell::json(self.tool("floor").arg(folder).args(limit))?)?;
        }
        number(&read(folder, &stem)?, "")
    }

    pub fn tool(&self, name: &str) -> Command {
        with_kubernetes(self.tools.join(name))
    }

    pub fn data(&self, name: &str) -> PathBuf {
        self.tools.join("../data").join(name)
    }
}

/// One of a workload's files.
pub fn read(folder: &Path, stem: &str) -> Result<Value> {
    Ok(serde_json::from_slice(&fs::read(folder.join(stem).with_extension("json"))?)?)
}

pub fn write(folder: &Path, stem: &str, value: &Value) -> Result<()> {
    fs::create_dir_all(folder)?;
    Ok(fs::write(folder.join(stem).with_extension("json"), value.to_string())?)
}

pub fn constraint(pools: Vec<Value>) -> Value {
    json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "ScalingConstraint", "spec": {"nodePools": pools}})
}

pub fn number(result: &Value, pointer: &str) -> Result<f64> {
    Ok(result.pointer(pointer).and_then(Value::as_f64).ok_or_else(|| format!("no number at `{pointer}`"))?)
}

fn with_kubernetes(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    // Where the tests install Kubernetes' binaries.
    let installed = std::env::home_dir().map(|home| home.join(".cache/kube/bin")).filter(|folder| folder.is_dir());
    command.envs(installed.filter(|_| std::env::var_os("KUBE_BIN").is_none()).map(|folder| ("KUBE_BIN", folder)));
    command
}
