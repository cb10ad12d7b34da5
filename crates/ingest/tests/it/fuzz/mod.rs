//! Seeded fuzzing. `PROPTEST_CASES` sets the number of cases, and `PROPTEST_RNG_SEED` another seed.

mod plans;
mod selectors;

use proptest::test_runner::{Config, RngSeed};

fn config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
