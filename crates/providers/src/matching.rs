//! Which of the constraint's offerings a group delivers.

use std::cmp::Reverse;

use plimsoll_api::node_labels::{POOL_LABELS, TEMPLATE_LABELS};
use plimsoll_api::text::some_of;
use plimsoll_api::wire::constraint as wire;
use plimsoll_engine::model::{
    ARCH_LABEL, CPU, Constraint, INSTANCE_TYPE_LABEL, MEMORY, OS_LABEL, OfferingRef, POOL_LABEL, Pool, REGION_LABEL,
    TaintEffect, Template, ZONE_LABEL,
};

use crate::Shape;

pub struct Match {
    pub offering: OfferingRef,
    /// Ways in which new nodes may differ from the plan's.
    pub doubts: Vec<String>,
}

/// `name` is the one that the group would have as a pool. The error says why it delivers nothing.
pub fn find(name: &str, shape: &Shape, constraint: &Constraint) -> Result<Match, String> {
    let sure = |offering| Match { offering, doubts: Vec::new() };
    match shape {
        Shape::Offering(offering) => {
            offering.find(constraint).map(sure).ok_or_else(|| format!("the constraint no longer has {offering}"))
        }
        Shape::Unknown(why) => {
            let is_plain = |pool: &Pool| pool.templates.len() == 1 && pool.zones.len() == 1;
            let pool = position(constraint, name).filter(|&pool| is_plain(&constraint.pools[pool]));
            pool.map(|pool| sure(OfferingRef { pool, template: 0, zone: 0 })).ok_or_else(|| why.clone())
        }
        Shape::Pool(pool) => {
            let template = pool.node_templates.first().ok_or("nothing says what its machines are")?;
            Sample { pool, template }.find(name, constraint)
        }
    }
}

fn position(constraint: &Constraint, name: &str) -> Option<usize> {
    constraint.pools.iter().position(|pool| *pool.name == *name)
}

/// One of a group's nodes.
struct Sample<'a> {
    pool: &'a wire::Pool,
    template: &'a wire::Template,
}

impl Sample<'_> {
    fn label(&self, key: &str) -> Option<&str> {
        let stated = self.template.labels.get(key).or_else(|| self.pool.labels.get(key));
        let implied = match (key, &self.pool.availability_zones[..]) {
            (OS_LABEL, _) => "linux",
            (ARCH_LABEL, _) => &self.template.architecture,
            (INSTANCE_TYPE_LABEL, _) => &self.template.instance_type,
            (REGION_LABEL, _) => &self.pool.region,
            (ZONE_LABEL, [zone]) => zone,
            _ => "",
        };
        stated.map(|value| &**value).or(Some(implied).filter(|value| !value.is_empty()))
    }

    fn find(&self, name: &str, constraint: &Constraint) -> Result<Match, String> {
        let labelled = POOL_LABELS.iter().filter_map(|key| self.label(key));
        let named = [name].into_iter().chain(labelled).find_map(|name| position(constraint, name));
        let (pool_at, template) = match (named, self.label(POOL_LABEL)) {
            (Some(pool), _) => (pool, self.template_in(&constraint.pools[pool])?),
            (None, Some(unknown)) => return Err(format!("the constraint has no pool {unknown}")),
            (None, None) => self.by_likeness(constraint)?,
        };
        let pool = &constraint.pools[pool_at];
        let zone = self
            .zone_in(pool)
            .ok_or_else(|| format!("pool {} is not in {}", pool.name, some_of(&self.pool.availability_zones, 3)))?;
        let mut doubts = self.differences(pool, &pool.templates[template]);
        if !self.has_size_of(&pool.templates[template]) {
            doubts.push(format!("its machines are not of the size of template {}", pool.templates[template].name));
        }
        if self.pool.availability_zones.len() != 1 && self.pool.availability_zones.len().max(pool.zones.len()) > 1 {
            doubts.push(format!("it is not tied to one zone, and new nodes are planned in {}", pool.zones[zone]));
        }
        Ok(Match { offering: OfferingRef { pool: pool_at, template, zone }, doubts })
    }

    /// In a pool that the group names, a template of the same size will do for one of the same type.
    fn template_in(&self, pool: &Pool) -> Result<usize, String> {
        let named = TEMPLATE_LABELS.iter().find_map(|key| self.label(key));
        let likeness = |template: &Template| {
            [Some(&*template.name) == named, self.is_of_type(template), self.has_size_of(template)]
        };
        let alike = pool.templates.iter().enumerate().filter(|(_, template)| likeness(template).contains(&true));
        let best = alike.min_by_key(|(_, template)| {
            let [is_named, is_of_type, has_size] = likeness(template);
            (!is_named, !is_of_type, self.differences(pool, template).len(), !has_size)
        });
        let lacking = || format!("pool {} has no template for {}", pool.name, self.template.instance_type);
        best.map(|(position, _)| position).ok_or_else(lacking)
    }

    /// The pool and template that describe the group's nodes without a fault, and in most detail.
    fn by_likeness(&self, constraint: &Constraint) -> Result<(usize, usize), String> {
        let mut fitting = Vec::new();
        for (pool_at, pool) in constraint.pools.iter().enumerate().filter(|(_, pool)| self.zone_in(pool).is_some()) {
            for (template_at, template) in pool.templates.iter().enumerate() {
                if self.is_of_type(template) && self.differences(pool, template).is_empty() {
                    let detail = pool.labels.iter().chain(template.labels.iter()).count();
                    fitting.push((Reverse(detail), pool_at, template_at));
                }
            }
        }
        fitting.sort();
        match fitting[..] {
            [] => Err(format!("no pool has {} with its zone, labels and taints", self.template.instance_type)),
            [first, second, ..] if first.0 == second.0 && first.1 != second.1 => {
                let [first, second] = [first.1, second.1].map(|pool| &constraint.pools[pool].name);
                Err(format!("it fits both {first} and {second}; give its nodes the label {POOL_LABEL}"))
            }
            [(_, pool, template), ..] => Ok((pool, template)),
        }
    }

    fn zone_in(&self, pool: &Pool) -> Option<usize> {
        let own = &self.pool.availability_zones;
        pool.zones.iter().position(|zone| own.is_empty() || zone.is_empty() || own.iter().any(|own| **own == **zone))
    }

    fn is_of_type(&self, template: &Template) -> bool {
        *template.instance_type == *self.template.instance_type
    }

    fn has_size_of(&self, template: &Template) -> bool {
        let own = self.template.capacity.lower();
        // The kernel keeps a few percent of a machine's memory.
        let is_near = own.get(MEMORY).abs_diff(template.capacity.get(MEMORY)) <= own.get(MEMORY).unsigned_abs() / 10;
        own.get(CPU) == template.capacity.get(CPU) && is_near
    }

    fn differences(&self, pool: &Pool, template: &Template) -> Vec<String> {
        let promised = pool.labels.with(template.labels.iter().map(|(key, value)| (key.clone(), value.clone())));
        let lacking = promised.iter().filter(|(key, value)| self.label(key) != Some(value));
        let mut found: Vec<_> = lacking.map(|(key, value)| format!("its nodes lack the label {key}={value}")).collect();

        let own: Vec<_> = self.pool.taints.iter().map(|taint| taint.lower()).collect();
        let is_stated = |taint| pool.taints.contains(taint) || pool.startup_taints.contains(taint);
        let extra = own.iter().filter(|taint| taint.effect != TaintEffect::PreferNoSchedule && !is_stated(taint));
        found.extend(extra.map(|taint| format!("its nodes have the taint {}", taint.key)));
        let absent = pool.taints.iter().filter(|taint| !own.contains(taint));
        found.extend(absent.map(|taint| format!("its nodes lack the taint {}", taint.key)));

        if let Some(own) = self.label(ARCH_LABEL).filter(|own| **own != *template.architecture) {
            found.push(format!("its machines are {own}"));
        }
        if template.capacity_type != self.template.capacity_type.lower() {
            found.push(format!("its machines are {}", self.template.capacity_type.word()));
        }
        found
    }
}
