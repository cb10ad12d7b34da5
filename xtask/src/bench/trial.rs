//! Measures one benchmark. Each program runs at most once, however many figures come from it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde_json::Value;

use super::figure::{Figure, Harm};
use super::rig::{self, Rig};
use super::rows::{Evictions, Row};
use super::{apply, harm, operator};
use crate::{Result, shell};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Run {
    Advice,
    SecondAdvice,
    Harm,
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
    rig: &'a Rig,
    row: &'a Row,
    folder: PathBuf,
    /// A run that has failed is not tried again.
    results: BTreeMap<Run, std::result::Result<Value, String>>,
    seconds: BTreeMap<Run, f64>,
}

impl<'a> Trial<'a> {
    pub fn new(rig: &'a Rig, row: &'a Row) -> Result<Self> {
        let folder = rig.workload(row.workload, row.pods)?;
        Ok(Self { rig, row, folder, results: BTreeMap::new(), seconds: BTreeMap::new() })
    }

    pub fn measure(&mut self, figure: Figure) -> Result<f64> {
        Ok(match figure {
            Figure::CostOverFloor => self.cost_after(Run::Advice)? / self.floor(None)?,
            Figure::CostOverBound => self.cost(Run::Advice, "pending")? / self.cost(Run::Advice, "lowerBound")?,
            Figure::CostOverEvictionFloor => {
                let evictions = self.limit().map_or_else(|| self.evictions(), Ok)?;
                self.cost_after(Run::Advice)? / self.floor(Some(evictions))?
            }
            Figure::CostOverClusterBound => {
                self.cost_after(Run::Advice)? / self.cost(Run::Advice, "clusterLowerBound")?
            }
            Figure::CostLeft => 100.0 * self.cost_after(Run::Advice)? / self.cost(Run::Advice, "current")?,
            Figure::ClusterBoundOverFloor => {
                let evictions = self.evictions()?;
                self.cost(Run::Advice, "clusterLowerBound")? / self.floor(Some(evictions))?
            }
            Figure::BoundOverCost => {
                let (bound, cost) = match self.row.evictions {
                    Evictions::None => ("lowerBound", self.cost(Run::Advice, "pending")?),
                    _ => ("clusterLowerBound", self.cost_after(Run::Advice)?),
                };
                // A sum of prices is a float, and can be a hair under the bound that it equals.
                let ratio = (1e6 * self.cost(Run::Advice, bound)? / cost).round() / 1e6;
                if self.cost_after(Run::Advice)?.is_finite() { ratio } else { f64::INFINITY }
            }
            Figure::SavingTaken => {
                let before = self.cost(Run::Advice, "current")?;
                100.0 * (before - self.cost_after(Run::Advice)?) / (before - self.floor(None)?)
            }
            Figure::Evicted => 100.0 * f64::from(self.evictions()?) / self.number(Run::Harm, "/running")?,
            Figure::EvictionsOverLimit => f64::from(self.evictions()?) / f64::from(self.limit().ok_or("no limit")?),
            Figure::Planned(harm) => amount(harm, self.result(Run::Harm)?)?,
            Figure::Judged(harm) => {
                amount(harm, &self.result(if self.row.placement == "exact" { Run::Fits } else { Run::Holds })?["harm"])?
            }
            Figure::Seconds => {
                self.rig.seconds(&self.folder, &Vec::from_iter(self.flags().iter().map(String::as_str)))?
            }
            Figure::Yardsticks => self.number(Run::Race, "/yardsticks")?,
            Figure::PeakMib => self.number(Run::Race, "/peakMiB")?,
            Figure::SecondPassSaving => {
                100.0 * (1.0 - self.cost_after(Run::SecondAdvice)? / self.cost_after(Run::Advice)?)
            }
            Figure::Faults => self.number(Run::Fits, "/faults")? + self.number(Run::Fits, "/unsatisfied")?,
            Figure::Retried => 100.0 * self.number(Run::Fits, "/retried")? / self.number(Run::Fits, "/assigned")?,
            Figure::LeftOver if self.row.evictions != Evictions::None => {
                100.0 * self.number(Run::Holds, "/pending")? / self.number(Run::Holds, "/pods")?.max(1.0)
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
            Figure::SettledOverFloor => self.number(Run::Settle, "/hourlyAfter")? / self.floor(None)?,
            Figure::OperatedOverFloor => self.number(Run::Operate, "/hourlyAfter")? / self.floor(None)?,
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

    fn flags(&self) -> Vec<String> {
        let evictions = match self.row.evictions {
            Evictions::None => Some("--only=scale-out".into()),
            Evictions::Free => Some("--eviction-cost=0".into()),
            Evictions::Priced | Evictions::Limited(_) => self.limit().map(|most| format!("--max-evictions={most}")),
        };
        [format!("--placement={}", self.row.placement)].into_iter().chain(evictions).collect()
    }

    /// The most evictions, for the size that the workload really has.
    fn limit(&self) -> Option<u32> {
        let Evictions::Limited(most) = self.row.evictions else { return None };
        Some((most * self.row.pods.min(self.rig.max_pods)).div_ceil(self.row.pods))
    }

    fn evictions(&mut self) -> Result<u32> {
        Ok(self.number(Run::Harm, "/evicted")? as u32)
    }

    fn floor(&self, evictions: Option<u32>) -> Result<f64> {
        self.rig.floor(&self.folder, evictions)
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
        rig::number(self.result(run)?, pointer)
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
            let result = self.execute(run).map_err(|error| error.to_string());
            self.seconds.insert(run, started.elapsed().as_secs_f64());
            self.results.insert(run, result);
        }
        Ok(self.results[&run].as_ref().map_err(String::as_str)?)
    }

    fn execute(&mut self, run: Run) -> Result<Value> {
        let (rig, folder) = (self.rig, self.folder.clone());
        let flags = self.flags();
        let flags: &[&str] = &Vec::from_iter(flags.iter().map(String::as_str));
        let and = |flag| [flags, &[flag]].concat();
        let advice_file = folder.join("advice.json");
        match run {
            Run::Advice => rig.plimsoll("advise", &folder, &and("--assignments")),
            Run::SecondAdvice => {
                let after = folder.join("after");
                apply::write_outcome(&folder, self.result(Run::Advice)?, &after)?;
                rig.plimsoll("advise", &after, flags)
            }
            Run::Harm => {
                let (cluster, constraint) = (rig::read(&folder, "cluster")?, rig::read(&folder, "constraint")?);
                harm::count(&cluster, &constraint, self.result(Run::Advice)?)
            }
            Run::Race => rig.race(&folder, flags),
            Run::Fits | Run::Holds => {
                rig::write(&folder, "advice", self.result(Run::Advice)?)?;
                let check = if run == Run::Fits { "fits" } else { "holds" };
                shell::json(rig.tool("referee").arg(check).args([folder, advice_file]))
            }
            Run::Operate => operator::settle(&rig.binary, &folder, self.row.placement == "steering"),
            Run::Respond => operator::respond(&rig.binary, &folder),
            Run::Verify | Run::VerifyShort => {
                let mut advice = self.result(Run::Advice)?.clone();
                if run == Run::VerifyShort {
                    apply::drop_every_fifth_node(&mut advice);
                }
                rig::write(&folder, "advice", &advice)?;
                rig.plimsoll("verify", &folder, &and(&format!("--advice={}", advice_file.display())))
            }
            Run::Settle => {
                let quoted = |word: &String| format!("'{}'", word.replace('\'', r"'\''"));
                let words: Vec<String> =
                    rig.command_line("advise", Path::new("{}"), flags).iter().map(quoted).collect();
                shell::json(rig.tool("referee").arg("settle").arg(folder).arg(words.join(" ")))
            }
        }
    }
}

fn amount(harm: Harm, counts: &Value) -> Result<f64> {
    let count = |field: &str| rig::number(counts, field);
    match harm {
        Harm::Gathered => Ok(100.0 * count("/oneNode")?.max(count("/oneZone")?) / count("/services")?.max(1.0)),
        Harm::Blackouts => count("/blackouts"),
        Harm::JobsEvicted => count("/jobsEvicted"),
        Harm::OverUsed => count("/overUsed"),
    }
}
