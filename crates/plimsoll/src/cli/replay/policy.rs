//! What `--policy` changes for one run.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::ValueEnum;
use plimsoll_api::text::{excerpt, some_of};
use plimsoll_api::time::Span;
use plimsoll_api::wire::disruption::Monthly;
use plimsoll_engine::model::{Constraint, Replace, ScaleInMode};

use crate::Strategy;

const KEYS: [&str; 10] = [
    "name",
    "strategy",
    "steering",
    "mode",
    "replace",
    "hold",
    "eviction-cost",
    "max-evictions",
    "delay-after-scale-out",
    "pools",
];
const MODES: [(&str, ScaleInMode); 3] =
    [("Consolidate", ScaleInMode::Consolidate), ("WhenIdle", ScaleInMode::WhenIdle), ("Never", ScaleInMode::Never)];
const REPLACEMENTS: [(&str, Replace); 3] =
    [("Never", Replace::Never), ("OnDemand", Replace::OnDemand), ("OnDemandAndSpot", Replace::OnDemandAndSpot)];

/// What is absent stays as the flags and the constraint have it.
#[derive(Debug, Clone, Default)]
pub struct Variant {
    /// Its `name`, or else the text that it was read from.
    pub name: Option<String>,
    pub strategy: Option<Strategy>,
    pub steering: Option<bool>,
    pub pools: Option<PathBuf>,
    pub eviction_cost: Option<Monthly>,
    pub max_evictions: Option<u32>,
    mode: Option<ScaleInMode>,
    replace: Option<Replace>,
    hold: Option<Duration>,
    delay_after_scale_out: Option<Duration>,
}

fn one_of<T: Copy>(word: &str, known: &[(impl AsRef<str>, T)]) -> Result<T, String> {
    let names: Vec<&str> = known.iter().map(|(name, _)| name.as_ref()).collect();
    let found = names.iter().position(|name| name.eq_ignore_ascii_case(word));
    found
        .map(|at| known[at].1)
        .ok_or_else(|| format!("`{}` is none of {}", excerpt(word), some_of(&names, names.len())))
}

pub fn name_of(strategy: Strategy) -> String {
    strategy.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

impl FromStr for Variant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut variant = Self { name: Some(text.into()), ..Self::default() };
        let strategies: Vec<_> = Strategy::value_variants().iter().map(|&own| (name_of(own), own)).collect();
        for setting in text.split(',') {
            let (key, value) =
                setting.split_once('=').ok_or("write KEY=VALUE,KEY=VALUE, as in replace=Never,hold=5m")?;
            let value = value.trim();
            match one_of(key.trim(), &KEYS.map(|key| (key, key)))? {
                "name" => variant.name = Some(value.into()),
                "strategy" => variant.strategy = Some(one_of(value, &strategies)?),
                "steering" => variant.steering = Some(one_of(value, &[("true", true), ("false", false)])?),
                "mode" => variant.mode = Some(one_of(value, &MODES)?),
                "replace" => variant.replace = Some(one_of(value, &REPLACEMENTS)?),
                "hold" => variant.hold = Some(value.parse::<Span>()?.0),
                "eviction-cost" => variant.eviction_cost = Some(value.parse()?),
                "max-evictions" => {
                    let most = value.parse().map_err(|_| format!("`{}` is not a number of pods", excerpt(value)))?;
                    variant.max_evictions = Some(most);
                }
                "delay-after-scale-out" => variant.delay_after_scale_out = Some(value.parse::<Span>()?.0),
                _ => variant.pools = Some(value.into()),
            }
        }
        Ok(variant)
    }
}

impl Variant {
    pub fn apply(&self, constraint: &mut Constraint) {
        let control = &mut constraint.control;
        control.delay_after_scale_out = self.delay_after_scale_out.unwrap_or(control.delay_after_scale_out);
        for policy in constraint.pools.iter_mut().map(|pool| &mut pool.scale_in) {
            policy.mode = self.mode.unwrap_or(policy.mode);
            policy.replace = self.replace.unwrap_or(policy.replace);
            policy.hold = self.hold.unwrap_or(policy.hold);
        }
    }
}
