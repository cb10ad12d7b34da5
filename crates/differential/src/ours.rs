//! Plimsoll's verdicts, through the reader, the lowering and the snapshot that planning uses.

use std::collections::BTreeMap;

use plimsoll_engine::cancel::CancellationToken;
use plimsoll_engine::index::Index;
use plimsoll_engine::model::{Ids, Input, Timestamp};
use plimsoll_engine::observed;
use plimsoll_engine::refusal::Refusal;
use plimsoll_engine::rules::Rules;
use plimsoll_import::price_list::PriceList;
use plimsoll_ingest::lower::{Settings, lower};
use plimsoll_objects::read::Reader;

use crate::case::{Case, Pair};

pub type Verdicts = BTreeMap<Pair, Result<(), Refusal>>;

pub fn input(case: &Case) -> plimsoll_testbed::Result<Input> {
    let mut reader = Reader::default();
    reader.read_bytes("case.json", case.to_list().to_string().into())?;
    // A young node is counted as what it will become, which the scheduler knows nothing of.
    let settings = Settings { now: Timestamp(i64::from(u32::MAX)), ..Settings::default() };
    Ok(lower(&reader.finish()?, &PriceList::default(), &settings)?.input)
}

/// A verdict on every node for each pod that asks for one and is not nominated.
pub fn verdicts(case: &Case) -> plimsoll_testbed::Result<Verdicts> {
    let input = input(case)?;
    let index = Index::new(&input, |_| false, &CancellationToken::default());
    let snapshot = observed::snapshot(&index);

    let waiting = input.cluster.pods.iter_enumerated().filter(|(_, pod)| pod.asks_for_node());
    let (nominees, probes): (Vec<_>, Vec<_>) = waiting.partition(|(_, pod)| pod.nominated_node.is_some());
    let mut verdicts = Verdicts::new();
    for &(id, pod) in &probes {
        if let Some(rule) = pod.rules.unmodelled.first() {
            return Err(format!("{} has a rule that is not modelled: {rule}", pod.key()).into());
        }
        for (position, node) in input.cluster.nodes.iter_enumerated() {
            // A pod must fit both with and without the node's nominees of no lower priority.
            let mut beside = snapshot.fork();
            for (nominee, other) in &nominees {
                if other.nominated_node.as_ref() == Some(&node.name) && other.priority >= pod.priority {
                    beside.bind(*nominee, position);
                }
            }
            let verdict = snapshot.check(id, position).and(beside.check(id, position));
            if verdict.is_ok() != (snapshot.fits(id, position) && beside.fits(id, position)) {
                return Err(format!("`fits` and `check` differ for {} on {}", pod.key(), node.name).into());
            }
            verdicts.insert((pod.key(), node.name.to_string()), verdict);
        }
    }
    Ok(verdicts)
}
