//! Measures one benchmark. Each program runs at most once, however many figures come from it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde_json::Value;

use super::rig::{self, Rig};
use super::rows::{Figure, Row};
use super::{apply, operator};
use crate::{Result, shell};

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
    rig: &'a Rig,
    row: &'a Row,
    folder: PathBuf,
    results: BTreeMap<Run, Value>,
    seconds: BTreeMap<Run, f64>,
}

impl<'a> Trial<'a> {
    pub fn new(rig: &'a Rig, row: &'a Row) -> Result<Self> {
        let folder = rig.workload(row.workload, row.pods)?;
        Ok(Self { rig, row, folder, results: BTreeMap::new(), seconds: BTreeMap::new() })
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
            let result = self.execute(run)?;
            self.seconds.insert(run, started.elapsed().as_secs_f64());
            self.results.insert(run, result);
        }
        Ok(&self.results[&run])
    }

    fn execute(&mut self, run: Run) -> Result<Value> {
        let (rig, folder) = (self.rig, self.folder.clone());
        let placement = format!("--placement={}", self.row.placement);
        let flags: &[&str] = if self.row.both_ways { &[&placement] } else { &[&placement, "--only=scale-out"] };
        let and = |flag| [flags, &[flag]].concat();
        let advice_file = folder.join("advice.json");
        match run {
            Run::Advice => rig.plimsoll("advise", &folder, &and("--assignments")),
            Run::SecondAdvice => {
                let after = folder.join("after");
                apply::write_outcome(&folder, self.result(Run::Advice)?, &after)?;
                rig.plimsoll("advise", &after, flags)
            }
            Run::Floor => rig::read(&folder, "floor").or_else(|_| {
                let floor = shell::json(rig.tool("floor").arg(&folder))?;
                rig::write(&folder, "floor", &floor).map(|()| floor)
            }),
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
