//! Measures one benchmark. Each program runs at most once, however many figures come from it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use serde_json::Value;

use super::rows::{Figure, Row};
use super::{apply, operator};
use crate::{Result, shell};

pub struct Bench {
    pub tools: PathBuf,
    pub binary: PathBuf,
    /// Workloads and their floors are kept here between runs.
    pub scratch: PathBuf,
    pub seed: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Run {
    Advice,
    SecondAdvice,
    Floor,
    Race,
    Fits,
    Holds,
    Settle,
    Operate,
    Respond,
    Verify,
    /// Of the plan with a fifth of its nodes taken out.
    VerifyShort,
}

pub struct Trial<'a> {
    bench: &'a Bench,
    row: &'a Row,
    folder: PathBuf,
    results: BTreeMap<Run, Value>,
    seconds: BTreeMap<Run, f64>,
}

impl<'a> Trial<'a> {
    pub fn new(bench: &'a Bench, row: &'a Row) -> Result<Self> {
        let folder = bench.scratch.join(format!("{}-{}-seed{}", row.workload, row.pods, bench.seed));
        let trial = Self { bench, row, folder, results: BTreeMap::new(), seconds: BTreeMap::new() };
        // The prices are written last.
        if !trial.folder.join("prices.json").exists() {
            let size = [format!("--pods={}", row.pods), format!("--seed={}", bench.seed)];
            shell::output(trial.tool("workload").arg(row.workload).arg(&trial.folder).args(size))?;
        }
        Ok(trial)
    }

    pub fn measure(&mut self, figure: Figure) -> Result<f64> {
        Ok(match figure {
            Figure::CostOverFloor => self.cost_after(Run::Advice)? / self.number(Run::Floor, "")?,
            Figure::CostOverBound => self.cost(Run::Advice, "pending")? / self.cost(Run::Advice, "lowerBound")?,
            Figure::Yardsticks => self.number(Run::Race, "/yardsticks")?,
            Figure::PeakMib => self.number(Run::Race, "/peakMiB")?,
            Figure::SecondPassSaving => {
                100.0 * (1.0 - self.cost_after(Run::SecondAdvice)? / self.cost_after(Run::Advice)?)
            }
            Figure::Faults => self.number(Run::Fits, "/faults")? + self.number(Run::Fits, "/unsatisfied")?,
            Figure::Retried => 100.0 * self.number(Run::Fits, "/retried")? / self.number(Run::Fits, "/assigned")?,
            Figure::LeftOver if self.row.both_ways => {
                100.0 * self.number(Run::Holds, "/pending")? / self.number(Run::Holds, "/pods")?
            }
            Figure::LeftOver => {
                100.0 * self.number(Run::Settle, "/pendingByRound/0")? / self.number(Run::Settle, "/pods")?
            }
            Figure::LeftOverError => {
                let off = self.number(Run::Settle, "/pendingByRound/0")?
                    - self.number(Run::Advice, "/status/expectedLeftover")?;
                100.0 * off.abs() / self.number(Run::Settle, "/pods")?
            }
            Figure::Rounds if self.number(Run::Settle, "/pending")? > 0.0 => f64::INFINITY,
            Figure::Rounds => self.result(Run::Settle)?["pendingByRound"].as_array().ok_or("no rounds")?.len() as f64,
            Figure::SettledOverFloor => self.number(Run::Settle, "/hourlyAfter")? / self.number(Run::Floor, "")?,
            Figure::OperatedOverFloor => self.number(Run::Operate, "/hourlyAfter")? / self.number(Run::Floor, "")?,
            Figure::ResponseSeconds => self.number(Run::Respond, "/seconds")?,
            Figure::WatchingMib => self.number(Run::Respond, "/peakMiB")?,
            Figure::VerifyError => {
                let off = self.number(Run::Verify, "/pending")? - self.number(Run::Holds, "/pending")?;
                100.0 * off.abs() / self.number(Run::Holds, "/pods")?
            }
            Figure::VerifyTime => self.time(Run::Verify)? / self.time(Run::Holds)?,
            Figure::VerifyMisses => f64::from(self.result(Run::VerifyShort)?["holds"] != false),
        })
    }

    fn cost(&mut self, run: Run, part: &str) -> Result<f64> {
        self.number(run, &format!("/status/cost/{part}Hourly"))
    }

    /// A plan that leaves pods out is not cheap but wrong.
    fn cost_after(&mut self, run: Run) -> Result<f64> {
        if self.result(run)?.pointer("/spec/scaleOutPlan/unsatisfiedPodNames/0").is_some() {
            return Ok(f64::INFINITY);
        }
        Ok(self.cost(run, "current")? + self.cost(run, "added")? - self.cost(run, "removed")?)
    }

    fn number(&mut self, run: Run, pointer: &str) -> Result<f64> {
        let number = self.result(run)?.pointer(pointer).and_then(Value::as_f64);
        Ok(number.ok_or_else(|| format!("{run:?} gave no number at `{pointer}`"))?)
    }

    fn time(&mut self, run: Run) -> Result<f64> {
        self.result(run)?;
        Ok(self.seconds[&run])
    }

    fn result(&mut self, run: Run) -> Result<&Value> {
        if !self.results.contains_key(&run) {
            // The time of judging a plan does not include that of making it.
            if matches!(run, Run::Holds | Run::Verify) {
                self.result(Run::Advice)?;
            }
            let started = Instant::now();
            let result = serde_json::from_str(&self.execute(run)?)?;
            self.seconds.insert(run, started.elapsed().as_secs_f64());
            self.results.insert(run, result);
        }
        Ok(&self.results[&run])
    }

    fn execute(&mut self, run: Run) -> Result<String> {
        let folder = self.folder.clone();
        match run {
            Run::Advice => self.advise(&folder),
            Run::SecondAdvice => {
                let after = folder.join("after");
                apply::write_outcome(&folder, self.result(Run::Advice)?, &after)?;
                self.advise(&after)
            }
            Run::Floor => fs::read_to_string(folder.join("floor")).or_else(|_| {
                let floor = shell::output(self.tool("floor").arg(&folder))?;
                fs::write(folder.join("floor"), &floor)?;
                Ok(floor)
            }),
            Run::Race => shell::output(self.tool("race").arg(&folder).args(self.command_line(&folder))),
            Run::Fits | Run::Holds => {
                let advice = folder.join("advice.json");
                fs::write(&advice, self.result(Run::Advice)?.to_string())?;
                shell::output(
                    self.tool("referee").arg(if run == Run::Fits { "fits" } else { "holds" }).args([folder, advice]),
                )
            }
            Run::Operate => printed(operator::settle(&self.bench.binary, &folder, self.row.placement == "steering")),
            Run::Respond => printed(operator::respond(&self.bench.binary, &folder)),
            Run::Verify | Run::VerifyShort => {
                let (mut advice, path) = (self.result(Run::Advice)?.clone(), folder.join("verified.json"));
                if run == Run::VerifyShort {
                    apply::drop_every_fifth_node(&mut advice);
                }
                fs::write(&path, advice.to_string())?;
                let words = self.command_line(&folder);
                shell::output(with_kubernetes(&words[0]).arg("verify").args(&words[2..]).arg("--advice").arg(path))
            }
            Run::Settle => {
                let quoted = |word: &String| format!("'{}'", word.replace('\'', r"'\''"));
                let words: Vec<String> = self.command_line(Path::new("{}")).iter().map(quoted).collect();
                shell::output(self.tool("referee").arg("settle").arg(folder).arg(words.join(" ")))
            }
        }
    }

    fn advise(&self, folder: &Path) -> Result<String> {
        let words = self.command_line(folder);
        shell::output(Command::new(&words[0]).args(&words[1..]).arg("--assignments"))
    }

    fn command_line(&self, folder: &Path) -> Vec<String> {
        let files = [("filename", "cluster"), ("filename", "constraint"), ("prices", "prices")];
        let mut words = vec![self.bench.binary.display().to_string(), "advise".into(), "--output=json".into()];
        words.extend(files.map(|(flag, stem)| format!("--{flag}={}/{stem}.json", folder.display())));
        words.push(format!("--placement={}", self.row.placement));
        words.extend((!self.row.both_ways).then(|| "--only=scale-out".into()));
        words
    }

    fn tool(&self, name: &str) -> Command {
        with_kubernetes(self.bench.tools.join(name))
    }
}

fn printed(result: plimsoll_testbed::Result<Value>) -> Result<String> {
    Ok(result.map_err(|error| error.to_string())?.to_string())
}

fn with_kubernetes(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    // Where the tests install Kubernetes' binaries.
    let installed = std::env::home_dir().map(|home| home.join(".cache/kube/bin")).filter(|folder| folder.is_dir());
    command.envs(installed.filter(|_| std::env::var_os("KUBE_BIN").is_none()).map(|folder| ("KUBE_BIN", folder)));
    command
}
