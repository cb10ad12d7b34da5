//! A constraint of Gardener's scaling advisor.

use plimsoll_api::gardener::{GROUP, Generation, older_kind};
use plimsoll_api::kind::{Kind, group_of};
use plimsoll_api::labels::is_label_value;
use plimsoll_api::wire::Text;
use plimsoll_api::wire::constraint::ConstraintSpec;
use plimsoll_api::{Notice, Result};
use plimsoll_objects::Objects;
use serde::Deserialize;

/// Rewrites a constraint of Gardener's in our terms, and gives the generation that the input is in, if it is in one.
pub fn adapt(objects: &Objects, spec: &mut ConstraintSpec, notices: &mut Vec<Notice>) -> Result<Option<Generation>> {
    #[derive(Deserialize)]
    struct Typed {
        kind: Option<Text>,
    }
    let Some(object) = objects.of(Kind::ScalingConstraint).first() else { return Ok(objects.gardener) };
    let is_gardeners = group_of(&object.api_version) == GROUP;
    let generation = match object.parse::<Typed>()?.kind.as_deref().unwrap_or_default() {
        kind if older_kind(kind).is_some() => Generation::Older,
        "" if is_gardeners || object.api_version.is_empty() => objects.gardener.unwrap_or_else(|| {
            let message = format!(
                "{}: the constraint has no kind, so the higher priority wins, as in Gardener's newer generation. \
                 If the lower should, add `kind: ClusterScalingConstraint`",
                object.place()
            );
            notices.push(Notice::new("GenerationAssumed", message).about([object.key()]));
            Generation::Newer
        }),
        _ if is_gardeners => Generation::Newer,
        _ => return Ok(objects.gardener),
    };
    for pool in &mut spec.node_pools {
        let named =
            |key: &str, name: &str| is_label_value(name).then(|| (format!("{GROUP}/{key}").into(), name.into()));
        pool.labels.extend(named("node-pool-name", &pool.name));
        for template in &mut pool.node_templates {
            template.labels.extend(named("node-template-name", template.name()));
        }
        if generation == Generation::Older {
            pool.priority = pool.priority.saturating_neg();
            pool.node_templates.iter_mut().for_each(|template| template.priority = template.priority.saturating_neg());
        }
    }
    Ok(Some(generation))
}
