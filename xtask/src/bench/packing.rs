//! Published instances of three-dimensional bin packing, put to `advise` as pods and one instance type at 1 an hour.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::rig::{self, Rig};
use crate::Result;
use crate::table::Measurement;

/// The resource and the unit that stand for each dimension.
const DIMENSIONS: [(&str, &str); 3] = [("cpu", "m"), ("memory", "Mi"), ("ephemeral-storage", "Mi")];

pub fn measure(rig: &Rig) -> Result<Vec<Measurement>> {
    let optima = fs::read_to_string(rig.data("packing/optima.csv"))?;
    let mut lines = optima.lines().map(|line| line.split(','));
    let headings = lines.next().ok_or("optima.csv is empty")?;
    let (mut instances, mut not_optimal, mut beaten, mut false_bounds) = (0, 0, 0, 0);
    for cells in lines {
        let row: BTreeMap<&str, &str> = headings.clone().zip(cells).collect();
        let cell = |heading: &str| row.get(heading).ok_or_else(|| format!("optima.csv has no `{heading}`"));
        let (optimum, heuristic): (f64, f64) = (cell("optimum")?.parse()?, cell("best_published_heuristic")?.parse()?);
        let folder = rig.scratch.join("packing");
        write_workload(&fs::read_to_string(rig.data("packing").join(cell("file")?))?, &folder)?;
        let advice = rig.plimsoll("advise", &folder, &["--placement=exact"])?;
        if advice.pointer("/spec/scaleOutPlan/unsatisfiedPodNames/0").is_some() {
            return Err(format!("the plan for {} leaves pods out", cell("file")?).into());
        }
        let bins = rig::number(&advice, "/status/cost/addedHourly")?;
        instances += 1;
        not_optimal += i32::from(bins != optimum);
        beaten += i32::from(bins > heuristic);
        false_bounds += i32::from(rig::number(&advice, "/status/cost/lowerBoundHourly")? > optimum);
    }
    Ok(vec![
        Measurement::new("instances", 0, instances.into()),
        Measurement::new("plans that are not optimal", 0, not_optimal.into()).at_most(3.0),
        Measurement::new("plans worse than the best heuristic's", 0, beaten.into()).at_most(0.0),
        Measurement::new("bounds above the optimum", 0, false_bounds.into()).at_most(0.0),
    ])
}

/// An instance is the number of dimensions, a bin's size, the number of kinds of item, and each one's size and count.
fn write_workload(instance: &str, folder: &Path) -> Result<()> {
    let numbers = instance.split_whitespace().map(str::parse).collect::<std::result::Result<Vec<u32>, _>>()?;
    let [3, width, height, depth, _, items @ ..] = numbers.as_slice() else {
        return Err("an instance must have three dimensions".into());
    };
    let amounts = |sizes: &[u32]| -> Map<String, Value> {
        DIMENSIONS
            .iter()
            .zip(sizes)
            .map(|((name, unit), size)| ((*name).into(), format!("{size}{unit}").into()))
            .collect()
    };
    let sizes = items.chunks_exact(4).flat_map(|item| std::iter::repeat_n(&item[..3], item[3] as usize));
    let pod = |(number, size)| {
        let container = json!({"name": "main", "resources": {"requests": amounts(size)}});
        json!({"kind": "Pod", "metadata": {"name": format!("item-{number}")}, "spec": {"containers": [container]}})
    };
    let template = json!({"instanceType": "bin", "capacity": amounts(&[*width, *height, *depth])});
    let pool = json!({"name": "bins", "region": "here", "nodeTemplates": [template]});
    rig::write(folder, "cluster", &json!({"kind": "List", "items": sizes.enumerate().map(pod).collect::<Value>()}))?;
    rig::write(folder, "constraint", &rig::constraint(vec![pool]))?;
    rig::write(folder, "prices", &json!([{"instanceType": "bin", "region": "here", "hourlyPrice": 1}]))
}
