//! A table with a line for each pod, or for several like ones.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use plimsoll_api::kind::Kind;
use plimsoll_api::text::count;
use plimsoll_api::{Error, Notice, Result};
use plimsoll_engine::model::{Constraint, Controller, Name, Operator, Pod, Requirement, Service, Timestamp};
use plimsoll_import::price_list::PriceList;
use plimsoll_ingest::lower::{self, SAFE_TO_EVICT, Settings};
use plimsoll_objects::Objects;
use plimsoll_objects::read::Reader;
use serde_json::{Value, json};

use super::cells::Cell;
use super::columns::{Column, Line, Table};
use super::{Load, MOST_PODS, too_many_pods};
use crate::setup::{End, Task};

const GPU: &str = "nvidia.com/gpu";
/// Of the owners of the pods that do not run to completion.
const SERVICE_KIND: &str = "ReplicaSet";
/// The label of Alibaba's nodes that its `gpu_spec` selects by.
const GPU_MODEL_LABEL: &str = "alibabacloud.com/gpu-card-model";

#[derive(Debug, PartialEq)]
pub(super) struct Pods {
    /// With the first line that has each.
    shapes: IndexMap<Shape, u64>,
    rows: Vec<Row>,
}

/// All that matters to scheduling.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Shape {
    namespace: String,
    millicores: i64,
    bytes: i64,
    gpus: u32,
    gpu_models: Vec<Name>,
    priority: Option<i32>,
    node_selector: BTreeMap<String, String>,
    tolerations: Vec<String>,
    is_evictable: Option<bool>,
    runs_to_completion: bool,
}

#[derive(Debug, PartialEq)]
struct Row {
    name: Name,
    /// The name on its line, which like pods share.
    stem: Name,
    shape: usize,
    arrival: Duration,
    end: End,
}

impl Shape {
    fn read(line: &Line, end: End) -> Result<Self> {
        let pairs = |cell: Cell| {
            let pair = |item: &str| item.split_once('=').map(|(key, value)| (key.into(), value.into()));
            cell.list().map(pair).collect::<Option<_>>().ok_or("not a list like team=shop,disk=ssd".into())
        };
        let keys = |cell: Cell| match cell.text.contains(['=', ':']) {
            true => Err("not a list of taints' keys, like dedicated,batch".into()),
            false => Ok(cell.list().map(String::from).collect()),
        };
        Ok(Self {
            namespace: line.get(Column::Namespace, |cell| Ok(cell.text))?.unwrap_or("default").into(),
            millicores: line.get(Column::Cpu, Cell::millicores)?.unwrap_or(0),
            bytes: line.get(Column::Memory, Cell::bytes)?.unwrap_or(0),
            gpus: line.get(Column::Gpus, Cell::whole)?.unwrap_or(0),
            gpu_models: line
                .get(Column::GpuModels, |cell| Ok(cell.list().map(Name::from).collect()))?
                .unwrap_or_default(),
            priority: line.get(Column::Priority, Cell::signed)?,
            node_selector: line.get(Column::NodeSelector, pairs)?.unwrap_or_default(),
            tolerations: line.get(Column::Tolerations, keys)?.unwrap_or_default(),
            is_evictable: line.get(Column::Evictable, Cell::truth)?,
            // A pod that the trace last saw in another phase was deleted, and might have run for ever.
            runs_to_completion: line
                .get(Column::Phase, |cell| {
                    Ok(["running", "pending"].iter().all(|it| !cell.text.eq_ignore_ascii_case(it)))
                })?
                .unwrap_or(true)
                && end != End::Never,
        })
    }

    fn manifest(&self, name: &str) -> Value {
        let amounts = [("cpu", self.millicores, "m"), ("memory", self.bytes, ""), (GPU, self.gpus.into(), "")];
        let stated = amounts.iter().filter(|(_, amount, _)| *amount > 0);
        let requests: BTreeMap<_, _> = stated.map(|(name, amount, unit)| (name, format!("{amount}{unit}"))).collect();
        // As the ExtendedResourceToleration admission plugin does.
        let tolerated = self.tolerations.iter().map(|key| &**key).chain((self.gpus > 0).then_some(GPU));
        let owner = if self.runs_to_completion { "Job" } else { SERVICE_KIND };
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": name,
                "namespace": self.namespace,
                "annotations": BTreeMap::from_iter(self.is_evictable.map(|is_safe| (SAFE_TO_EVICT, is_safe.to_string()))),
                "ownerReferences": [{"kind": owner, "name": name, "controller": true}],
            },
            "spec": {
                "containers": [{"name": "main", "resources": {"requests": requests}}],
                "priority": self.priority,
                "nodeSelector": self.node_selector,
                "tolerations": Vec::from_iter(tolerated.map(|key| json!({"key": key, "operator": "Exists"}))),
            },
        })
    }
}

impl Row {
    /// Pods of one name that do not run to completion are one service, whatever their shapes.
    fn pod(&self, model: &Pod) -> Pod {
        let mut pod = Pod { name: self.name.clone(), ..model.clone() };
        if let Some(Controller { kind, name }) = pod.controller.as_mut().filter(|owner| *owner.kind == *SERVICE_KIND) {
            name.clone_from(&self.stem);
            let service = Service { kind: kind.clone(), name: name.clone(), replicas: Some(1), ..Service::default() };
            pod.service = Some(service.into());
        }
        pod
    }
}

/// Time that a pod spent waiting where the trace was recorded is not part of its run.
fn end(line: &Line, arrival: Duration, origin: Option<Timestamp>) -> Result<End> {
    if let Some(length) = line.get(Column::Duration, Cell::duration)? {
        return Ok(End::AfterRunning(length));
    }
    let Some(end) = line.time(Column::End, origin)? else { return Ok(End::Never) };
    let length = end.checked_sub(line.time(Column::Scheduled, origin)?.unwrap_or(arrival));
    length.map(End::AfterRunning).ok_or_else(|| Error::new("the pod ends before it starts"))
}

fn model_name(line: u64) -> String {
    format!("trace-line-{line}")
}

impl Pods {
    pub fn read(table: &Table, origin: Option<Timestamp>, notices: &mut Vec<Notice>) -> Result<Self> {
        table.require(&[Column::Duration, Column::End], "duration")?;
        table.require(&[Column::Cpu, Column::Memory, Column::Gpus], "cpu")?;
        let (mut shapes, mut rows, mut sharing) = (IndexMap::new(), Vec::new(), 0);
        table.each_line(|line| {
            let arrival = line.need(Column::Arrival, line.time(Column::Arrival, origin)?)?;
            let (end, copies) = (end(line, arrival, origin)?, line.get(Column::Count, Cell::whole)?.unwrap_or(1));
            if rows.len() + copies as usize > MOST_PODS {
                return Err(too_many_pods());
            }
            sharing += usize::from(matches!(line.get(Column::GpuShare, Cell::whole)?, Some(1..1000)));
            let entry = shapes.entry(Shape::read(line, end)?);
            let shape = entry.index();
            entry.or_insert(line.number());
            let stem: Name = line
                .get(Column::Name, |cell| Ok(cell.text.into()))?
                .unwrap_or_else(|| model_name(line.number()).into());
            let name = |copy| if copies == 1 { stem.clone() } else { format!("{stem}-{copy}").into() };
            rows.extend((0..copies).map(|copy| Row { name: name(copy), stem: stem.clone(), shape, arrival, end }));
            Ok(())
        })?;
        if sharing > 0 {
            let message = format!("a share of a GPU is rounded up to a whole one, for {}", count(sharing, "pod"));
            notices.push(Notice::new("GpuSharesRounded", message));
        }
        Ok(Self { shapes, rows })
    }

    /// One pod of each shape, written on the line where the shape first stands, so that errors name that line.
    fn manifests(&self, name: &str) -> Result<Objects> {
        let (mut text, mut at) = (String::new(), 1);
        for (shape, &line) in &self.shapes {
            text.extend((at..line).map(|_| '\n'));
            text += &shape.manifest(&model_name(line)).to_string();
            at = line;
        }
        let mut reader = Reader::default();
        reader.read_bytes(name, text.into())?;
        reader.finish()
    }

    pub fn lower(&self, name: &str, objects: &Objects, prices: &PriceList, settings: &Settings) -> Result<Load> {
        let mut objects = objects.clone();
        objects.adopt(&self.manifests(name)?, Kind::Pod);
        let mut scenario = lower::lower(&objects, prices, settings)?;

        let key = |(shape, &line): (&Shape, &u64)| format!("{}/{}", shape.namespace, model_name(line));
        let positions: HashMap<String, usize> = self.shapes.iter().map(key).zip(0..).collect();
        let mut models = vec![Pod::default(); self.shapes.len()];
        scenario
            .input
            .cluster
            .pods
            .retain(|pod| positions.get(&pod.key()).map(|&at| models[at] = pod.clone()).is_none());
        scenario.notices.extend(self.select_gpu_models(&mut models, &scenario.input.constraint));

        let task = |row: &Row| Task::new(row.pod(&models[row.shape]), row.arrival, row.end);
        Ok(Load::new(scenario, self.rows.iter().map(task).collect()))
    }

    pub fn select_gpu_models(&self, models: &mut [Pod], constraint: &Constraint) -> Option<Notice> {
        let mut labels = constraint
            .pools
            .iter()
            .flat_map(|pool| pool.templates.iter().map(|template| &template.labels).chain([&pool.labels]));
        if !labels.any(|labels| labels.get(GPU_MODEL_LABEL).is_some()) {
            let choosy = self.rows.iter().filter_map(|row| self.shapes.get_index(row.shape));
            let choosy = choosy.filter(|(shape, _)| !shape.gpu_models.is_empty()).count();
            let message = format!(
                "gpu_spec is ignored for {}, because no pool or template has the label {GPU_MODEL_LABEL}",
                count(choosy, "pod")
            );
            return (choosy > 0).then(|| Notice::new("GpuModelsIgnored", message));
        }
        for (shape, pod) in self.shapes.keys().zip(models).filter(|(shape, _)| !shape.gpu_models.is_empty()) {
            let wanted = Requirement { key: GPU_MODEL_LABEL.into(), operator: Operator::In(shape.gpu_models.clone()) };
            Arc::make_mut(&mut pod.rules).node_selector.0.push(wanted);
        }
        None
    }
}
