//! The nodes that advice counts on and that are not there yet.

use std::collections::HashSet;

use plimsoll_api::advice::{Advice, Offering};
use plimsoll_api::text::{excerpt, grouped};
use plimsoll_api::wire::constraint::MAX_NODES;
use plimsoll_api::{Error, Result};
use plimsoll_engine::lifecycle;
use plimsoll_engine::model::{Cluster, Constraint, Input, Name, Node, OfferingRef};
use plimsoll_engine::monitor::Monitor;
use plimsoll_engine::options::{Direction, Options};

/// Those that the advice buys, in every step.
pub fn bought(constraint: &Constraint, advice: &Advice) -> Result<Vec<OfferingRef>> {
    let mut offerings = Vec::new();
    for (position, item) in advice.spec.scale_out_plan.items.iter().enumerate() {
        let at_item = |error: Error| error.at(format_args!("spec.scaleOutPlan.items[{position}]"));
        if offerings.len() as u64 + u64::from(item.delta) > MAX_NODES as u64 {
            let error = Error::new(format!("more than {} nodes in all, which is the limit", grouped(MAX_NODES as u64)));
            return Err(at_item(error));
        }
        offerings
            .extend(std::iter::repeat_n(locate(constraint, &item.offering).map_err(at_item)?, item.delta as usize));
    }
    Ok(offerings)
}

fn locate(constraint: &Constraint, offering: &Offering) -> Result<OfferingRef> {
    fn among<'a>(what: &str, wanted: &str, names: impl Iterator<Item = &'a Name> + Clone) -> Result<usize> {
        let unknown = || Error::new(format!("the input has no {what} `{}`", excerpt(wanted)));
        names
            .clone()
            .position(|name| **name == *wanted)
            .ok_or_else(|| unknown().suggesting(wanted, names.map(|it| &**it)))
    }
    let pool = among("pool", &offering.pool_name, constraint.pools.iter().map(|pool| &pool.name))?;
    let (templates, zones) = (&constraint.pools[pool].templates, &constraint.pools[pool].zones);
    let template = among("template", &offering.template_name, templates.iter().map(|template| &template.name))?;
    Ok(OfferingRef { pool, template, zone: among("zone", &offering.availability_zone, zones.iter())? })
}

/// Those on order. Advice need not list them, so the planner is asked which orders it still believes in.
pub fn awaited(input: &Input) -> Vec<OfferingRef> {
    if input.feedback.ordered.is_empty() {
        return Vec::new();
    }
    let (constraint, feedback) = (input.constraint.clone(), input.feedback.clone());
    let empty = Input { cluster: Cluster::default(), constraint, feedback, now: input.now, ..Input::default() };
    let options = Options { only: Some(Direction::ScaleOut), ..Options::default() };
    plimsoll_engine::advise(&empty, &options, &Monitor::default()).awaited_nodes.iter().map(|it| it.offering).collect()
}

/// Each gets a name that no node of the cluster has.
pub fn as_nodes(input: &Input, offerings: impl Iterator<Item = OfferingRef>) -> Vec<Node> {
    let taken: HashSet<&str> = input.cluster.nodes.iter().map(|node| &*node.name).collect();
    let names = (0..).map(|number| format!("new-{number}")).filter(|name| !taken.contains(&**name));
    offerings.zip(names).map(|(offering, name)| lifecycle::when_new(&input.constraint, offering, name.into())).collect()
}
