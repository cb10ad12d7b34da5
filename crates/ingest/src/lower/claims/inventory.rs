//! The devices that there are, sorted into kinds that no claim can tell apart.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use plimsoll_api::kind::Kind;
use plimsoll_api::wire::Text;
use plimsoll_api::wire::devices::{self as wire, Attribute, DeviceGroup, SliceSpec};
use plimsoll_api::wire::meta::WithSpec;
use plimsoll_api::{Error, Result};
use plimsoll_engine::model::{
    Claims, Constraint, Device, DeviceKind, INSTANCE_TYPE_LABEL, Labels, Name, NetworkDevice, Node,
};
use plimsoll_objects::Objects;

use super::cel::{DeviceProperties, Selectors};
use crate::lower::pools::Declared;
use crate::lower::selectors;

/// Far more than any machine has, even cut into slices.
const MOST_DECLARED: u32 = 4096;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct DeviceDescription {
    pub properties: DeviceProperties,
    /// The attributes that some claim must match, by their full names.
    matched: Labels,
    pub is_tainted: bool,
    /// A feature of the device that is not modelled, as a phrase.
    pub unmodelled: Option<&'static str>,
}

pub struct Inventory<'a> {
    selectors: &'a Selectors,
    matched: BTreeSet<&'a str>,
    pub kinds: Vec<DeviceDescription>,
    numbers: HashMap<DeviceDescription, DeviceKind>,
    /// By driver, pool and name: the device, and its node if it has one.
    pub located: HashMap<[Text; 3], (Device, Option<Name>)>,
}

pub fn check_declared_devices(groups: &[DeviceGroup]) -> Result<()> {
    if groups.iter().map(|group| u64::from(group.count)).sum::<u64>() > MOST_DECLARED.into() {
        return Err(Error::new(format!("devices: more than {MOST_DECLARED}, which is the limit")));
    }
    for (position, group) in groups.iter().enumerate() {
        for (name, Attribute { string, int, bool, version }) in &group.attributes {
            let given = [string.is_some(), int.is_some(), bool.is_some(), version.is_some()];
            if given.into_iter().filter(|&is_given| is_given).count() != 1 {
                let error = Error::new("needs exactly one of `string`, `int`, `bool` and `version`");
                return Err(error
                    .at(format_args!("devices[{position}].attributes.{name}"))
                    .with_hint("write it as a ResourceSlice does, such as `model: {string: A100}`"));
            }
        }
    }
    Ok(())
}

impl<'a> Inventory<'a> {
    /// `matched` are the attributes that claims name in `matchAttribute`.
    pub fn new(selectors: &'a Selectors, matched: BTreeSet<&'a str>) -> Self {
        Self { selectors, matched, kinds: Vec::new(), numbers: HashMap::new(), located: HashMap::new() }
    }

    pub fn matched_attributes(&self) -> Vec<Labels> {
        self.kinds.iter().map(|kind| kind.matched.clone()).collect()
    }

    /// Hands out the devices of the ResourceSlices. Only the latest generation of a pool counts.
    pub fn stock(&mut self, objects: &Objects, nodes: &mut [Node], claims: &mut Claims) -> Result<()> {
        let parsed = objects.parse_all::<WithSpec<SliceSpec>>(Kind::ResourceSlice)?;
        let mut pools = BTreeMap::<_, Vec<&SliceSpec>>::new();
        parsed
            .iter()
            .for_each(|(_, it)| pools.entry((&it.spec.driver, &it.spec.pool.name)).or_default().push(&it.spec));
        let mut nodes: HashMap<Name, &mut Node> = nodes.iter_mut().map(|node| (node.name.clone(), node)).collect();
        for ((driver, pool), slices) in pools {
            let latest = slices.iter().map(|slice| slice.pool.generation).max();
            let current = slices.into_iter().filter(|slice| Some(slice.pool.generation) == latest);
            for (slice, named) in current.flat_map(|slice| slice.devices.iter().map(move |device| (slice, device))) {
                let (key, device) =
                    ([driver, pool, &named.name].map(Text::clone), named.basic.as_deref().unwrap_or(named));
                let node_name = [&slice.node_name, &device.node_name].into_iter().find(|name| !name.is_empty());
                let node = node_name.and_then(|name| nodes.get_mut(&**name));
                if self.located.contains_key(&key) || node_name.is_some() && node.is_none() {
                    continue;
                }
                let kind = self.classify(driver, device);
                let place = if let Some(node) = node {
                    node.devices.push(kind);
                    (Device::Local(node.devices.len() - 1), Some(node.name.clone()))
                } else {
                    let selector = slice.node_selector.iter().chain(&device.node_selector);
                    let reach = selector.map(|selector| selectors::node_selector(selector, drop)).collect();
                    claims.network_devices.push(NetworkDevice { kind, reach });
                    (Device::Network(claims.network_devices.len() - 1), None)
                };
                self.located.insert(key, place);
            }
        }
        Ok(())
    }

    /// A template has the devices that it declares, or else those of the best-equipped node of its type.
    pub fn equip(&mut self, declared: &Declared<'_>, nodes: &[Node], constraint: &mut Constraint) {
        let mut examples = HashMap::<&Name, &Node>::new();
        for (instance_type, node) in nodes.iter().filter_map(|it| Some((it.labels.get(INSTANCE_TYPE_LABEL)?, it))) {
            let example = examples.entry(instance_type).or_insert(node);
            if node.devices.len() > example.devices.len() {
                *example = node;
            }
        }
        for (pool, stated) in constraint.pools.iter_mut().zip(&declared.spec.node_pools) {
            for (template, stated) in pool.templates.iter_mut().zip(&stated.node_templates) {
                let Some(groups) = &stated.devices else {
                    template.devices =
                        examples.get(&template.instance_type).map_or(Vec::new(), |it| it.devices.clone());
                    continue;
                };
                for DeviceGroup { driver, count, attributes, capacity } in groups.iter().cloned() {
                    let kind = self.classify(&driver, &wire::Device { attributes, capacity, ..Default::default() });
                    template.devices.extend(std::iter::repeat_n(kind, count.into()));
                }
            }
        }
    }

    fn classify(&mut self, driver: &Text, device: &wire::Device) -> DeviceKind {
        let value = |full_name: &str| {
            let short = || device.attributes.get(full_name.strip_prefix(driver.as_str())?.strip_prefix('/')?);
            device.attributes.get(full_name).or_else(short).map(|value| format!("{value:?}"))
        };
        let description = DeviceDescription {
            properties: DeviceProperties {
                driver: driver.clone(),
                attributes: self.visible(driver, &device.attributes),
                capacity: self.visible(driver, &device.capacity),
            },
            matched: self.matched.iter().filter_map(|&name| Some((name, value(name)?))).collect(),
            is_tainted: !device.taints.is_empty(),
            unmodelled: match device {
                _ if !device.taints.is_empty() => Some("device taints (tainted devices are left out)"),
                _ if !device.consumes_counters.is_empty() => Some("partitions of a device that share counters"),
                _ => device.allow_multiple_allocations.then_some("devices that several claims can share"),
            },
        };
        *self.numbers.entry(description).or_insert_with_key(|description| {
            self.kinds.push(description.clone());
            DeviceKind::new(self.kinds.len() - 1)
        })
    }

    /// Leaves out what no selector reads, such as serial numbers, so that a fleet's devices are of a few kinds.
    fn visible<T: Clone>(&self, driver: &str, entries: &BTreeMap<Text, T>) -> BTreeMap<Text, BTreeMap<Text, T>> {
        let mut domains = BTreeMap::<Text, BTreeMap<Text, T>>::new();
        for (full_name, value) in entries {
            let (domain, name) = full_name.split_once('/').unwrap_or((driver, full_name));
            domains
                .entry(domain.into())
                .or_default()
                .extend(self.selectors.can_see(name).then(|| (name.into(), value.clone())));
        }
        domains
    }
}
