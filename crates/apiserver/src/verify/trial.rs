//! One scheduler on one view, until it has settled.
//!
//! No timer decides that. The pods that were refused are offered again, and it has settled when that changes nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_api::time::Span;
use plimsoll_api::{Error, Result};
use plimsoll_engine::model::EXPENDABLE_BELOW;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::watch;

use super::Settings;
use super::scheduler::Scheduler;
use super::setup::{Setup, successor, untried};
use crate::Server;
use crate::cluster::pods::DEFAULT_SCHEDULER;
use crate::cluster::{awaited_claim, insert};
use crate::json::{self, text};
use crate::resource::PODS;
use crate::store::{Key, Store, Stored, View};

/// Pods that are created at a time, between which the server answers the scheduler.
const BATCH: usize = 100;
/// Between two looks at the pod that is awaited, so that a busy scheduler does not wake this for each write.
const PAUSE: Duration = Duration::from_millis(5);

#[derive(Debug, Default)]
pub struct Outcome {
    pub order: u32,
    pub placed: Vec<String>,
    /// Pods by the scheduler's message.
    pub refusals: BTreeMap<String, Vec<String>>,
    pub preempted: Vec<String>,
}

/// Absent if it was told to stop.
pub async fn run(
    server: &Server,
    setup: &Setup,
    settings: &Settings,
    order: u32,
    mut stopped: watch::Receiver<bool>,
) -> Result<Option<Outcome>> {
    if *stopped.borrow() {
        return Ok(None);
    }
    let name = format!("order-{order}");
    let view = server.fork(&name).map_err(Error::new)?;
    let (mut scheduler, files) = Scheduler::start(settings, &setup.configuration, &server.kubeconfig(&name))?;
    let residents = view.read(|store| store.now().list(PODS, "").map(|pod| (pod.key.clone(), pod.clone())).collect());
    let trial = Trial { view, setup, present: residents, counted: BTreeMap::new(), preempted: Vec::new() };
    let outcome = tokio::select! {
        biased;
        _ = stopped.wait_for(|stop| *stop) => Ok(None),
        error = scheduler.failure() => Err(Some(error)),
        outcome = tokio::time::timeout(settings.timeout, trial.run(order, files)) => outcome.map(Some).map_err(|_| None),
    };
    let too_slow = || {
        let message =
            format!("the scheduler has not settled after {}{}", Span(settings.timeout), scheduler.last_words());
        Error::new(message).with_hint("raise --timeout, or --qps if the scheduler's configuration sets a low one")
    };
    let outcome = outcome.map_err(|error| error.unwrap_or_else(too_slow));
    scheduler.stop().await;
    server.discard(&name);
    outcome
}

enum PodState {
    Undecided,
    Placed,
    Refused(String),
    /// Only preemption deletes a pod.
    Gone,
}

fn state_of(store: &Store, (_, namespace, name): &Key) -> PodState {
    let Some(pod) = store.get(PODS, namespace, name) else { return PodState::Gone };
    let verdict = json::condition(&pod, "PodScheduled");
    if !text(&pod["spec"]["nodeName"]).is_empty() {
        PodState::Placed
    } else if verdict["status"] == "False" && text(&pod["status"]["nominatedNodeName"]).is_empty() {
        PodState::Refused(text(&verdict["message"]).into())
    } else {
        awaited_claim(store, &pod).map_or(PodState::Undecided, PodState::Refused)
    }
}

struct Trial<'a> {
    view: View,
    setup: &'a Setup,
    /// Every pod that should be in the view, as it was put there.
    present: BTreeMap<Key, Arc<Stored>>,
    /// Those that the plan has to find room for, and whether each is known to have it.
    counted: BTreeMap<Key, bool>,
    preempted: Vec<String>,
}

impl Trial<'_> {
    async fn run(mut self, order: u32, files: TempDir) -> Outcome {
        let Setup { daemons, late_daemons, arrivals, .. } = self.setup;
        self.await_scheduler().await;
        drop(files);
        self.counted.extend(daemons.iter().chain(arrivals).map(|pod| (pod.key.clone(), false)));
        self.offer(daemons.iter().chain(late_daemons).map(|pod| pod.value())).await;
        let mut arrivals: Vec<_> = arrivals.iter().collect();
        arrivals.shuffle(&mut Pcg64::seed_from_u64(order.into()));
        self.offer(arrivals.iter().map(|pod| pod.value())).await;

        let mut refused_before = None;
        loop {
            let (successors, refused) = (self.replace_victims(), self.refused());
            if successors.is_empty() && (refused.is_empty() || refused_before.as_ref() == Some(&refused)) {
                return self.outcome(order);
            }
            let again: Vec<Value> =
                refused.iter().filter_map(|key| Some(untried(self.present.get(key)?.value()))).collect();
            refused_before = successors.is_empty().then_some(refused);
            self.offer(again.into_iter().chain(successors)).await;
        }
    }

    /// Once the scheduler has answered for a pod that fits nowhere, it has read the cluster and is watching it.
    async fn await_scheduler(&mut self) {
        let spec = json!({
            "containers": [{"name": "probe"}], "schedulerName": DEFAULT_SCHEDULER, "preemptionPolicy": "Never",
            "nodeSelector": {"plimsoll.dev/probe": "nowhere"},
        });
        // No real pod can have a capital in its name.
        let mut probe = json!({"metadata": {"namespace": "kube-system", "name": "Probe"}, "spec": spec});
        for key in self.offer([probe.clone()].into_iter()).await {
            self.present.remove(&key);
        }
        self.view.write(|store| {
            probe = store.get(PODS, json::namespace(&probe), json::name(&probe)).unwrap_or(probe.take());
            store.remove(PODS, &mut probe);
        });
    }

    /// Creates pods, and waits for the scheduler's answer to each.
    ///
    /// One that is offered again keeps its uid, so a binding that is under way still finds it.
    async fn offer(&mut self, pods: impl Iterator<Item = Value>) -> Vec<Key> {
        let mut keys = Vec::new();
        for pod in pods {
            let stored = self.view.write(|store| {
                let (namespace, name) = (json::namespace(&pod).to_owned(), json::name(&pod).to_owned());
                match store.get(PODS, &namespace, &name) {
                    Some(placed) if !text(&placed["spec"]["nodeName"]).is_empty() => return None,
                    Some(mut refused) => store.remove(PODS, &mut refused),
                    None => {}
                }
                insert(store, PODS, pod);
                store.now().get(PODS, &namespace, &name).cloned()
            });
            keys.extend(stored.iter().map(|pod| pod.key.clone()));
            self.present.extend(stored.map(|pod| (pod.key.clone(), pod)));
            if keys.len() % BATCH == 0 {
                tokio::task::yield_now().await;
            }
        }
        for key in &keys {
            while let (PodState::Undecided, version) =
                self.view.read(|store| (state_of(store, key), store.now().version))
            {
                self.view.passes(version).await;
                tokio::time::sleep(PAUSE).await;
            }
        }
        keys
    }

    /// The pods that controllers would make for those that were preempted. Expendable ones need no new room.
    fn replace_victims(&mut self) -> Vec<Value> {
        let now = self.view.read(|store| store.now().clone());
        let mut successors = Vec::new();
        for (key, victim) in self.present.extract_if(.., |key, _| now.get(PODS, &key.1, &key.2).is_none()) {
            let mut pod = successor(victim.value());
            if !self.counted.contains_key(&key) {
                self.preempted.push(victim.qualified_name());
            }
            if pod["spec"]["priority"].as_i64().unwrap_or(0) >= EXPENDABLE_BELOW.into()
                || self.counted.contains_key(&key)
            {
                if !self.setup.configuration.has_profile(text(&pod["spec"]["schedulerName"])) {
                    pod["spec"]["schedulerName"] = DEFAULT_SCHEDULER.into();
                }
                self.counted.insert(key, false);
                successors.push(pod);
            }
        }
        successors
    }

    fn refused(&mut self) -> Vec<Key> {
        let mut refused = Vec::new();
        for (key, is_placed) in self.counted.iter_mut().filter(|(_, is_placed)| !**is_placed) {
            *is_placed = matches!(self.view.read(|store| state_of(store, key)), PodState::Placed);
            refused.extend((!*is_placed && self.present.contains_key(key)).then(|| key.clone()));
        }
        refused
    }

    fn outcome(mut self, order: u32) -> Outcome {
        let (mut placed, mut refusals) = (Vec::new(), BTreeMap::<String, Vec<String>>::new());
        for (key, &is_placed) in &self.counted {
            let pods = match if is_placed { PodState::Placed } else { self.view.read(|store| state_of(store, key)) } {
                PodState::Placed => &mut placed,
                PodState::Refused(message) => refusals.entry(message).or_default(),
                PodState::Undecided | PodState::Gone => {
                    refusals.entry("The scheduler is preempting for it, or has preempted it.".into()).or_default()
                }
            };
            pods.push(format!("{}/{}", key.1, key.2));
        }
        self.preempted.sort();
        Outcome { order, placed, refusals, preempted: self.preempted }
    }
}
