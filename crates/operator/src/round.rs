//! One round: observe, step, publish, act.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::Client;
use plimsoll_api::Notice;
use plimsoll_api::time::Time;
use plimsoll_api::wire::constraint::Pool;
use plimsoll_control::{Decision, Observation, Outcome, Reply, State};
use plimsoll_engine::model::{Constraint, Input, Node, Timestamp};
use plimsoll_engine::monitor::Monitor;
use plimsoll_ingest::snapshot::DecisionRecord;
use plimsoll_providers::{Provider, Survey};
use plimsoll_report::advice::{self, Detail};
use tokio::task::{block_in_place, spawn_blocking};
use tokio::time::timeout;

use crate::Shared;
use crate::api::gate::Gate;
use crate::metrics::CONFIGURATION_ERROR;
use crate::mirror::Pulse;
use crate::observe::{Observed, Observer, View};
use crate::operations::{self, Hands, is_providers};
use crate::overview::Overview;
use crate::publish::events::Recorder;
use crate::publish::reservations::Answers;
use crate::publish::{Publisher, Verdict};

/// What says when the next round is due.
#[derive(Debug, Default)]
pub struct Next {
    /// The mirror as this round found it.
    pub seen: Pulse,
    pub lowering: Duration,
    pub wake: Option<Timestamp>,
    pub has_replies: bool,
    pub used_provider: bool,
}

pub struct Rounds {
    shared: Arc<Shared>,
    observer: Observer,
    client: Client,
    gate: Gate,
    publisher: Publisher,
    recorder: Recorder,
    state: State,
    replies: Vec<Reply>,
    answers: Answers,
    /// With the mirror's revision and the provider's pools that it came from.
    observed: Option<(Arc<Observed>, u64, Vec<Pool>)>,
    /// Of the step's input, and the parts of that which a provider changes.
    revision: u64,
    bound: (Constraint, Vec<Node>),
    /// The warnings about the input, which the step does not see.
    notices: Vec<Notice>,
}

impl Rounds {
    pub fn new(
        shared: Arc<Shared>,
        (observer, state): (Observer, State),
        (client, gate): (Client, Gate),
        publisher: Publisher,
        recorder: Recorder,
    ) -> Self {
        let (replies, answers, observed, revision, bound, notices) = Default::default();
        Self {
            shared,
            observer,
            client,
            gate,
            publisher,
            recorder,
            state,
            replies,
            answers,
            observed,
            revision,
            bound,
            notices,
        }
    }

    pub async fn play(&mut self, supply: Option<(&dyn Provider, &Survey)>) -> Next {
        let (seen, began) = (self.shared.mirror.pulse().borrow().clone(), Instant::now());
        let observed = self.observe(seen.revision, supply.map(|(_, survey)| survey.pools()).unwrap_or_default());
        let mut next = Next { seen, lowering: began.elapsed(), ..Next::default() };
        let Ok(view) = &observed.view else {
            self.declare(&observed.currency());
            return next;
        };

        let mut input = view.input.clone();
        let binding = supply.map(|(_, survey)| survey.bind(&mut input));
        if (&input.constraint, &input.cluster.nodes) != (&self.bound.0, &self.bound.1) {
            (self.revision, self.bound) = (self.revision + 1, (input.constraint.clone(), input.cluster.nodes.clone()));
        }
        let of_provider = binding.as_ref().map_or(&[][..], |binding| &binding.notices);
        let notices: Vec<Notice> = view.notices().chain(of_provider).cloned().collect();
        if std::mem::replace(&mut self.notices, notices) != self.notices {
            self.state.forget_review();
        }
        let (groups, now) = (binding.as_ref().map(|binding| &binding.groups), Time::now());
        let Outcome { actions, mut wake, status, decision } = self.step(input, groups.cloned(), now).await;

        if let Some(decision) = decision {
            block_in_place(|| self.announce(view, decision, of_provider));
        }
        // To call a request provisioned is to start its job, which is not for an operator that only advises.
        if supply.is_some() {
            let (patches, due) = self.answers.statuses(view.reservations(), now);
            self.publisher.reservations(patches);
            wake = wake.into_iter().chain(due).min();
        }
        self.declare(&observed.currency());
        let overview = Overview::new(status, &self.bound.0, &self.bound.1, groups.map(Vec::as_slice));
        self.publisher.overview(&overview);
        self.shared.metrics.set_overview(overview, now);

        let hands = Hands {
            client: &self.client,
            gate: &self.gate,
            objects: &view.objects,
            provider: supply.map(|(provider, _)| provider).zip(binding.as_ref()),
            recorder: &self.recorder,
            metrics: &self.shared.metrics,
        };
        self.replies = hands.carry_out(&actions).await;
        next.used_provider = self.replies.iter().any(|reply| is_providers(&reply.operation));
        Next { wake, has_replies: !self.replies.is_empty(), ..next }
    }

    /// Leaves the cluster fit to be without an operator.
    pub async fn wind_up(self) {
        tokio::join!(operations::restore(&self.client, self.state.nodes_to_restore()), self.publisher.hand_over());
    }

    /// Says whether the advice answers the cluster as it is.
    pub fn declare(&self, verdict: &Verdict) {
        self.shared.metrics.set_current(verdict.holds);
        if self.publisher.currency(verdict) && !verdict.holds {
            tracing::warn!(reason = verdict.reason, "{}", verdict.message);
        }
    }

    fn observe(&mut self, revision: u64, pools: Vec<Pool>) -> Arc<Observed> {
        if let Some((observed, ..)) =
            self.observed.as_ref().filter(|it| it.0.view.is_ok() && (it.1, &it.2) == (revision, &pools))
        {
            return Arc::clone(observed);
        }
        // The old one goes first: two are too much memory.
        self.observed = None;
        let began = Instant::now();
        let observed = Arc::new(block_in_place(|| self.observer.observe(&pools, Time::now())));
        self.shared.metrics.time("observe", began.elapsed());
        if !observed.currency().holds {
            self.shared.metrics.count_error(CONFIGURATION_ERROR);
        }
        self.publisher.statuses(observed.statuses.clone());
        self.publisher.last_valid_constraint(self.observer.last_valid());
        (self.revision, self.observed) = (self.revision + 1, Some((Arc::clone(&observed), revision, pools)));
        observed
    }

    async fn step(&mut self, input: Input, groups: Option<Vec<plimsoll_control::Group>>, now: Time) -> Outcome {
        let observation =
            Observation { input, revision: self.revision, groups, replies: std::mem::take(&mut self.replies) };
        let settings = &self.shared.settings;
        let mut state = std::mem::take(&mut self.state);
        let (monitor, began) = (StopOnDrop(Arc::default()), Instant::now());
        let watched = Arc::clone(&monitor.0);
        let mut stepping =
            spawn_blocking(move || (plimsoll_control::step(&mut state, observation, now.0, &watched), state));
        let stepped = match self.shared.unless_stopping(timeout(settings.time_limit, &mut stepping)).await {
            Some(Ok(stepped)) => stepped,
            Some(Err(_)) | None => {
                monitor.0.stop();
                stepping.await
            }
        };
        let (outcome, state) = stepped.unwrap_or_else(|fault| std::panic::resume_unwind(Box::new(fault)));
        self.state = state;
        self.shared.metrics.time("step", began.elapsed());
        outcome
    }

    /// Every decision comes through here.
    fn announce(&mut self, view: &View, Decision { input, options, plan }: Decision, of_provider: &[Notice]) {
        let now = Time(input.now);
        if self.shared.settings.snapshots {
            let decided = DecisionRecord::new(Arc::clone(&view.objects), &view.input, &input, options);
            self.shared.last_decision.send_replace(Some(decided.into()));
        }
        let mut scenario = view.scenario(input);
        scenario.notices.extend_from_slice(of_provider);
        let advice = advice::build(&scenario, &plan, Detail::default());
        self.answers.note(view.reservations(), &advice);
        self.shared.metrics.set_advice(&advice);
        self.publisher.advice(advice, now);
    }
}

/// A term can end in the middle of a step, whose planning is then of no use.
struct StopOnDrop(Arc<Monitor>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}
