//! The ConfigMap of Cluster Autoscaler's priority expander.

use std::collections::BTreeMap;

use plimsoll_api::kind::{Kind, PRIORITY_EXPANDER};
use plimsoll_api::text::some_of;
use plimsoll_api::wire::Text;
use plimsoll_api::wire::constraint::{ConstraintSpec, Pool};
use plimsoll_api::{Error, Notice, Result};
use plimsoll_objects::Objects;
use plimsoll_objects::json::Mode;
use plimsoll_objects::read::Source;
use serde::Deserialize;

use super::regex;

#[derive(Deserialize)]
struct ConfigMap {
    data: Data,
}

#[derive(Deserialize)]
struct Data {
    priorities: String,
}

/// The patterns are written for the providers' group ids, which wrap a pool's name in these ways.
fn group_ids(pool: &Pool) -> [String; 7] {
    let name = &pool.name;
    let cluster = pool.labels.get("alpha.eksctl.io/cluster-name").map_or("cluster", Text::as_str);
    [
        name.to_string(),
        format!("eks-{name}-0"),
        format!("eksctl-{cluster}-nodegroup-{name}-NodeGroup-0"),
        format!("aks-{name}-0-vmss"),
        format!("gke-{cluster}-{name}-0-grp"),
        format!("MachineDeployment/default/{name}"),
        format!("shoot--project--{cluster}-{name}-z1"),
    ]
}

/// Gives each pool the highest priority whose pattern it matches. The others come last.
pub fn prioritise(objects: &Objects, spec: &mut ConstraintSpec, notices: &mut Vec<Notice>) -> Result<()> {
    let Some(object) = objects.of(Kind::PriorityExpander).first() else { return Ok(()) };
    let ignored = |message: String| {
        Notice::new("PoolSettingIgnored", format!("ConfigMap {PRIORITY_EXPANDER}: {message}")).about([object.key()])
    };
    if spec.node_pools.iter().any(|pool| pool.priority != 0) {
        notices.push(ignored("not followed, since the pools have priorities of their own".into()));
        return Ok(());
    }
    let source = Source::from_bytes("data.priorities", object.parse::<ConfigMap>()?.data.priorities.into());
    let levels = source
        .and_then(|source| source.parse::<BTreeMap<Text, Vec<Text>>>(Mode::default()))
        .map_err(|error| object.blame(error))?;
    let (mut best, mut idle) = (vec![None; spec.node_pools.len()], Vec::new());
    for (priority, patterns) in levels.iter().flatten() {
        let priority: i32 = priority
            .parse()
            .map_err(|_| object.blame(Error::new(format!("priority `{priority}` is not a whole number"))))?;
        for pattern in patterns {
            let expression = regex(pattern).map_err(|error| object.blame(error))?;
            let matching = spec
                .node_pools
                .iter()
                .zip(&mut best)
                .filter(|(pool, _)| group_ids(pool).iter().any(|id| expression.is_match(id)));
            if matching.map(|(_, best)| *best = Some(priority).max(*best)).count() == 0 {
                idle.push(format!("`{pattern}`"));
            }
        }
    }
    let last = best.iter().flatten().min().map_or(0, |lowest| lowest.saturating_sub(1));
    spec.node_pools.iter_mut().zip(best).for_each(|(pool, best)| pool.priority = best.unwrap_or(last));
    notices.extend((!idle.is_empty()).then(|| ignored(format!("no pool's name matches {}", some_of(&idle, 4)))));
    Ok(())
}
