use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use super::*;
use crate::advise_with;
use crate::cancel::{CancellationToken, Cancelled};
use crate::hooks::{Candidate, Hooks};
use crate::options::Weights;
use crate::testing::*;

#[test]
fn no_choice_of_the_callers_makes_a_plan_invalid() {
    let scorer = |node: &Candidate| if node.offering.zone == 1 { f64::NAN } else { node.hourly.units() };
    let winner = |nodes: &[Candidate]| nodes.len() / 3;
    let weights = |name: &str| Some(Weights { core: name.len() as f64, gibibyte: 0.0, gpu: 0.0 });
    let hooks = Hooks { weights: Some(&weights), scorer: Some(&scorer), winner: Some(&winner), on_step_zero: None };
    let mut changed = 0;
    for seed in 0..seeds(100) {
        let (input, options) = (random_input(seed), exact(Strategy::LeastCost));
        let (plan, usual) =
            (advise_with(&input, &options, hooks, &Monitor::default()), checked(&input, &options, seed));
        assert_eq!(crate::check::scale_out(&input, &plan).err(), None, "seed {seed}");
        changed += usize::from(plan.new_nodes != usual.new_nodes);
    }
    assert!(changed > 20, "{changed}");
}

#[test]
fn step_zero_is_announced_once_and_then_stays_as_it_is() {
    let (mut bought, mut early) = (0, 0);
    for seed in 0..seeds(60) {
        let options = Options { require_preferences: seed % 4 == 0, placement: Placement::Exact, ..Options::default() };
        let announced = Mutex::new(Vec::new());
        let listener = |plan: &Plan| announced.lock().unwrap().push(plan.clone());
        let hooks = Hooks { on_step_zero: Some(&listener), ..Hooks::default() };
        let plan = advise_with(&random_input(seed), &options, hooks, &Monitor::default());

        let [announced]: [Plan; 1] = announced.into_inner().unwrap().try_into().unwrap();
        let step_zero = |plan: &Plan| Vec::from_iter(plan.new_nodes.iter().filter(|node| node.step == 0).cloned());
        assert_eq!(step_zero(&announced), step_zero(&plan), "seed {seed}");
        bought += step_zero(&plan).len();
        early += usize::from(announced.scale_in != plan.scale_in);
    }
    assert!(bought > 50 && early > 20, "{bought} bought, {early} before scale-in");
}

#[test]
fn a_cancelled_plan_unwinds_and_others_on_its_threads_go_on() {
    let plan = || crate::advise(&random_input(1), &Options::default(), &Monitor::default());
    let before = plan();
    for is_under_way in [false, true] {
        let token = CancellationToken::default();
        let cancel = |_: &Plan| token.cancel();
        if !is_under_way {
            token.cancel();
        }
        let hooks = Hooks { on_step_zero: Some(&cancel), ..Hooks::default() };
        let cancelled = || advise_with(&random_input(1), &Options::default(), hooks, &Monitor::new(token.clone()));
        assert!(catch_unwind(AssertUnwindSafe(cancelled)).unwrap_err().is::<Cancelled>());
    }
    assert_eq!(plan(), before);
}
