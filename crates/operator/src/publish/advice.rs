//! The ScalingAdvice object.

use std::sync::Arc;

use plimsoll_api::advice::{Advice, Spec};
use plimsoll_api::kind::OWN_API_VERSION;
use plimsoll_api::time::Time;
use plimsoll_api::wire::status::{AdviceStatus, CURRENT, SCALE_IN_STOPPED};
use plimsoll_cluster::{Api, Error, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{ConditionUpdate, Context, Desired};
use crate::NAME;

const CLUSTER_LABEL: &str = "plimsoll.dev/cluster-id";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct DesiredAdvice {
    /// Absent until this leader has made a plan.
    pub advice: Option<Arc<Advice>>,
    pub observed: Option<Time>,
    pub current: Option<ConditionUpdate>,
    /// Whether scale-in has stopped. Absent until this leader has taken a step.
    pub stop: Option<ConditionUpdate>,
}

impl Desired for DesiredAdvice {
    const WHAT: &str = "the ScalingAdvice";

    async fn write(&self, context: &Context) -> Result<(), Error> {
        // With no plan yet, all that there can be to say is why there is none.
        let Some(current) = self.current.as_ref().filter(|it| self.advice.is_some() || !it.holds) else {
            return Ok(());
        };
        let mut object = self.write_spec(context).await?;
        let stored: AdviceStatus = read(&object["status"]);
        let generation = object["metadata"]["generation"].as_i64().unwrap_or_default();
        let condition =
            |update: &ConditionUpdate, name| update.condition(name, generation, &stored.conditions, Time::now());
        let stop = self.stop.as_ref().map(|stop| condition(stop, SCALE_IN_STOPPED));
        let stop = stop.or_else(|| stored.conditions.iter().find(|it| it.r#type == SCALE_IN_STOPPED).cloned());
        let mut status = AdviceStatus {
            advice: self.advice.as_ref().map_or(&stored.advice, |advice| &advice.status).clone(),
            conditions: [condition(current, CURRENT)].into_iter().chain(stop).collect(),
            cluster_id: context.cluster_id.clone(),
            observed_time: stored.observed_time,
        };
        if as_stored(&status) != stored {
            status.observed_time = self.observed.or(stored.observed_time);
            object["status"] = json!(status);
            api(context).replace_subresource(NAME, "status", &object).await?;
        }
        Ok(())
    }
}

impl DesiredAdvice {
    /// Gives the object as it is stored afterwards.
    async fn write_spec(&self, context: &Context) -> Result<Value, Error> {
        let (api, spec) = (api(context), self.advice.as_ref().map(|advice| &advice.spec));
        let Some(mut object) = api.get_json(NAME).await? else {
            let metadata = json!({"name": NAME, "labels": {CLUSTER_LABEL: context.cluster_id}});
            let spec = spec.cloned().unwrap_or_default();
            let object =
                json!({"apiVersion": OWN_API_VERSION, "kind": "ScalingAdvice", "metadata": metadata, "spec": spec});
            return api.create(&object).await;
        };
        let news = spec.filter(|spec| as_stored(*spec) != read::<Spec>(&object["spec"]));
        if news.is_none() && object["metadata"]["labels"][CLUSTER_LABEL] == *context.cluster_id {
            return Ok(object);
        }
        object["metadata"]["labels"][CLUSTER_LABEL] = json!(context.cluster_id);
        if let Some(spec) = news {
            object["spec"] = json!(spec);
        }
        api.replace(NAME, &object).await
    }
}

fn api(context: &Context) -> Api {
    context.client.api(Resource::named(OWN_API_VERSION, "scalingadvices")).within(&context.namespace)
}

fn read<T: DeserializeOwned + Default>(stored: &Value) -> T {
    T::deserialize(stored).unwrap_or_default()
}

/// A float need not read back to the last bit, which would look like a change for ever.
fn as_stored<T: Serialize + DeserializeOwned + Default>(value: &T) -> T {
    serde_json::to_string(value).and_then(|text| serde_json::from_str(&text)).unwrap_or_default()
}
