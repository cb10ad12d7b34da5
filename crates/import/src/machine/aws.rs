//! EC2's instance types.

use plimsoll_api::quantity::GIB;

use super::{Size, leading};

/// The parts of a name such as `m7gd.2xlarge`.
#[derive(Debug, Clone, Copy)]
pub struct Name<'a> {
    /// `m7gd`.
    pub family: &'a str,
    /// `m`.
    pub category: &'a str,
    pub generation: u32,
    /// `gd`.
    pub options: &'a str,
    /// `2xlarge`.
    pub size: &'a str,
}

impl<'a> Name<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let (family, size) = name.split_once('.')?;
        let (category, rest) = leading(family, char::is_ascii_lowercase);
        let (digits, options) = leading(rest.trim_start_matches('-'), char::is_ascii_digit);
        let is_size = ["nano", "micro", "small", "medium", "large", "metal"].iter().any(|word| size.contains(word));
        let generation = digits.parse().ok().filter(|_| is_size && !category.is_empty())?;
        Some(Self { family, category, generation, options, size })
    }

    pub(super) fn is_arm(&self) -> bool {
        self.family == "a1"
            || self.options.starts_with('g')
            || self.options.contains("-gb")
            || (self.category == "mac" && self.generation > 1)
    }

    /// `intel`, `amd` or `aws`.
    pub fn cpu_maker(&self) -> &'static str {
        let amd_with_gpus = ["g5", "g6", "g6e", "g6f", "gr6", "gr6f", "p5", "p5e", "inf2", "f2"];
        match self.is_arm() {
            true => "aws",
            false if self.options.starts_with('a') || amd_with_gpus.contains(&self.family) => "amd",
            false => "intel",
        }
    }

    /// Whether it runs on the Nitro hypervisor, and not on Xen or on none.
    pub fn hypervisor(&self) -> &'static str {
        let on_xen = ["t1", "t2", "d2", "f1", "g2", "g3", "g3s", "h1", "i2", "i3", "p2", "p3", "x1", "x1e"];
        match self.category {
            _ if self.size.contains("metal") => "",
            "c" | "m" | "r" if self.generation < 5 => "xen",
            _ if on_xen.contains(&self.family) => "xen",
            _ => "nitro",
        }
    }

    fn cpus(&self) -> Option<u32> {
        match self.size {
            "medium" => Some(1),
            "large" => Some(2),
            "xlarge" => Some(4),
            size => Some(4 * u32::from(size.strip_suffix("xlarge")?.parse::<u8>().ok()?)),
        }
    }

    pub(super) fn size(&self) -> Option<Size> {
        if self.category == "t" {
            let sizes = ["nano", "micro", "small", "medium", "large", "xlarge", "2xlarge"];
            let step = sizes.iter().position(|size| *size == self.size).filter(|_| self.generation > 1)?;
            let cpus = if self.generation == 2 && step < 3 { 1 } else { [2, 2, 2, 2, 2, 4, 8][step] };
            return Some(Size { cpus, memory: (GIB / 2) << step, gpus: 0 });
        }
        let cpus = self.cpus()?;
        let (gib_per_cpu, gpus) = match (self.category, self.family, cpus) {
            (_, "c5n", _) => return None,
            ("c", ..) if self.generation >= 5 => (2, 0),
            ("m", ..) if self.generation >= 4 => (4, 0),
            ("r", ..) if self.generation >= 5 => (8, 0),
            (_, "g4dn" | "g5" | "g6", 48 | 96) => (4, 4),
            (_, "g5" | "g6", 192) => (4, 8),
            (_, "g4dn" | "g5" | "g6", _) => (4, 1),
            (_, "p3", _) => return Some(Size { cpus, memory: 61 * GIB * u64::from(cpus / 8), gpus: cpus / 8 }),
            (_, "p3dn", _) => (8, 8),
            (_, "p4d" | "p4de", _) => (12, 8),
            _ => return None,
        };
        Some(Size { cpus, memory: u64::from(cpus) * gib_per_cpu * GIB, gpus })
    }

    pub(super) fn gpu(&self) -> Option<(&'static str, &'static str)> {
        let model = match self.family {
            "g4ad" => return Some(("amd", "radeon-pro-v520")),
            "dl1" => return Some(("habana", "gaudi-hl-205")),
            "g3" | "g3s" => "m60",
            "g4dn" => "t4",
            "g5" => "a10g",
            "g5g" => "t4g",
            "g6" | "gr6" => "l4",
            "g6e" => "l40s",
            "p2" => "k80",
            "p3" | "p3dn" => "v100",
            "p4d" | "p4de" => "a100",
            "p5" => "h100",
            "p5e" | "p5en" => "h200",
            "p6-b200" => "b200",
            "p6-b300" => "b300",
            _ => return None,
        };
        Some(("nvidia", model))
    }

    /// The pods that the VPC CNI has addresses for. Where families of one size differ, it errs low.
    pub(super) fn max_pods(&self, cpus: u32) -> u32 {
        let usual = match cpus {
            ..2 => 8,
            2..4 => 29,
            4..16 => 58,
            16..64 => 234,
            _ => 737,
        };
        let ceiling = match (self.category, self.family, self.size) {
            ("t", _, "nano" | "micro") => 4,
            (_, "t3a", "small") => 8,
            ("t", _, "small") => return 11,
            ("t", _, "medium") => 17,
            ("t", _, "large") => return 35,
            (_, "t2", _) => 44,
            (_, "c1", "medium") => 12,
            (_, "m4", "large") => 20,
            (_, "g4ad", _) if cpus < 16 => 8,
            (_, "g4dn" | "g4ad", _) if cpus <= 16 => 29,
            (_, "x1e", "xlarge") => 29,
            (_, "g4dn" | "g4ad" | "x1e", _) if cpus != 48 && cpus <= 64 => 58,
            (_, "d3" | "d3en", _) => [10, 18, 38, 58][(cpus.max(4).ilog2() as usize - 2).min(3)],
            (_, "inf1", _) if cpus < 24 => 38,
            (_, "p5" | "hpc7a", _) => 100,
            ("c" | "m" | "r", ..) if self.generation >= 5 && cpus < 128 => usual,
            ("c" | "m" | "r", ..) if self.generation >= 5 => 394,
            ("p" | "hpc", ..) if self.generation >= 5 => 198,
            _ => 234,
        };
        usual.min(ceiling)
    }
}

pub(super) fn common_types() -> Vec<String> {
    let sizes = ["large", "xlarge", "2xlarge", "4xlarge", "8xlarge", "12xlarge", "16xlarge"];
    let families = ["c6i", "m6i", "r6i", "c7g", "m7g", "r7g"].iter().map(|family| (family, &sizes[..]));
    let all = families.chain([(&"g5", &sizes[1..]), (&"t3", &["small", "medium", "large"])]);
    all.flat_map(|(family, sizes)| sizes.iter().map(move |size| format!("{family}.{size}"))).collect()
}
