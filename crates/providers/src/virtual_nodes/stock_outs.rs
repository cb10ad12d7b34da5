//! Stock-outs, which the user declares in a ConfigMap.

use plimsoll_api::wire::Text;
use plimsoll_cluster::{Error, Result};
use plimsoll_control::Offering;
use plimsoll_engine::model::INSTANCE_TYPE_LABEL;
use plimsoll_objects::json::Mode;
use plimsoll_objects::read::Source;
use serde::Deserialize;

use super::ledger::Store;
use crate::GroupSpec;

const CONFIG_MAP: &str = "plimsoll-virtual";
const KEY: &str = "stockOuts";

/// What is left out matches anything.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct StockOut {
    pool: Option<Text>,
    instance_type: Option<Text>,
    zone: Option<Text>,
    effect: Effect,
}

/// Clouds say in different ways that they have run out.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
pub enum Effect {
    /// The order is refused.
    #[default]
    Refuse,
    /// It is taken, and its machines report an error.
    Fail,
    /// It is taken, and nothing more is heard.
    Hang,
}

impl StockOut {
    pub fn effect_on(&self, GroupSpec { offering, node, .. }: &GroupSpec) -> Option<Effect> {
        let instance_type = node.labels.get(INSTANCE_TYPE_LABEL).unwrap_or(&offering.template);
        let wanted = [(&self.pool, &offering.pool), (&self.instance_type, instance_type), (&self.zone, &offering.zone)];
        wanted.iter().all(|(stated, own)| stated.as_deref().is_none_or(|it| *it == ***own)).then_some(self.effect)
    }
}

pub fn message(offering: &Offering) -> String {
    format!("{offering} is out of stock")
}

pub async fn read(store: &Store) -> Result<Vec<StockOut>> {
    let name = format!("ConfigMap {}/{CONFIG_MAP}", store.namespace);
    let data = store.config_map(CONFIG_MAP).await?.unwrap_or_default().data;
    if let Some(stray) = data.keys().find(|key| *key != KEY) {
        return Err(Error::invalid(format_args!("{name}: `{stray}` is not read; the one key is `{KEY}`")));
    }
    let Some(text) = data.get(KEY).filter(|text| !text.trim().is_empty()) else { return Ok(Vec::new()) };
    let lists = Source::from_bytes(&format!("{name}: {KEY}"), text.as_bytes().into())
        .and_then(|source| source.parse::<Vec<StockOut>>(Mode::default()));
    Ok(lists.map_err(Error::invalid)?.into_iter().flatten().collect())
}
