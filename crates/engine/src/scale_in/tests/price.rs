//! The price of an eviction, the limit on evictions, and the bound.

use super::*;

fn exact(eviction_cost: Option<f64>, max_evictions: Option<u32>) -> Options {
    Options { eviction_cost: eviction_cost.map(Money::from_units), max_evictions, ..options(Placement::Exact) }
}

/// `n0` has one pod and `n1` three, and each costs 0.2.
fn two_to_drain() -> Input {
    let on = |(number, node): (usize, &str)| pod(&format!("app{number}-0"), 500, 1).owned().on(node);
    beside_a_pinned_node(2, ["n0", "n1", "n1", "n1"].into_iter().enumerate().map(on).collect())
}

#[test]
fn a_node_goes_only_if_it_pays_for_its_evictions() {
    let mut input = two_to_drain();
    let plan = checked(&input, &exact(Some(0.1), None), "priced");
    let (saving, cost) = (Money::from_units(0.2), Money::from_units(0.3));
    assert_eq!(
        (removed(&plan), blockers(&plan, 1)),
        (vec![vec![0]], &[Blocker::NotWorthEvicting { saving, evictions: 3, cost }][..])
    );
    policy(&mut input).eviction_cost = Some(Money::from_units(0.2));
    assert_eq!(evictions(&checked(&input, &exact(None, None), "by the pool")), 0);
    assert_eq!(evictions(&checked(&input, &exact(Some(0.0), None), "overridden")), 4);
}

#[test]
fn a_limit_is_spent_where_it_saves_most() {
    let mut input = two_to_drain();
    let plan = checked(&input, &exact(None, Some(3)), "limited");
    assert_eq!((removed(&plan), blockers(&plan, 1)), (vec![vec![0]], &[Blocker::EvictionLimit { limit: 3 }][..]));
    policy(&mut input).max_evictions = Some(0);
    assert_eq!(evictions(&checked(&input, &exact(None, None), "by the pool")), 0);
}

#[test]
fn of_two_equal_savings_the_less_harmful_is_taken() {
    type Change = fn(&mut Input);
    let changes: [Change; 3] = [
        |input| input.cluster.pods[0].priority = 1000,
        |input| input.cluster.pods[0].eviction.deletion_cost = 1,
        |input| input.cluster.pods[0] = input.cluster.pods[0].clone().serving(),
    ];
    for (change, price) in changes.into_iter().flat_map(|change| [(change, None), (change, Some(0.0))]) {
        // Only one of the two fits the pinned node, and they do not fit together.
        let mut input =
            beside_a_pinned_node(2, vec![pod("a-0", 2500, 1).owned().on("n0"), pod("b-0", 2500, 1).owned().on("n1")]);
        change(&mut input);
        assert_eq!(removed(&checked(&input, &exact(price, None), "example")), [[1]]);
    }
}

#[test]
fn the_derived_price_spares_pods_and_is_the_same_after_the_plan() {
    let input = sprawling_input(3, 60);
    let [priced, free] = [None, Some(0.0)].map(|price| checked(&input, &exact(price, None), "example"));
    assert!(evictions(&priced) < evictions(&free), "{} of {}", evictions(&priced), evictions(&free));
    assert!(saving(&input, &priced).units() > 0.8 * saving(&input, &free).units());

    let result = observed(&input, &crate::check::scale_in(&input, &priced).unwrap());
    let [before, after] =
        [priced, checked(&result, &exact(None, None), "again")].map(|it| it.scale_in.eviction_cost.units());
    assert!(before > 0.0 && (after / before - 1.0).abs() < 1e-3, "{before} and {after}");
}

#[test]
fn no_plan_beats_the_bound_of_one_that_evicts_as_many() {
    for seed in 0..6 {
        let input = sprawling_input(seed, 4 + 3 * seed as usize);
        let mut reckless = input.clone();
        (policy(&mut reckless).safeguards, reckless.cluster.budgets) = (Safeguards::NONE, Vec::new());
        let bill: Money = input.cluster.nodes.iter().map(|node| node.price.hourly).sum();
        for most in [0, 5, 20, 1000] {
            let plan = checked(&input, &exact(None, Some(most)), seed);
            let rival = checked(&reckless, &exact(None, Some(evictions(&plan))), seed);
            let (bound, cost) = (plan.scale_in.lower_bound, bill - saving(&reckless, &rival));
            assert!(bound <= cost && bound.units() > 0.7 * cost.units(), "seed {seed}, {most}: {bound:?} and {cost:?}");
        }
    }
}
