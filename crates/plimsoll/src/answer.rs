//! What an advisor answers.

use plimsoll_api::advice::Advice;
use plimsoll_api::text::count;
use plimsoll_engine::plan::Plan;
use plimsoll_ingest::lower::Scenario;
use plimsoll_report::incremental::{Share, remainder};
use plimsoll_report::{advice, advice_to_json};

use crate::{Canceller, Error, Mode, Options};

/// The answers to one request. They end with one that [is the last](Answer::is_last), or with one error.
///
/// As an [`Iterator`] it blocks; in async code, use [`recv`](Self::recv). Dropping it cancels the request.
#[derive(Debug)]
#[must_use = "dropping the answers cancels the request"]
pub struct Answers {
    pub(crate) receiver: flume::Receiver<Result<Answer, Error>>,
    pub(crate) canceller: Canceller,
}

impl Answers {
    /// Waits for the next answer, on any async runtime. If the future is dropped, no answer is lost.
    pub async fn recv(&mut self) -> Option<Result<Answer, Error>> {
        self.receiver.recv_async().await.ok()
    }

    /// A handle with which another thread can cancel the request.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }
}

impl Iterator for Answers {
    type Item = Result<Answer, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.receiver.recv().ok()
    }
}

impl Drop for Answers {
    fn drop(&mut self) {
        self.canceller.cancel();
    }
}

/// The advice, or in [incremental](Mode::Incremental) mode a share of it.
#[derive(Debug, Clone)]
pub struct Answer {
    pub(crate) advice: Advice,
    message: String,
    is_last: bool,
}

/// A kind of node in a place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offering<'a> {
    /// The name of a pool of the constraint.
    pub pool: &'a str,
    /// The name of a template of that pool.
    pub template: &'a str,
    /// Such as `m5.large`.
    pub instance_type: &'a str,
    /// Empty if it is not known.
    pub region: &'a str,
    /// Empty if it is not known.
    pub zone: &'a str,
    /// Such as `on-demand`, `spot` or `reserved`.
    pub capacity_type: &'a str,
}

/// Like nodes to add.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Purchase<'a> {
    /// What kind, and where.
    pub offering: Offering<'a>,
    /// How many.
    pub count: u32,
    /// 0 for pending pods and minimums. The nodes of a later step replace those that it removes.
    pub step: u32,
    /// Of one node.
    pub hourly_price: f64,
}

/// A node to drain and delete.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Removal<'a> {
    /// The name of the Node.
    pub node: &'a str,
    /// What kind it is, and where.
    pub offering: Offering<'a>,
    /// It may go once the earlier steps are done, and this step's new nodes are ready.
    pub step: u32,
    /// A sentence for a person.
    pub reason: &'a str,
    /// How many pods are evicted from it.
    pub evictions: u32,
}

impl Answer {
    /// Whether the advice is now complete.
    pub fn is_last(&self) -> bool {
        self.is_last
    }

    /// A summary for a person.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The nodes to add, by step.
    pub fn purchases(&self) -> impl ExactSizeIterator<Item = Purchase<'_>> {
        self.advice.spec.scale_out_plan.items.iter().map(|item| Purchase {
            offering: Offering::of(&item.offering),
            count: item.delta,
            step: item.step,
            hourly_price: item.hourly_price,
        })
    }

    /// The nodes to remove, by step.
    pub fn removals(&self) -> impl ExactSizeIterator<Item = Removal<'_>> {
        self.advice.spec.scale_in_plan.items.iter().map(|item| Removal {
            node: &item.node_name,
            offering: Offering::of(&item.offering),
            step: item.step,
            reason: &item.reason,
            evictions: item.evictions,
        })
    }

    /// The pending pods that get no node, each as `namespace/name`.
    pub fn unsatisfied_pods(&self) -> impl ExactSizeIterator<Item = &str> {
        self.advice.spec.scale_out_plan.unsatisfied_pod_names.iter().map(String::as_str)
    }

    /// The stable code and the message of each warning, such as of a price that had to be estimated.
    pub fn warnings(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.advice.status.warnings.iter().map(|warning| (&*warning.code, &*warning.message))
    }

    /// The `ScalingAdvice` with all its fields, as `plimsoll advise -o json` prints it.
    pub fn to_json(&self) -> String {
        advice_to_json(&self.advice).expect("advice has only maps whose keys are strings")
    }

    pub(crate) fn share(Share { pool_priority, template_priority, advice }: Share) -> Self {
        let nodes = advice.spec.scale_out_plan.items.iter().map(|item| item.delta as usize).sum();
        let nodes = count(nodes, "node");
        let message =
            format!("Add {nodes} of pool priority {pool_priority} and template priority {template_priority}.");
        Self { advice, message, is_last: false }
    }

    pub(crate) fn last(scenario: &Scenario, plan: &Plan, options: &Options) -> Self {
        let advice = match options.mode {
            Mode::AllAtOnce => advice::build(scenario, plan, options.detail()),
            Mode::Incremental => remainder(scenario, plan, options.detail()),
        };
        let removed = advice.spec.scale_in_plan.items.len();
        let mut message = match (plan.new_nodes.len(), removed) {
            (0, 0) => "Add and remove no nodes".into(),
            (added, 0) => format!("Add {}", count(added, "node")),
            (0, removed) => format!("Remove {}", count(removed, "node")),
            (added, removed) => format!("Add {} and remove {removed}", count(added, "node")),
        };
        message += if options.mode == Mode::Incremental { " in all." } else { "." };
        if let pods @ 1.. = advice.spec.scale_out_plan.unsatisfied_pod_names.len() {
            message += &format!(" There is no node for {}.", count(pods, "pod"));
        }
        Self { advice, message, is_last: true }
    }
}

impl<'a> Offering<'a> {
    fn of(offering: &'a plimsoll_api::advice::Offering) -> Self {
        Self {
            pool: &offering.pool_name,
            template: &offering.template_name,
            instance_type: &offering.instance_type,
            region: &offering.region,
            zone: &offering.availability_zone,
            capacity_type: offering.capacity_type.word(),
        }
    }
}
