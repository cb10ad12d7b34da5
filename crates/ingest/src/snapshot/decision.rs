//! The input of one of the operator's decisions, as a snapshot from which `plimsoll advise` makes the same plan.

use std::sync::Arc;

use plimsoll_api::Result;
use plimsoll_api::advice::HOURS_A_MONTH;
use plimsoll_api::kind::Kind;
use plimsoll_api::time::Time;
use plimsoll_api::wire::Text;
use plimsoll_api::wire::feedback::FeedbackSpec;
use plimsoll_api::wire::supply::Supply;
use plimsoll_engine::model::{Input, Timestamp};
use plimsoll_engine::options::{Direction, Options, Placement, Strategy, Weights};
use plimsoll_import::price_list::PriceList;
use plimsoll_objects::Objects;
use plimsoll_objects::store::Entry;
use serde_json::json;

use crate::lower::Settings;

/// It is cheap to make, as it shares the objects' text.
#[derive(Debug)]
pub struct DecisionRecord {
    objects: Arc<Objects>,
    supply: Supply,
    feedback: FeedbackSpec,
    now: Timestamp,
    options: Options,
}

impl DecisionRecord {
    /// `objects` were lowered to `lowered`, of which the provider and the loop made `planned`.
    pub fn new(objects: Arc<Objects>, lowered: &Input, planned: &Input, options: Options) -> Self {
        let (supply, feedback) = (Supply::between(lowered, planned), FeedbackSpec::of(planned));
        Self { objects, supply, feedback, now: planned.now, options }
    }

    pub fn capture(&self, prices: &PriceList, settings: &Settings) -> Result<String> {
        let mut objects = Objects::clone(&self.objects);
        let feedback = json!({"metadata": {"name": "decision", "namespace": "default"}, "spec": self.feedback});
        objects.set(Kind::ScalingFeedback, vec![Entry::read(Kind::ScalingFeedback, &feedback.to_string())?.object]);
        objects.supply = self.supply.clone();
        let settings = Settings { now: self.now, ..settings.clone() };
        super::Snapshot::with_flags(&objects, prices, &settings, self.flags(&settings))?.parts().collect()
    }

    fn flags(&self, settings: &Settings) -> Vec<Text> {
        let Options { only, placement, strategy, weights, require_preferences, eviction_cost, max_evictions, .. } =
            &self.options;
        let Weights { core, gibibyte, gpu } = weights;
        let flags = [
            (true, &*format!("--now={}", Time(self.now))),
            (*only == Some(Direction::ScaleOut), "--only=scale-out"),
            (*only == Some(Direction::ScaleIn), "--only=scale-in"),
            (*placement == Placement::Exact, "--placement=exact"),
            (*strategy == Strategy::LeastCost, "--strategy=least-cost"),
            (*strategy == Strategy::LeastWaste, "--strategy=least-waste"),
            (*weights != Weights::default(), &format!("--weights=core={core},gib={gibibyte},gpu={gpu}")),
            (*require_preferences, "--require-preferences"),
            (settings.any_architecture, "--any-architecture"),
        ];
        let valued = [
            eviction_cost.map(|hourly| format!("--eviction-cost={}", hourly.units() * HOURS_A_MONTH)),
            max_evictions.map(|most| format!("--max-evictions={most}")),
        ];
        let set = flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag.into());
        set.chain(valued.into_iter().flatten().map(Text::from)).collect()
    }
}
