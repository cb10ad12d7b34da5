use plimsoll_api::Result;
use plimsoll_api::time::Time;
use plimsoll_engine::model::{Input, Pod};
use plimsoll_import::price_list::PriceList;
use plimsoll_ingest::expand::WhatIf;
use plimsoll_ingest::lower::{Scenario, Settings, lower};
use plimsoll_ingest::snapshot::Snapshot;
use plimsoll_objects::Objects;
use plimsoll_objects::read::{Reader, Source};

pub const GIB: i64 = 1 << 30;

/// The files are called `1.yaml`, `2.yaml` and so on.
pub fn objects(files: &[impl AsRef<[u8]>]) -> Result<Objects> {
    let mut reader = Reader::default();
    for (number, content) in (1..).zip(files) {
        reader.read_bytes(&format!("{number}.yaml"), content.as_ref().to_vec())?;
    }
    reader.finish()
}

pub fn prices(text: &str) -> Result<PriceList> {
    let mut list = PriceList::default();
    list.read(&Source::from_bytes("prices.json", text.into())?)?;
    Ok(list)
}

pub fn settings(what_if: WhatIf) -> Settings {
    Settings { now: "2026-06-01T12:00:00Z".parse::<Time>().unwrap().0, what_if, ..Settings::default() }
}

pub fn try_scenario(files: &[impl AsRef<[u8]>], prices: &PriceList, what_if: WhatIf) -> Result<Scenario> {
    lower(&objects(files)?, prices, &settings(what_if))
}

pub fn scenario(files: &[impl AsRef<[u8]>]) -> Scenario {
    try_scenario(files, &PriceList::default(), WhatIf::default()).unwrap()
}

pub fn capture(objects: &Objects, anonymous: bool) -> String {
    let snapshot = Snapshot::new(objects, &PriceList::default(), &settings(WhatIf::default())).unwrap();
    let snapshot = if anonymous { snapshot.anonymized().unwrap() } else { snapshot };
    snapshot.parts().map(Result::unwrap).collect()
}

/// The error and its hint, on one line.
pub fn complaint(files: &[impl AsRef<[u8]>]) -> String {
    let error = try_scenario(files, &PriceList::default(), WhatIf::default()).unwrap_err();
    format!("{error} | {}", error.hint().unwrap_or(""))
}

/// The messages of the warnings with this code.
pub fn said(scenario: &Scenario, code: &str) -> String {
    scenario.notices.iter().filter(|notice| notice.code == code).map(|notice| &*notice.message).collect()
}

pub fn model(input: &Input) -> String {
    format!("{input:#?}")
}

pub fn find<'a>(scenario: &'a Scenario, name: &str) -> &'a Pod {
    scenario.input.cluster.pods.iter().find(|pod| &*pod.name == name).unwrap()
}

/// A pod in the namespace `shop`. `metadata` and `spec` are members of a flow mapping.
pub fn pod(name: &str, metadata: &str, spec: &str) -> String {
    let containers = if spec.contains("containers:") { "" } else { "containers: [{name: app}], " };
    format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}, namespace: shop, {metadata}}}\nspec: {{{containers}{spec}}}\n"
    )
}

/// A container list that requests so much CPU.
pub fn cpu(amount: &str) -> String {
    format!("containers: [{{name: app, resources: {{requests: {{cpu: {amount}}}}}}}]")
}

/// A node of 4 cores and 16Gi, with a tenth of a core and 1Gi reserved.
pub fn node(name: &str, labels: &str, spec: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Node\nmetadata: {{name: {name}, labels: {{kubernetes.io/hostname: {name}, {labels}}}}}\n\
         spec: {{{spec}}}\nstatus:\n  capacity: {{cpu: 4, memory: 16Gi, pods: 110}}\n  \
         allocatable: {{cpu: 3900m, memory: 15Gi, pods: 110}}\n"
    )
}

/// A constraint with one pool called `general`. `pool` holds its other fields.
pub fn constraint(pool: &str) -> String {
    format!(
        "apiVersion: plimsoll.dev/v1alpha1\nkind: ScalingConstraint\nmetadata: {{name: shop}}\nspec:\n  nodePools:\n    - {{name: general, {pool}}}\n"
    )
}

pub const ONE_TEMPLATE: &str = "nodeTemplates: [{instanceType: m, capacity: {cpu: 4, memory: 16Gi}}]";

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in: {text}");
    }
}
