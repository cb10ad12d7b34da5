//! The whole Alibaba trace, replayed on the pools of the `trace` workload.

use std::fs;
use std::process::Command;
use std::time::Instant;

use serde_json::Value;

use super::Measurement;
use super::trial::Bench;
use crate::{Result, shell};

pub const NAME: &str = "replay-alibaba";
const TRACE: &str = "../data/traces/alibaba-gpu-v2023/openb_pod_list_default.csv";
const OURS: &str = "strategy=optimal,mode=Consolidate";
const GREEDY: &str = "strategy=least-waste,mode=Consolidate,replace=Never";

pub fn measure(bench: &Bench) -> Result<Vec<Measurement>> {
    // With no pods, the workload's cluster holds just its DaemonSets.
    let folder = bench.scratch.join(NAME);
    shell::output(Command::new(bench.tools.join("workload")).arg("trace").arg(&folder).arg("--pods=0"))?;
    let replay = |policy: &str, report: &str| -> Result<(Value, f64)> {
        let mut command = Command::new(&bench.binary);
        command.args(["replay", "--output=json", "--policy", policy, &format!("--seed={}", bench.seed)]);
        command.arg("--trace").arg(bench.tools.join(TRACE)).arg("--prices").arg(folder.join("prices.json"));
        command.arg("-f").arg(folder.join("cluster.json")).arg("-f").arg(folder.join("constraint.json"));
        let started = Instant::now();
        let text = shell::output(&mut command)?;
        let seconds = started.elapsed().as_secs_f64();
        fs::write(folder.join(report), &text)?;
        Ok((serde_json::from_str::<Value>(&text)?["runs"][0].take(), seconds))
    };
    let ((ours, seconds), (greedy, _)) = (replay(OURS, "optimal.json")?, replay(GREEDY, "least-waste.json")?);
    let number = |run: &Value, field: &str| run[field].as_f64().ok_or_else(|| format!("the replay gave no `{field}`"));
    let ratio = |field: &str| Ok::<_, String>(number(&ours, field)?.max(1.0) / number(&greedy, field)?.max(1.0));

    let mut figures = vec![
        ("time, seconds", 1, seconds, 60.0),
        ("cost / least-waste", 3, ratio("cost")?, 0.85),
        ("p50 wait / least-waste", 3, ratio("pendingSecondsP50")?, 1.0),
        ("p99 wait / least-waste", 3, ratio("pendingSecondsP99")?, 1.0),
        ("pods placed fewer", 0, number(&greedy, "podsPlaced")? - number(&ours, "podsPlaced")?, 0.0),
    ];
    let untargeted = [
        ("cost / own bound", 3, number(&ours, "cost")? / number(&ours, "lowerBoundCost")?),
        ("evictions", 0, number(&ours, "evictions")?),
        ("evictions, least-waste", 0, number(&greedy, "evictions")?),
    ];
    figures.extend(untargeted.map(|(heading, decimals, value)| (heading, decimals, value, f64::INFINITY)));
    Ok(figures
        .into_iter()
        .map(|(heading, decimals, value, most)| Measurement { heading, decimals, value, most })
        .collect())
}
