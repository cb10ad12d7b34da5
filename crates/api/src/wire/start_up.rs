//! What a pod must wait for before it is Ready. Only those who play the kubelet read this.

use std::time::Duration;

use serde::Deserialize;

use super::Text;

/// A pod's `spec`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StartUp {
    pub containers: Vec<Container>,
    init_containers: Vec<Container>,
    pub readiness_gates: Vec<Gate>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: Text,
    pub image: Text,
    startup_probe: Option<Probe>,
    readiness_probe: Option<Probe>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Probe {
    initial_delay_seconds: u32,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Gate {
    pub condition_type: Text,
}

impl StartUp {
    /// From the start of its containers until all are ready, if each probe succeeds the first time.
    pub fn delay(&self) -> Duration {
        let containers = self.containers.iter().chain(&self.init_containers);
        let probes = containers.flat_map(|it| [&it.startup_probe, &it.readiness_probe]).flatten();
        Duration::from_secs(probes.map(|probe| probe.initial_delay_seconds).max().unwrap_or(0).into())
    }
}
