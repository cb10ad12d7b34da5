//! The whole Alibaba trace, replayed on the pools of the `trace` workload.

use std::time::Instant;

use serde_json::Value;

use super::rig::{self, Rig, number};
use crate::Result;
use crate::table::Measurement;

const TRACE: &str = "traces/alibaba-gpu-v2023/openb_pod_list_default.csv";
const OURS: &str = "strategy=optimal,mode=Consolidate";
const GREEDY: &str = "strategy=least-waste,mode=Consolidate,replace=Never";

pub fn measure(rig: &Rig) -> Result<Vec<Measurement>> {
    // With no pods, the workload's cluster holds just its DaemonSets.
    let folder = rig.workload("trace", 0)?;
    let (trace, seed) = (format!("--trace={}", rig.data(TRACE).display()), format!("--seed={}", rig.seed));
    let replay = |policy: &str, name: &str| -> Result<(Value, f64)> {
        let started = Instant::now();
        let mut report = rig.plimsoll("replay", &folder, &[&trace, &seed, "--policy", policy])?;
        let seconds = started.elapsed().as_secs_f64();
        rig::write(&folder, name, &report)?;
        Ok((report["runs"][0].take(), seconds))
    };
    let ((ours, seconds), (greedy, _)) = (replay(OURS, "optimal")?, replay(GREEDY, "least-waste")?);
    let ratio = |field: &str| -> Result<f64> { Ok(number(&ours, field)?.max(1.0) / number(&greedy, field)?.max(1.0)) };
    let fewer = number(&greedy, "/podsPlaced")? - number(&ours, "/podsPlaced")?;
    Ok(vec![
        Measurement::new("time, seconds", 1, seconds),
        Measurement::new("time, yardsticks of web-20000", 0, seconds / rig.web_yardstick()?).at_most(150.0),
        Measurement::new("cost / least-waste", 3, ratio("/cost")?).at_most(0.85),
        Measurement::new("p50 wait / least-waste", 3, ratio("/pendingSecondsP50")?).at_most(1.0),
        Measurement::new("p99 wait / least-waste", 3, ratio("/pendingSecondsP99")?).at_most(1.0),
        Measurement::new("pods placed fewer", 0, fewer).at_most(0.0),
        Measurement::new("cost / own bound", 3, number(&ours, "/cost")? / number(&ours, "/lowerBoundCost")?),
        Measurement::new("evictions", 0, number(&ours, "/evictions")?),
        Measurement::new("evictions, least-waste", 0, number(&greedy, "/evictions")?),
    ])
}
