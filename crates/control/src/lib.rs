//! Plimsoll's control loop, as one pure function. This crate is internal and has no stable API.
//!
//! The operator and the simulator both call [`step`], carry out its actions, and hand back the replies with the next
//! observation. They call it again when anything has changed, when there are replies, and at [`Outcome::wake`].

mod action;
mod observation;
mod status;

pub use action::{Action, Deed, Event, PodName, Subject};
pub use observation::{Answer, Group, Instance, InstanceState, Observation, Offering, Reply};
use plimsoll_engine::model::{Input, Timestamp};
use plimsoll_engine::options::{Monitor, Options};
use plimsoll_engine::plan::Plan;
pub use status::{Backoff, Health, Status};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Settings {
    pub options: Options,
    /// Nominate pods to the new nodes that start behind the steering taint. Without it, that taint is just lifted.
    pub steering: bool,
}

/// What the loop remembers between steps. It is never stored: a new one recovers from what it observes.
#[derive(Debug, Clone)]
pub struct State {
    settings: Settings,
}

impl State {
    pub fn new(settings: Settings) -> Self {
        Self { settings }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Outcome {
    pub actions: Vec<Action>,
    /// When the next step is due if nothing changes. It is after `now`. Absent if only a change can give it work.
    pub wake: Option<Timestamp>,
    pub status: Status,
    /// Present if this step made a plan.
    pub decision: Option<Decision>,
}

/// A plan, with exactly what it was made from.
#[derive(Debug, Clone)]
pub struct Decision {
    /// The observed input, with the loop's own feedback and clocks. Pods and nodes keep their positions.
    pub input: Input,
    pub options: Options,
    pub plan: Plan,
}

/// Decides what to do at `now`. It does no I/O and reads no clock; `monitor` can cut its planning short.
pub fn step(state: &mut State, observation: Observation, now: Timestamp, monitor: &Monitor) -> Outcome {
    let input = Input { now, ..observation.input };
    let options = state.settings.options.clone();
    let plan = plimsoll_engine::advise(&input, &options, monitor);
    Outcome { decision: Some(Decision { input, options, plan }), ..Outcome::default() }
}
