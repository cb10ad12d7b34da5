//! The scale-in part of the table: a row for each step, and what keeps the other nodes.

use plimsoll_api::advice::{Advice, Status, Step, Tradeoff};
use plimsoll_api::text::{count, grouped, printable, some_of};

use crate::disruption;
use crate::grid::Align::{Left, Right};
use crate::grid::grid;
use crate::removals::types;
use crate::table::monthly;

/// JSON and YAML have all.
const MOST_STEPS: usize = 20;
const MOST_HOLDUPS: usize = 10;
/// Up to this many nodes are each given their own sentence.
const FEW_NODES: usize = 5;

pub fn steps(advice: &Advice) -> String {
    let (Status { steps, kept, cost, .. }, removals) = (&advice.status, &advice.spec.scale_in_plan.items);
    if steps.is_empty() {
        return if kept.is_empty() { String::new() } else { "Remove no nodes.\n".into() };
    }
    let row = |step: &Step| {
        let names: Vec<_> = removals.iter().filter(|it| it.step == step.step).map(|it| &it.node_name).collect();
        let bought = advice.spec.scale_out_plan.items.iter().filter(|item| item.step == step.step);
        let bought = bought.flat_map(|item| std::iter::repeat_n(&*item.offering.instance_type, item.delta as usize));
        let figures = [grouped(step.evictions.into()), monthly(step.saving_hourly, cost.estimated)];
        let removed = if names.len() <= 2 { some_of(&names, 2) } else { count(names.len(), "node") };
        [step.step.to_string(), types(bought), removed].into_iter().chain(figures).collect()
    };
    let rows: Vec<Vec<String>> = steps.iter().take(MOST_STEPS).map(row).collect();
    let columns = [("STEP", Right), ("ADD", Left), ("REMOVE", Left), ("EVICTS", Right), ("SAVES", Right)];

    let added: u32 = advice.spec.scale_out_plan.items.iter().filter(|item| item.step > 0).map(|item| item.delta).sum();
    let added = if added == 0 { String::new() } else { format!(" and add {}", grouped(added.into())) };
    let saving = monthly(steps.iter().map(|step| step.saving_hourly).sum(), cost.estimated);
    let stop = if steps.len() > 1 { ". It is safe to stop after any" } else { "" };
    let (nodes, in_steps) = (count(removals.len(), "node"), count(steps.len(), "step"));
    let mut out =
        format!("Remove {nodes}{added} to save {saving} a month, in {in_steps}{stop}:\n\n{}", grid(&columns, &rows));
    out.extend(overflow(steps.len(), MOST_STEPS, "more step"));
    out + &if_few(removals.iter().map(|removal| &*removal.reason))
}

/// The price of an eviction, what more or fewer would save, and how near the best the plan is.
pub fn evictions(status: &Status) -> String {
    let row = |(point, is_the_plan): (Tradeoff, bool)| {
        let saving = monthly(point.saving_hourly, status.cost.estimated);
        vec![grouped(point.evictions.into()), saving, if is_the_plan { "this plan" } else { "at best" }.into()]
    };
    let rows: Vec<Vec<String>> = disruption::points(status).into_iter().map(row).collect();
    let curve = (!rows.is_empty()).then(|| grid(&[("EVICTIONS", Right), ("SAVE A MONTH", Right), ("", Left)], &rows));
    let [price, bound] = [disruption::price(status), disruption::bound(status)].map(|line| Some(line? + "\n"));
    [price, curve, bound].into_iter().flatten().collect::<Vec<_>>().join("\n")
}

pub fn kept(Status { kept, holdups, .. }: &Status) -> String {
    if kept.is_empty() {
        return String::new();
    }
    let mut out = format!("Keep {}:\n\n", count(kept.len(), "node"));
    out.extend(holdups.iter().take(MOST_HOLDUPS).map(|holdup| format!("  {}\n", printable(&holdup.message))));
    out.extend(overflow(holdups.len(), MOST_HOLDUPS, "more cause"));
    out + &if_few(kept.iter().map(|kept| &*kept.message))
}

/// A line for the rows past the `most` that are shown.
fn overflow(rows: usize, most: usize, noun: &str) -> Option<String> {
    (rows > most).then(|| format!("  and {}; -o yaml lists all.\n", count(rows - most, noun)))
}

/// A paragraph with each node's sentence, unless there are too many to read.
fn if_few<'a>(sentences: impl ExactSizeIterator<Item = &'a str>) -> String {
    if sentences.len() > FEW_NODES {
        return String::new();
    }
    sentences.fold("\n".into(), |out, sentence| format!("{out}  {}.\n", printable(sentence)))
}
