//! The scheduler's configuration: the user's, made safe to run against a sandbox.

use std::path::Path;

use plimsoll_api::kind::Kind;
use plimsoll_api::text::count;
use plimsoll_api::{Notice, Result};
use plimsoll_objects::Objects;
use serde_json::{Value, json};

use super::Settings;
use crate::cluster::pods::DEFAULT_SCHEDULER;
use crate::json::{self, list, text};

/// Nothing needs protecting from the scheduler here, and its own default of 50 would take minutes.
const UNHURRIED_QPS: u32 = 5000;

#[derive(Debug)]
pub struct Configuration(Value);

impl Configuration {
    /// One scheduler runs the profiles of all the input's configurations, and the stock one if they lack it.
    pub fn read(objects: &Objects, warnings: &mut Vec<Notice>) -> Result<Self> {
        let (mut merged, mut profiles, mut extenders) = (Value::Null, Vec::new(), 0);
        for object in objects.of(Kind::KubeSchedulerConfiguration) {
            let mut stated = object.to_value()?;
            extenders += json::remove(&mut stated, "", "extenders").map_or(0, |it| list(&it).len());
            let own: Vec<Value> = list(&stated["profiles"]).iter().filter(|it| it.is_object()).cloned().collect();
            for mut profile in if own.is_empty() { vec![json!({})] } else { own } {
                if text(&profile["schedulerName"]).is_empty() {
                    profile["schedulerName"] = DEFAULT_SCHEDULER.into();
                }
                json::default(&mut profile, "percentageOfNodesToScore", stated["percentageOfNodesToScore"].clone());
                profiles.push(profile);
            }
            if merged.is_null() {
                merged = stated;
            }
        }
        if profiles.iter().all(|profile| profile["schedulerName"] != DEFAULT_SCHEDULER) {
            profiles.push(json!({"schedulerName": DEFAULT_SCHEDULER}));
        }
        merged["profiles"] = profiles.into();
        for key in ["metadata", "percentageOfNodesToScore"] {
            json::remove(&mut merged, "", key);
        }
        if extenders > 0 {
            let message = format!("{} left out, since one could act on the real cluster", count(extenders, "extender"));
            warnings.push(Notice::new("ExtendersLeftOut", message));
        }
        Ok(Self(merged))
    }

    pub fn has_profile(&self, name: &str) -> bool {
        list(&self.0["profiles"]).iter().any(|profile| profile["schedulerName"] == name)
    }

    pub fn for_sandbox(&self, kubeconfig: &Path, settings: &Settings) -> Value {
        let rate = |flag: Option<u32>, key: &str| {
            let stated = &self.0["clientConnection"][key];
            let stated = stated.as_f64().or_else(|| text(stated).parse().ok()).map(|rate| rate.ceil() as i64);
            flag.map(i64::from).or(stated).unwrap_or(UNHURRIED_QPS.into())
        };
        let kind = Kind::KubeSchedulerConfiguration;
        let mut configuration = self.0.clone();
        (configuration["apiVersion"], configuration["kind"]) = (kind.api_version().into(), kind.name().into());
        configuration["leaderElection"] = json!({"leaderElect": false});
        configuration["clientConnection"] = json!({
            "kubeconfig": kubeconfig.to_string_lossy(),
            "qps": rate(settings.qps, "qps"),
            "burst": rate(settings.burst, "burst"),
        });
        configuration
    }
}
