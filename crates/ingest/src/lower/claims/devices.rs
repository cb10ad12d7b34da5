//! ResourceClaims and their templates, with selectors turned into the kinds of device that pass them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use kube_cel::cel::Value;
use plimsoll_api::Result;
use plimsoll_api::kind::Kind;
use plimsoll_api::text::excerpt;
use plimsoll_api::wire::Text;
use plimsoll_api::wire::devices::{self as wire, AllocationMode, ClaimSpec, ClaimTemplate, ClassSpec, PodClaim};
use plimsoll_api::wire::meta::WithSpec;
use plimsoll_engine::model::{
    Allocation, Claim, ClaimId, Claims, Constraint, DeviceClaim, DeviceKind, DeviceRequest, DeviceSpec, Hindrance,
    MatchAttribute, Name, Node, Wants,
};
use plimsoll_objects::Objects;

use super::binding::by_name;
use super::cel::{Evaluation, Selectors};
use super::inventory::Inventory;
use super::{Consumer, missing, plain_claim, push};
use crate::lower::pools::Declared;
use crate::lower::selectors::node_selector;

/// The most pods that a claim can be reserved for.
const MOST_USERS: u32 = 256;

pub fn lower(
    objects: &Objects,
    declared: &Declared<'_>,
    consumers: &mut [Consumer<'_>],
    claims: &mut Claims,
    nodes: &mut [Node],
    constraint: &mut Constraint,
) -> Result<()> {
    let classes: BTreeMap<_, WithSpec<ClassSpec>> = by_name(objects, Kind::DeviceClass)?;
    let stated = objects.parse_all::<wire::Claim>(Kind::ResourceClaim)?;
    let templates = objects.parse_all::<ClaimTemplate>(Kind::ResourceClaimTemplate)?;

    let specs: HashSet<&ClaimSpec> =
        stated.iter().map(|(_, it)| &it.spec).chain(templates.iter().map(|(_, it)| &it.spec.spec)).collect();
    let requests = specs.iter().flat_map(|spec| &spec.devices.requests).flat_map(wire::Request::alternatives);
    let selectors = requests.flat_map(|it| &it.selectors).chain(classes.values().flat_map(|it| &it.spec.selectors));
    let selectors = Selectors::compile(selectors.map(|selector| &selector.cel.expression));
    let constraints = specs.iter().flat_map(|spec| &spec.devices.constraints);
    let mut inventory =
        Inventory::new(&selectors, constraints.filter_map(|it| it.match_attribute.as_deref()).collect());
    inventory.stock(objects, nodes, claims)?;
    inventory.equip(declared, nodes, constraint);
    claims.device_kinds = inventory.matched_attributes().into();

    let values = inventory.kinds.iter().map(|kind| selectors.value(&kind.properties)).collect();
    let mut matcher = DeviceMatcher {
        classes: &classes,
        selectors: &selectors,
        inventory: &inventory,
        values,
        evaluations: HashMap::new(),
    };
    let specs: HashMap<&ClaimSpec, LoweredSpec> = specs.iter().map(|&spec| (spec, matcher.lower(spec))).collect();

    // Even a claim that no pod of the input uses holds its devices.
    let mut by_key = HashMap::new();
    for (object, claim) in &stated {
        let allocation = claim.status.allocation.as_ref().map(|it| allocation(it, &inventory));
        let mut lowered = specs[&claim.spec].claim(object.key().into(), allocation);
        lowered.hindrance = claim.metadata.deletion_timestamp.map(|_| Hindrance::Deleting).or(lowered.hindrance);
        by_key.insert((&*object.namespace, &*object.name), (push(claims, lowered), claim));
    }
    let templates = templates.iter().map(|(object, it)| ((&*object.namespace, &*object.name), &it.spec.spec)).collect();
    let sources = ClaimSources { by_key, templates, specs };
    let mut running = HashMap::<ClaimId, HashSet<&str>>::new();
    for consumer in consumers {
        let claimant = consumer.claimant;
        for claim in
            claimant.devices.iter().filter_map(|entry| sources.resolve(entry, consumer, claims)).collect::<Vec<_>>()
        {
            consumer.add(claim);
            if consumer.node.is_some() {
                running.entry(claim).or_default().insert(&claimant.name);
            }
        }
    }
    for (id, claim) in sources.by_key.values() {
        if let Wants::Devices(DeviceClaim { allocation: Some(allocation), .. }) = &mut claims.all[*id].wants {
            let holds_all = |pods: &HashSet<&str>| claim.status.reserved_for.iter().all(|it| pods.contains(&*it.name));
            allocation.lasting = !running.get(id).is_some_and(holds_all);
        }
    }
    Ok(())
}

fn allocation(stated: &wire::Allocation, inventory: &Inventory<'_>) -> Allocation {
    let taken = stated.devices.results.iter().filter(|result| !result.admin_access);
    let places: Vec<_> =
        taken.filter_map(|it| inventory.located.get(&[&it.driver, &it.pool, &it.device].map(Text::clone))).collect();
    let node = places.iter().find_map(|(_, node)| node.clone());
    let here = places.iter().filter(|(_, own)| own.is_none() || *own == node);
    Allocation {
        reach: stated.node_selector.iter().map(|selector| node_selector(selector, drop)).collect(),
        devices: here.map(|&&(device, _)| device).collect(),
        node,
        lasting: true,
    }
}

/// What a pod's `resourceClaims` can name, by namespace and name.
struct ClaimSources<'a> {
    by_key: HashMap<(&'a str, &'a str), (ClaimId, &'a wire::Claim)>,
    templates: HashMap<(&'a str, &'a str), &'a ClaimSpec>,
    specs: HashMap<&'a ClaimSpec, LoweredSpec>,
}

impl ClaimSources<'_> {
    /// Absent if the pod turns out to need no claim.
    fn resolve(&self, entry: &PodClaim, consumer: &mut Consumer<'_>, claims: &mut Claims) -> Option<ClaimId> {
        let (claimant, template) = (consumer.claimant, &*entry.resource_claim_template_name);
        let name = match claimant.generated.iter().find(|generated| generated.name == entry.name) {
            Some(generated) if generated.resource_claim_name.is_empty() => return None,
            Some(generated) => &generated.resource_claim_name,
            // A DaemonSet stands for pods on many nodes, so it may not settle where one shared claim is.
            None if claimant.is_daemon_set && template.is_empty() => return None,
            None => &entry.resource_claim_name,
        };
        let hindered =
            |name: Name, hindrance| Claim { hindrance, ..plain_claim(name, Wants::Devices(DeviceClaim::default())) };
        let claim = if let Some(&(id, claim)) = self.by_key.get(&(&*claimant.namespace, &**name)) {
            if claim.status.allocation.is_none() {
                consumer.unmodelled.extend(self.specs[&claim.spec].unmodelled.iter().cloned());
            }
            if template.is_empty() || consumer.node.is_some() || claim.metadata.is_controlled_by_pod(&claimant.name) {
                return Some(id);
            }
            hindered(consumer.qualify(name), Some(Hindrance::NotOwned))
        } else if template.is_empty() {
            hindered(consumer.qualify(name), missing(Kind::ResourceClaim, &consumer.qualify(name)))
        } else {
            let own_name = consumer.qualify(&format!("{}-{}", claimant.name, entry.name));
            match self.templates.get(&(&*claimant.namespace, template)).map(|spec| &self.specs[spec]) {
                Some(spec) => {
                    consumer.unmodelled.extend(spec.unmodelled.iter().cloned());
                    Claim { per_pod: true, ..spec.claim(own_name, None) }
                }
                None => hindered(own_name, missing(Kind::ResourceClaimTemplate, &consumer.qualify(template))),
            }
        };
        Some(push(claims, claim))
    }
}

#[derive(Default)]
struct LoweredSpec {
    spec: Arc<DeviceSpec>,
    missing_class: Option<Hindrance>,
    unmodelled: BTreeSet<Name>,
}

impl LoweredSpec {
    fn claim(&self, name: Name, allocation: Option<Allocation>) -> Claim {
        let hindrance = self.missing_class.clone().filter(|_| allocation.is_none());
        let wants = Wants::Devices(DeviceClaim { spec: self.spec.clone(), allocation });
        Claim { most_users: Some(MOST_USERS), hindrance, ..plain_claim(name, wants) }
    }
}

struct DeviceMatcher<'a> {
    classes: &'a BTreeMap<&'a str, WithSpec<ClassSpec>>,
    selectors: &'a Selectors,
    inventory: &'a Inventory<'a>,
    /// One for each kind of device.
    values: Vec<Value>,
    evaluations: HashMap<&'a Text, Vec<Evaluation>>,
}

impl<'a> DeviceMatcher<'a> {
    fn lower(&mut self, spec: &'a ClaimSpec) -> LoweredSpec {
        let (mut lowered, constraints) = (LoweredSpec::default(), &spec.devices.constraints);
        if constraints.iter().any(|constraint| constraint.match_attribute.is_none()) {
            lowered.unmodelled.insert("a device constraint other than matchAttribute".into());
        }
        let mut lower = |parent: &wire::Request, request: &'a wire::Request| {
            let path = format!("{}/{}", parent.name, request.name);
            let matches = constraints.iter().enumerate().filter_map(|(constraint, it)| {
                let covers =
                    it.requests.is_empty() || it.requests.iter().any(|name| *name == parent.name || *name == path);
                Some(MatchAttribute { constraint, attribute: it.match_attribute.as_deref().filter(|_| covers)?.into() })
            });
            DeviceRequest {
                class: (*request.device_class_name).into(),
                accepts: self.accepted(request, &mut lowered),
                count: (request.allocation_mode == AllocationMode::ExactCount).then_some(request.count.max(1)),
                admin: request.admin_access,
                matches: matches.collect(),
            }
        };
        let alternatives =
            |parent: &'a wire::Request| parent.alternatives().iter().map(|it| lower(parent, it)).collect();
        let requests: Vec<Vec<DeviceRequest>> = spec.devices.requests.iter().map(alternatives).collect();
        // Under 1.34, such an alternative can be refused although its devices are free, or be given only some of them.
        if requests.iter().flat_map(|alternatives| &alternatives[1..]).any(|request| request.count.is_none()) {
            lowered.unmodelled.insert("the scheduler's handling of a fallback to all devices".into());
        }
        if requests.iter().flatten().any(|request| request.count.is_none() && !request.matches.is_empty()) {
            lowered.unmodelled.insert("the scheduler's error where all devices are wanted and do not match".into());
        }
        LoweredSpec { spec: Arc::new(DeviceSpec { requests }), ..lowered }
    }

    fn accepted(&mut self, request: &'a wire::Request, lowered: &mut LoweredSpec) -> BTreeSet<DeviceKind> {
        let Some(class) = self.classes.get(&*request.device_class_name) else {
            lowered.missing_class = missing(Kind::DeviceClass, &request.device_class_name);
            return BTreeSet::new();
        };
        let mut report = |phrase: &str| _ = lowered.unmodelled.insert(phrase.into());
        if request.capacity.is_some() {
            report("a request for part of a device's capacity");
        }
        let mut kinds: BTreeSet<DeviceKind> = (0..self.values.len()).map(DeviceKind::new).collect();
        for expression in class.spec.selectors.iter().chain(&request.selectors).map(|it| &it.cel.expression) {
            let evaluations =
                self.evaluations.entry(expression).or_insert_with(|| self.selectors.evaluate(expression, &self.values));
            let shown = || excerpt(&expression.split_whitespace().collect::<Vec<_>>().join(" ")).into_owned();
            kinds.retain(|&kind| match &evaluations[kind.index()] {
                Evaluation::Accepts(accepts) => *accepts,
                Evaluation::Fails(how) => {
                    report(&format!("the scheduler's error where the selector `{}` {how} on a device", shown()));
                    false
                }
                Evaluation::Unsupported(how) => {
                    report(&format!("the device selector `{}`, which {how}", shown()));
                    true
                }
            });
        }
        kinds.iter().filter_map(|&kind| self.inventory.kinds[kind.index()].unmodelled).for_each(report);
        kinds.retain(|&kind| !self.inventory.kinds[kind.index()].is_tainted);
        kinds
    }
}
