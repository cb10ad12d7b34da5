//! Resizing a group, and deleting a chosen Machine.
//!
//! A deletion is two writes: mark the Machine, then shrink the group. It starts only when the group has exactly as many
//! Machines as replicas. Whether the second write was made can then be told from the counts alone, even after a crash.

use plimsoll_control::Answer;
use serde_json::json;

use super::ClusterApi;
use super::members::Members;
use super::objects::{DELETE_MACHINE, GroupKind, Machine, Scalable};
use crate::api::{self, Failure};
use crate::size::Change;

/// The value of the marks that we set.
const OUR_MARK: &str = "plimsoll";
/// A group's version changes with its status, which is often.
const ATTEMPTS: u32 = 4;

/// Tries again after a conflict.
pub async fn persist<F: Future<Output = api::Result<Answer>>>(attempt: impl Fn() -> F) -> Answer {
    for _ in 0..ATTEMPTS {
        if let Some(answer) = api::unless(409, attempt().await).unwrap_or_else(|failure| Some(failure.answer())) {
            return answer;
        }
    }
    Answer::NotNow
}

impl ClusterApi {
    fn path_of(&self, kind: GroupKind, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.collection(Some(namespace), &kind.plural()), api::escaped(name))
    }

    async fn fetch(&self, id: &str) -> api::Result<Scalable> {
        let unknown = || Failure::unusable(format_args!("{id} is no group of Cluster API"));
        let [kind, namespace, name] = id.split('/').collect::<Vec<_>>()[..] else { return Err(unknown()) };
        let kind = GroupKind::ALL.into_iter().find(|own| own.name() == kind).ok_or_else(unknown)?;
        Ok(Scalable { kind, ..self.management.get(&self.path_of(kind, namespace, name)).await? })
    }

    /// It conflicts if the group has changed since it was read.
    async fn scale(&self, group: &Scalable, replicas: u32) -> api::Result<()> {
        let path = self.path_of(group.kind, &group.metadata.namespace, &group.metadata.name);
        let patch =
            json!({"metadata": {"resourceVersion": group.metadata.resource_version}, "spec": {"replicas": replicas}});
        self.management.patch(&format!("{path}/scale"), api::MERGE, &patch).await
    }

    async fn set_mark(&self, machine: &Machine, mark: Option<&str>) -> api::Result<()> {
        let path =
            format!("{}/{}", self.collection(Some(&machine.metadata.namespace), "machines"), machine.metadata.name);
        self.management.patch(&path, api::MERGE, &json!({"metadata": {"annotations": {DELETE_MACHINE: mark}}})).await
    }

    pub(super) async fn try_resize(&self, id: &str, from: u32, to: u32) -> api::Result<Answer> {
        let group = self.fetch(id).await?;
        let (sets, machines) = if to < from { self.neighbours(&group).await? } else { Default::default() };
        let instances = Members::of(&group, &sets, &machines).instances(&self.nodes());
        match group.bounds().map_err(Failure::unusable)?.resize(group.spec.replicas, &instances, from, to) {
            Ok(Change { size, answer }) => self.scale(&group, size).await.map(|()| answer),
            Err(answer) => Ok(answer),
        }
    }

    pub(super) async fn try_delete(&self, id: &str, instance: &str) -> api::Result<Answer> {
        let group = self.fetch(id).await?;
        let (sets, machines) = self.neighbours(&group).await?;
        let (members, replicas) = (Members::of(&group, &sets, &machines), group.spec.replicas);
        let bounds = group.bounds().map_err(Failure::unusable)?;
        if let Err(answer) = bounds.delete(replicas, &members.instances(&self.nodes()), instance) {
            return Ok(answer);
        }
        if let Some(why) = members.pinned() {
            return Ok(Answer::Refused(format!("group {id} {why}")));
        }
        let staying = members.staying();
        let is_settled = staying.len() == replicas as usize;
        let (chosen, others): (Vec<_>, Vec<_>) =
            staying.into_iter().partition(|it| Members::instance_id(it) == instance);
        let Some(chosen) = chosen.first().filter(|_| is_settled) else { return Ok(Answer::NotNow) };

        for rival in others.iter().filter(|machine| machine.mark().is_some()) {
            if rival.mark().is_some_and(|mark| mark != OUR_MARK) {
                let name = &rival.metadata.name;
                return Ok(Answer::Refused(format!("Machine {name} has {DELETE_MACHINE}, so it could go instead")));
            }
            self.set_mark(rival, None).await?;
        }
        if chosen.mark().is_none() {
            self.set_mark(chosen, Some(OUR_MARK)).await?;
        }
        let outcome = self.scale(&group, replicas - 1).await;
        let was_refused = outcome.as_ref().is_err_and(|failure| matches!(failure.status, Some(400..500)));
        if was_refused && chosen.mark().is_none_or(|mark| mark == OUR_MARK) {
            // A mark that stays all the same is cleared before the next deletion.
            _ = self.set_mark(chosen, None).await;
        }
        outcome.map(|()| Answer::Done)
    }
}
