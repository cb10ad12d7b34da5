//! The annotations that baselines select pods by. Only as much of them is kept as decides a match.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_api::Result;
use plimsoll_api::wire::Text;
use plimsoll_api::wire::constraint::ConstraintSpec;
use plimsoll_api::wire::meta::Annotated;
use plimsoll_objects::Object;
use serde_json::Value;

/// For a value that no selector names, and that could be a secret.
const OTHER: &str = "(other)";

/// By key, the values that selectors name.
#[derive(Debug, Default)]
pub struct Selected(BTreeMap<Text, BTreeSet<Text>>);

impl Selected {
    pub fn by(spec: &ConstraintSpec) -> Self {
        let policies = spec.node_pools.iter().flat_map(|pool| &pool.scale_in_policy).chain(&spec.scale_in_policy);
        let baselines = policies.flat_map(|policy| policy.baseline.iter().flatten());
        let mut selected = Self::default();
        for selector in baselines.flat_map(|baseline| &baseline.annotation_selector) {
            let equal = selector.match_labels.iter().map(|(key, value)| (key, std::slice::from_ref(value)));
            for (key, values) in equal.chain(selector.match_expressions.iter().map(|it| (&it.key, &it.values[..]))) {
                selected.0.entry(key.clone()).or_default().extend(values.iter().cloned());
            }
        }
        selected
    }

    pub fn keys(&self) -> BTreeSet<String> {
        self.0.keys().map(Text::to_string).collect()
    }

    /// Adds those of a pod to what is kept of it.
    pub fn copy(&self, pod: &Object, kept: &mut Value) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        for (key, value) in pod.parse_unrecorded::<Annotated>()?.metadata.annotations {
            let is_missing = kept["metadata"]["annotations"].get(&*key).is_none();
            if let Some(named) = self.0.get(&key).filter(|_| is_missing) {
                kept["metadata"]["annotations"][&*key] = if named.contains(&value) { &value } else { OTHER }.into();
            }
        }
        Ok(())
    }
}
