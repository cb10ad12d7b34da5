//! How time and memory follow the size of the input and the number of threads, and how they compare with a scheduler's.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use serde_json::{Value, json};

use super::rig::{self, Rig, number};
use crate::Result;
use crate::table::{Measurement, Target};

pub const WORKLOADS: [&str; 7] = ["web", "unique", "trace", "knots", "sprawl", "limit", CATALOGUE];
const CATALOGUE: &str = "catalogue";
const SIZES: [u32; 3] = [2000, 20_000, 200_000];
const REGION: &str = "us-east-1";
const POOLS: usize = 50;

pub fn growth(rig: &Rig, workload: &str, placement: &str) -> Result<Vec<Measurement>> {
    // No time limit may flatten the curve.
    let flags = ["--time-limit=1h", &format!("--placement={placement}")];
    let folder = |pods| if workload == CATALOGUE { catalogue(rig, pods) } else { rig.workload(workload, pods) };
    let races: Vec<Value> = SIZES.iter().map(|&pods| rig.race(&folder(pods)?, &flags)).collect::<Result<_>>()?;
    let mut measurements = Vec::new();
    for (what, decimals, pointer) in [("seconds", 2, "/seconds"), ("MiB", 0, "/peakMiB")] {
        let mut steepest = 0.0_f64;
        let mut last_per_pod = f64::INFINITY;
        for (pods, race) in SIZES.into_iter().zip(&races) {
            let value = number(race, pointer)?;
            measurements.push(Measurement::new(format!("{what} at {pods} pods"), decimals, value));
            let per_pod = value / f64::from(pods);
            (steepest, last_per_pod) = (steepest.max(per_pod / last_per_pod), per_pod);
        }
        measurements.push(Measurement::new(format!("steepest growth of {what} / the pods'"), 2, steepest).at_most(1.0));
    }
    Ok(measurements)
}

/// `web`, with every instance type of a large region dealt out among many pools in six zones.
fn catalogue(rig: &Rig, pods: u32) -> Result<PathBuf> {
    let prices = rig::read(&rig.data("prices"), &format!("aws_{REGION}"))?;
    let types: Vec<&Value> = prices.as_array().into_iter().flatten().map(|row| &row["instanceType"]).collect();
    let zones: Value = ('a'..='f').map(|letter| format!("{REGION}{letter}")).collect();
    let pool = |pool: usize| {
        let selector = json!({"include": types.iter().skip(pool).step_by(POOLS).collect::<Vec<_>>()});
        json!({"name": format!("pool-{pool}"), "region": REGION, "availabilityZones": zones, "instanceSelector": selector})
    };
    let (folder, constraint) = (rig.scratch.join(CATALOGUE), rig::constraint((0..POOLS).map(pool).collect()));
    rig::write(&folder, "constraint", &constraint)?;
    rig::write(&folder, "prices", &prices)?;
    fs::copy(rig.workload("web", pods)?.join("cluster.json"), folder.join("cluster.json"))?;
    Ok(folder)
}

pub fn threads(rig: &Rig) -> Result<Vec<Measurement>> {
    let measure = |(workload, pods, target)| {
        let folder = rig.workload(workload, pods)?;
        let ratio = rig.seconds(&folder, &["--threads=2"])? / rig.seconds(&folder, &["--threads=1"])?;
        Ok(Measurement::new(format!("{workload}-{pods}, time on 2 threads / on 1"), 2, ratio).against(target))
    };
    let others =
        [("web", 20_000), ("sprawl", 20_000), ("limit", 133_000)].map(|(name, pods)| (name, pods, Target::None));
    [("unique", 20_000, Target::AtMost(0.7))].into_iter().chain(others).map(measure).collect()
}

/// A small input must not take longer than a large one. Each figure is of the slowest size and placement.
pub fn small_inputs(rig: &Rig) -> Result<Vec<Measurement>> {
    let yardstick = rig.web_yardstick()?;
    let measure = |workload: &str| {
        let mut slowest = 0.0_f64;
        for pods in [600, 2000] {
            let folder = rig.workload(workload, pods)?;
            for placement in ["--placement=exact", "--placement=scheduler"] {
                slowest = slowest.max(rig.seconds(&folder, &[placement])?);
            }
        }
        Ok(Measurement::new(format!("{workload}, yardsticks of web-20000"), 2, slowest / yardstick).at_most(1.5))
    };
    ["web", "unique", "trace", "knots", "sprawl", "limit", "estate", "pairs", "production"]
        .map(measure)
        .into_iter()
        .collect()
}

pub fn time_limit(rig: &Rig) -> Result<Vec<Measurement>> {
    let measure = |(workload, pods)| {
        let seconds = rig.seconds(&rig.workload(workload, pods)?, &["--time-limit=1s"])?;
        Ok(Measurement::new(format!("{workload}-{pods}, seconds under a limit of 1"), 2, seconds).at_most(2.0))
    };
    [("pairs", 1200), ("pending", 20_000), ("production", 20_000)].into_iter().map(measure).collect()
}

/// The scheduler runs on the in-memory API, so it waits for no etcd and no rate limit: a real cluster is slower.
pub fn baseline(rig: &Rig) -> Result<Vec<Measurement>> {
    let folder = rig.workload("web", 20_000)?;
    let planning = number(&rig.race(&folder, &[])?, "/seconds")?;
    rig::write(&folder, "advice", &rig.plimsoll("advise", &folder, &[])?)?;
    let started = Instant::now();
    let report = rig.plimsoll("verify", &folder, &[&format!("--advice={}/advice.json", folder.display())])?;
    let placing = started.elapsed().as_secs_f64();
    Ok(vec![
        Measurement::new("web-20000, seconds to plan", 2, planning),
        Measurement::new("seconds for kube-scheduler to place it", 1, placing),
        Measurement::new("pods that it leaves pending", 0, number(&report, "/pending")?),
    ])
}
