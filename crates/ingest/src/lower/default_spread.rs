//! Finds the pods among which the scheduler spreads a pod that has no spread constraints of its own.

use foldhash::HashMap;
use plimsoll_api::Result;
use plimsoll_api::kind::Kind;
use plimsoll_api::wire::meta::OwnerReference;
use plimsoll_api::wire::workload::{SelectingByMap, SelectingBySelector};
use plimsoll_api::wire::{StringMap, Text};
use plimsoll_engine::model::Selector;
use plimsoll_objects::Objects;

use super::selectors;

/// The controllers whose pods the scheduler spreads.
const SPREADING: [&str; 3] = ["ReplicaSet", "StatefulSet", "ReplicationController"];
/// The labels that tell a StatefulSet's pods apart.
const OF_ONE_POD: [&str; 3] =
    ["statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "controller-revision-hash"];

#[derive(Debug, Default)]
pub struct Siblings {
    namespaces: HashMap<Text, Selectors>,
}

#[derive(Debug, Default)]
struct Selectors {
    /// Services' selectors, each under its first key and value.
    services: HashMap<(Text, Text), Vec<StringMap>>,
    /// By kind and name.
    controllers: HashMap<(Text, Text), Selector>,
}

impl Siblings {
    pub fn read(objects: &Objects) -> Result<Self> {
        let mut siblings = Self::default();
        for (object, service) in objects.parse_all::<SelectingByMap>(Kind::Service)? {
            if let Some((key, value)) = service.spec.selector.first_key_value() {
                let services = &mut siblings.namespaces.entry(object.namespace.clone()).or_default().services;
                services.entry((key.clone(), value.clone())).or_default().push(service.spec.selector);
            }
        }
        for (object, controller) in objects.parse_all::<SelectingByMap>(Kind::ReplicationController)? {
            siblings.add(object.kind, &object.namespace, &object.name, selectors::all_equal(&controller.spec.selector));
        }
        for kind in [Kind::ReplicaSet, Kind::StatefulSet] {
            for (object, controller) in objects.parse_all::<SelectingBySelector>(kind)? {
                let selector = selectors::label_selector(&controller.spec.selector).unwrap_or_default();
                siblings.add(kind, &object.namespace, &object.name, selector);
            }
        }
        Ok(siblings)
    }

    fn add(&mut self, kind: Kind, namespace: &str, name: &str, selector: Selector) {
        let controllers = &mut self.namespaces.entry(namespace.into()).or_default().controllers;
        controllers.insert((kind.name().into(), name.into()), selector);
    }

    /// What every Service that selects the pod, and its controller, select. Absent if there is none of them.
    ///
    /// A pod that `is_running` shows that its controller exists, so one that the input lacks is taken to select its labels.
    pub fn of(
        &self,
        (namespace, labels): (&str, &StringMap),
        controller: Option<&OwnerReference>,
        is_running: bool,
    ) -> Option<Selector> {
        let known = self.namespaces.get(namespace);
        let services = |(key, value): (&Text, &Text)| known?.services.get(&(key.clone(), value.clone()));
        let candidates = labels.iter().filter_map(services);
        let selects = |service: &&StringMap| service.iter().all(|(key, value)| labels.get(key) == Some(value));
        let of_services = candidates.flatten().filter(selects).flat_map(StringMap::clone).collect();

        let mut selector = selectors::all_equal(&of_services);
        let stated = controller.and_then(|owner| known?.controllers.get(&(owner.kind.clone(), owner.name.clone())));
        let is_presumed = is_running && stated.is_none() && controller.is_some_and(|it| SPREADING.contains(&&*it.kind));
        let shared = labels.iter().filter(|(key, _)| !OF_ONE_POD.contains(&&***key));
        let presumed =
            is_presumed.then(|| selectors::all_equal(&shared.map(|(k, v)| (k.clone(), v.clone())).collect()));
        for requirement in stated.or(presumed.as_ref()).iter().flat_map(|own| &own.0) {
            if !selector.0.contains(requirement) {
                selector.0.push(requirement.clone());
            }
        }
        (!selector.0.is_empty()).then_some(selector)
    }
}
