//! Compute Engine's machine types.

use plimsoll_api::quantity::GIB;

use super::Size;

/// `n2d` for `n2d-standard-4`.
pub(super) fn series(name: &str) -> Option<&str> {
    let (series, rest) = name.split_once('-')?;
    let classes = ["standard", "high", "mega", "ultra", "hyper", "edge", "custom", "micro", "small", "medium"];
    let is_series = matches!(series.as_bytes(), [b'a'..=b'z', b'1'..=b'9'] | [b'a'..=b'z', b'1'..=b'9', b'a'..=b'z']);
    (is_series && classes.iter().any(|class| rest.starts_with(class))).then_some(series)
}

pub(super) fn is_arm(name: &str) -> bool {
    matches!(series(name), Some("t2a" | "c4a" | "n4a" | "a4x"))
}

pub(super) fn is_shared_core(name: &str) -> bool {
    matches!(name, "e2-micro" | "e2-small" | "e2-medium" | "f1-micro" | "g1-small")
}

pub(super) fn size(name: &str) -> Option<Size> {
    let (class, cpus) = match name.split('-').collect::<Vec<_>>()[..] {
        ["e2", "small"] => return Some(Size { cpus: 2, memory: 2 * GIB, gpus: 0 }),
        ["e2", "medium"] => return Some(Size { cpus: 2, memory: 4 * GIB, gpus: 0 }),
        [_, class, cpus] => (class, cpus.parse().ok().filter(|cpus| *cpus <= 96)?),
        _ => return None,
    };
    let quarter_gib_per_cpu = match (series(name)?, class) {
        ("n1", "standard") => 15,
        ("n1", "highmem") => 26,
        ("e2" | "n2" | "n2d", "highcpu") => 4,
        ("e2" | "n2" | "n2d" | "n4" | "n4a" | "n4d" | "c2" | "c2d" | "c3" | "c4a" | "t2a" | "t2d", _) => match class {
            "highcpu" => 8,
            "standard" => 16,
            "highmem" => 32,
            _ => return None,
        },
        _ => return None,
    };
    Some(Size { cpus, memory: u64::from(cpus) * quarter_gib_per_cpu * GIB / 4, gpus: 0 })
}

pub(super) fn gpu(name: &str) -> Option<(&'static str, &'static str)> {
    let model = match series(name)? {
        "a2" => "a100",
        "a3" if name.contains("ultragpu") => "h200",
        "a3" => "h100",
        "g2" => "l4",
        _ => return None,
    };
    Some(("nvidia", model))
}

pub(super) fn common_types() -> Vec<String> {
    let classes = ["n2-highcpu", "n2-standard", "n2-highmem", "t2a-standard"];
    classes.into_iter().flat_map(|class| [2, 4, 8, 16, 32, 48].map(|cpus| format!("{class}-{cpus}"))).collect()
}
