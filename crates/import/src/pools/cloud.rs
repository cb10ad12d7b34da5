//! What the nodes and the price list tell about the cloud that pools will be in, and the templates that follow.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_api::quantity::Quantity;
use plimsoll_api::text::some_of;
use plimsoll_api::wire::Text;
use plimsoll_api::wire::constraint::{CapacityType, Pool, Template};
use plimsoll_api::wire::meta::ResourceList;
use plimsoll_api::{Error, Result, node_labels};
use plimsoll_engine::model::{CPU, EPHEMERAL_STORAGE, MEMORY, OS_LABEL, PODS};
use plimsoll_objects::nodes::ObservedNode;

use super::Draft;
use super::kubelet::Kubelet;
use crate::machine::{self, Distribution, Provider, Specs};
use crate::price_list::{PriceList, Query};

pub struct Cloud<'a> {
    pub prices: &'a PriceList,
    pub(super) nodes: &'a [ObservedNode],
    /// The Ready nodes of each instance type.
    by_type: BTreeMap<&'a str, Vec<&'a ObservedNode>>,
}

/// How a pool's nodes are set up.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct NodeConfig {
    /// Absent for the managed Kubernetes of each type's provider.
    pub distribution: Option<Distribution>,
    pub kubelet: Kubelet,
    /// The bytes of the disk that holds pods' files.
    pub disk: Option<u64>,
    /// Written over the capacity that the type would have.
    pub capacity: ResourceList,
}

fn only<'a>(values: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let values: BTreeSet<&str> = values.filter(|value| !value.is_empty()).collect();
    values.first().copied().filter(|_| values.len() == 1)
}

fn is_member(node: &ObservedNode, pool: &Pool) -> bool {
    node.pool_names().any(|name| *name == pool.name) || pool.node_names.contains(&node.name)
}

impl<'a> Cloud<'a> {
    pub fn new(prices: &'a PriceList, nodes: &'a [ObservedNode]) -> Self {
        let mut by_type: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for node in nodes.iter().filter(|node| node.is_ready()) {
            by_type.entry(node_labels::instance_type(node.labels())).or_default().push(node);
        }
        by_type.remove("");
        Self { prices, nodes, by_type }
    }

    pub(super) fn members<'p>(&self, pool: &'p Pool) -> impl Iterator<Item = &'a ObservedNode> + use<'a, 'p> {
        self.nodes.iter().filter(move |node| is_member(node, pool))
    }

    /// The one region of the nodes, else that of the prices. Empty if there is no such one.
    pub(super) fn region(&self) -> &'a str {
        let of_nodes = only(self.nodes.iter().map(|node| node_labels::region(node.labels())));
        of_nodes.or_else(|| only(self.prices.rows().map(|row| &*row.region))).unwrap_or("")
    }

    /// The provider of the nodes, else that of the prices.
    pub(super) fn provider(&self) -> Option<Provider> {
        self.by_type.keys().copied().chain(self.prices.rows().map(|row| &*row.instance_type)).find_map(Provider::of)
    }

    /// For a pool whose source names no zones: those of the cluster's nodes, else a region's usual first three.
    pub(super) fn zones(&self, draft: &mut Draft, provider: Option<Provider>) -> Vec<Text> {
        let region = draft.pool.region.clone();
        let near = self
            .nodes
            .iter()
            .map(ObservedNode::labels)
            .filter(|labels| ["", &region].contains(&node_labels::region(labels)));
        let seen: BTreeSet<&str> = near.map(node_labels::zone).filter(|zone| !zone.is_empty()).collect();
        if !seen.is_empty() {
            return seen.into_iter().map(Text::from).collect();
        }
        let endings = match provider {
            _ if !self.nodes.is_empty() && self.region() == region => return Vec::new(),
            _ if region.is_empty() => ["zone-a", "zone-b", "zone-c"],
            Some(Provider::Azure) => ["-1", "-2", "-3"],
            Some(Provider::Aws) => ["a", "b", "c"],
            Some(Provider::Google) | None => ["-a", "-b", "-c"],
        };
        let zones: Vec<Text> = endings.iter().map(|ending| format!("{region}{ending}").into()).collect();
        draft.assume(format!("nothing names the zones, so {} are assumed", some_of(&zones, 3)));
        zones
    }

    /// From the price list, else the type's name, else a node of the type.
    pub(super) fn specs(&self, instance_type: &str) -> Specs {
        let mut specs = self.prices.specs_of(instance_type);
        if let Some(node) = self.by_type.get(instance_type).and_then(|nodes| nodes.first()) {
            let whole = |resource| node.node.status.capacity.get(resource).map(Quantity::whole);
            let architecture = Some(node_labels::architecture(node.labels())).filter(|own| !own.is_empty());
            specs.fill_from(&Specs {
                vcpu: whole(CPU).and_then(|cpus| cpus.try_into().ok()),
                memory: whole(MEMORY).map(i64::unsigned_abs),
                gpu: whole(specs.gpu_resource()).and_then(|gpus| gpus.try_into().ok()),
                architecture: architecture.map(Text::from),
                ..Specs::default()
            });
        }
        specs
    }

    /// The types that a pool can choose from: those priced in its region, and those of the cluster's nodes. With no
    /// prices, the provider's common types stand in.
    pub(super) fn catalogue(&self, draft: &mut Draft, provider: Option<Provider>) -> Result<Vec<(Text, Specs)>> {
        let region = &draft.pool.region;
        let is_near = |own: &str| own.is_empty() || own.eq_ignore_ascii_case(region);
        let rows = self.prices.rows().filter(|row| is_near(&row.region));
        let mut names: BTreeSet<Text> = rows.map(|row| row.instance_type.clone()).collect();
        if names.is_empty() && !self.prices.is_empty() {
            let regions = Vec::from_iter(self.prices.rows().map(|row| &row.region).collect::<BTreeSet<_>>());
            let place = if region.is_empty() {
                "nothing says which region it is in".into()
            } else {
                format!("it is in {region}")
            };
            let error = Error::new(format!("{place}, and the prices are for {}", some_of(&regions, 3)));
            return Err(
                error.with_hint("give prices for its region alone; `plimsoll prices import --region` keeps one")
            );
        }
        if let Some(provider) = provider.filter(|_| names.is_empty()) {
            names.extend(provider.common_types().into_iter().map(Text::from));
            draft.assume(
                "with no --prices, types are chosen from the nodes' own and a short built-in list of common ones",
            );
        }
        names.extend(self.by_type.keys().map(|name| Text::from(*name)));
        let own = names
            .into_iter()
            .filter(|name| provider.is_none() || Provider::of(name).is_none_or(|own| Some(own) == provider));
        let described = own.map(|name| (self.specs(&name), name)).filter(|(specs, _)| specs.size().is_some());
        Ok(described.map(|(specs, name)| (name, specs)).collect())
    }

    /// Whether a pool that chooses from the catalogue can have a type in this way. Reserved nodes must be counted.
    pub(super) fn sells(
        &self,
        pool: &Pool,
        instance_type: &str,
        capacity_type: CapacityType,
        has_spot_prices: bool,
    ) -> bool {
        let os = pool.labels.get(OS_LABEL).map_or("linux", Text::as_str);
        let mut rows = self.prices.matching(Query { instance_type, region: &pool.region, zone: "", capacity_type, os });
        let is_in_use = || {
            let mut nodes = self.by_type.get(instance_type).into_iter().flatten();
            nodes.any(|node| node_labels::capacity_type(node.labels()).unwrap_or_default() == capacity_type)
        };
        match capacity_type {
            CapacityType::OnDemand => true,
            CapacityType::Spot => !has_spot_prices || rows.next().is_some() || is_in_use(),
            CapacityType::Reserved => rows.any(|row| row.count.is_some()),
        }
    }

    pub(super) fn has_spot_prices(&self) -> bool {
        self.prices.rows().any(|row| row.capacity_type == CapacityType::Spot)
    }

    /// An on-demand template of a type. It is an error if nothing gives the type's size.
    pub(super) fn template(
        &self,
        pool: &Pool,
        instance_type: &str,
        specs: &Specs,
        setup: &NodeConfig,
    ) -> Result<Template> {
        let size = specs.size().ok_or_else(|| {
            Error::new(format!("no node or price gives the size of {instance_type}"))
                .with_hint("give --prices with its VCPU and memory; `plimsoll prices` makes such a file")
        })?;
        let distribution = setup.distribution.unwrap_or_else(|| Distribution::usual_for(instance_type));
        let mut capacity = specs.capacity().unwrap_or_default();
        let alike = self.by_type.get(instance_type).map_or(&[][..], Vec::as_slice);
        let reported = alike.iter().filter_map(|node| node.node.status.capacity.get(MEMORY)).min();
        capacity.set(
            MEMORY,
            reported.unwrap_or(Quantity::from_whole(Distribution::visible_memory(instance_type, size.memory))),
        );

        // The pool's own nodes show what its image and its network plugin do, which no file says.
        let own = alike
            .iter()
            .filter(|node| is_member(node, pool))
            .min_by_key(|node| node.node.status.allocatable.get(MEMORY));
        let kubelet = &setup.kubelet;
        let (mut kube_reserved, mut system_reserved) = (ResourceList::default(), ResourceList::default());
        match own.filter(|_| *kubelet == Kubelet::default()) {
            Some(node) => {
                capacity.merge(&node.node.status.capacity, |usual, seen| if seen.is_zero() { usual } else { seen });
                capacity.retain(|resource, amount| !amount.is_zero() && !resource.starts_with("attachable-volumes-"));
                capacity.merge(&setup.capacity, |seen, _| seen);
                kube_reserved = node.reserved();
            }
            None => {
                let by_cores =
                    kubelet.pods_per_core.filter(|each| *each > 0).map(|each| each.saturating_mul(size.cpus));
                let pods =
                    kubelet.max_pods.unwrap_or_else(|| distribution.max_pods(instance_type, size, specs.max_pods));
                let (pods, disk) = (pods.min(by_cores.unwrap_or(pods)), setup.disk.unwrap_or(distribution.disk()));
                capacity.set(PODS, Quantity::from_whole(pods.into()));
                capacity.set(EPHEMERAL_STORAGE, Quantity::from_whole(disk));
                capacity.merge(&setup.capacity, |_, stated| stated);
                kube_reserved.fill_from(&distribution.kube_reserved(instance_type, size, pods, disk));
                Kubelet::reserve(&kubelet.kube_reserved, &mut kube_reserved);
                Kubelet::reserve(&kubelet.system_reserved, &mut system_reserved);
                let mut thresholds =
                    distribution.eviction(capacity.get(EPHEMERAL_STORAGE).unwrap_or_default().whole().unsigned_abs());
                kubelet.set_thresholds(&capacity, &mut thresholds)?;
                system_reserved.merge(&thresholds, |reserved, threshold| reserved + threshold);
            }
        }
        Ok(Template {
            instance_type: instance_type.into(),
            architecture: specs.architecture.clone().unwrap_or(machine::AMD64.into()),
            capacity,
            kube_reserved_capacity: kube_reserved,
            system_reserved_capacity: system_reserved,
            max_volumes: machine::max_volumes(instance_type, size),
            ..Template::default()
        })
    }

    /// As [`Self::template`], for a type that the source names.
    pub(super) fn template_of(&self, pool: &Pool, instance_type: &str, setup: &NodeConfig) -> Result<Template> {
        super::check_rendered("the instance type", instance_type)?;
        self.template(pool, instance_type, &self.specs(instance_type), setup)
    }
}

/// Whether the reservations leave anything for pods. On the smallest types they do not.
pub(super) fn has_room(template: &Template) -> bool {
    template.capacity.iter().all(|(resource, amount)| {
        let [kube, system] = [&template.kube_reserved_capacity, &template.system_reserved_capacity]
            .map(|list| list.get(resource).unwrap_or_default());
        amount.is_zero() || kube + system < amount
    })
}

/// The template as it is bought in one way, under a name that tells it from the others.
pub(super) fn bought_as(template: &Template, capacity_type: CapacityType) -> Template {
    let name = match capacity_type {
        CapacityType::OnDemand => Text::default(),
        other => format!("{}-{}", template.instance_type, other.word()).into(),
    };
    Template { name, capacity_type, ..template.clone() }
}
