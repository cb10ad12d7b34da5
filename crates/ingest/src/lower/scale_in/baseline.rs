//! Finds the add-on pods that do not make a node of a `WhenIdle` pool busy.

use std::collections::HashMap;

use plimsoll_api::kind::Kind;
use plimsoll_api::wire::disruption::{Baseline, ScaleInMode};
use plimsoll_api::wire::meta::Annotated;
use plimsoll_api::wire::selector::LabelSelector;
use plimsoll_api::{Error, Result};
use plimsoll_engine::model::{Cluster, Controller, Operator, Pod, Requirement, Role, Selector};
use plimsoll_objects::Objects;

use super::owners::Owners;
use super::policy::stated;
use crate::lower::pools::Declared;
use crate::lower::selectors;

struct BaselineSelector<'a> {
    stated: &'a Baseline,
    labels: Selector,
    annotations: Selector,
}

/// A running pod is judged by its node's pool, and a pending one by any `WhenIdle` pool.
pub fn mark(objects: &Objects, pools: &Declared, cluster: &mut Cluster) -> Result<()> {
    let mut by_pool = Vec::new();
    for pool in &pools.spec.node_pools {
        let entries = stated(pool, &pools.spec, |policy| policy.baseline.as_deref()).unwrap_or_default();
        let compile = |(position, entry)| {
            let error = |error: Error| error.at(format_args!("pool {}: scaleInPolicy.baseline[{position}]", pool.name));
            BaselineSelector::new(entry)
                .map_err(|it| pools.object.into_iter().fold(error(it), |it, object| object.blame(it)))
        };
        let compiled: Vec<BaselineSelector> = entries.iter().enumerate().map(compile).collect::<Result<_>>()?;
        let is_in_force = stated(pool, &pools.spec, |policy| policy.mode) == Some(ScaleInMode::WhenIdle);
        by_pool.push(if is_in_force { compiled } else { Vec::new() });
    }
    if by_pool.iter().all(Vec::is_empty) {
        return Ok(());
    }
    let pool_of: HashMap<_, _> = cluster.nodes.iter().filter_map(|node| Some((&node.name, node.pool?))).collect();
    let mut owners = Owners::new(objects);
    for pod in cluster.pods.iter_mut().filter(|pod| pod.role == Role::Workload) {
        let pools = match &pod.node {
            Some(node) => pool_of.get(node).map_or(&[][..], |&pool| &by_pool[pool..=pool]),
            None => &by_pool,
        };
        for selector in pools.iter().flatten() {
            pod.eviction.baseline = pod.eviction.baseline || selector.matches(pod, objects, &mut owners)?;
        }
    }
    Ok(())
}

impl<'a> BaselineSelector<'a> {
    fn new(stated: &'a Baseline) -> Result<Self> {
        let inline = LabelSelector {
            match_labels: stated.match_labels.clone(),
            match_expressions: stated.match_expressions.clone(),
        };
        let mut labels = Selector::default();
        for selector in [&inline].into_iter().chain(&stated.label_selector) {
            labels.0.extend(selectors::label_selector(selector).map_err(Error::new)?.0);
        }
        let annotations = stated.annotation_selector.as_ref().map(annotation_selector).transpose()?.unwrap_or_default();
        if stated.namespace.is_empty() && stated.workload.is_none() && labels.0.is_empty() && annotations.0.is_empty() {
            return Err(Error::new("it selects every pod, so no node would ever be busy")
                .with_hint("give a namespace, a labelSelector, an annotationSelector or a workload"));
        }
        Ok(Self { stated, labels, annotations })
    }

    fn matches(&self, pod: &Pod, objects: &Objects, owners: &mut Owners) -> Result<bool> {
        let Baseline { namespace, workload, .. } = self.stated;
        if !((namespace.is_empty() || **namespace == *pod.namespace) && self.labels.matches(&pod.labels)) {
            return Ok(false);
        }
        if let Some(wanted) = workload {
            let is_it = |owner: &Controller| {
                *owner.name == *wanted.name && (wanted.kind.is_empty() || owner.kind.eq_ignore_ascii_case(&wanted.kind))
            };
            if !pod.controller.iter().chain(&owners.above(pod)?).any(is_it) {
                return Ok(false);
            }
        }
        if self.annotations.0.is_empty() {
            return Ok(true);
        }
        let Some(object) = objects.get(Kind::Pod, &pod.namespace, &pod.name) else { return Ok(false) };
        Ok(self.annotations.matches(&selectors::labels(&object.parse_unrecorded::<Annotated>()?.metadata.annotations)))
    }
}

/// As a label selector, but an annotation's value can be any text.
fn annotation_selector(selector: &LabelSelector) -> Result<Selector> {
    let mut lowered = selectors::all_equal(&selector.match_labels);
    for expression in &selector.match_expressions {
        let values = selectors::names(&expression.values);
        let operator = match (&*expression.operator, values.is_empty()) {
            ("In", false) => Operator::In(values),
            ("NotIn", false) => Operator::NotIn(values),
            ("Exists", true) => Operator::Exists,
            ("DoesNotExist", true) => Operator::DoesNotExist,
            _ => {
                let error = Error::new(format!("annotationSelector: bad expression on {}", expression.key));
                return Err(error.with_hint("use In or NotIn with values, or Exists or DoesNotExist without"));
            }
        };
        lowered.0.push(Requirement { key: (*expression.key).into(), operator });
    }
    Ok(lowered)
}
