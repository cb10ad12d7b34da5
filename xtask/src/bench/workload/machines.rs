//! A made-up cloud: three families of machines in three zones.

use rand::Rng;
use serde_json::{Value, json};

pub const POOL: &str = "general";
pub const REGION: &str = "north";
pub const ZONES: [&str; 3] = ["north-a", "north-b", "north-c"];

/// Each with its GiB and its hourly price, for one core.
const FAMILIES: [(&str, u32, f64); 3] = [("compute", 2, 0.043), ("balanced", 4, 0.048), ("memory", 8, 0.063)];
const GENERATIONS: u32 = 3;
const CORES: [u32; 8] = [2, 4, 8, 16, 32, 48, 64, 96];

/// Millicores and MiB.
pub type Size = [u32; 2];

#[derive(Debug)]
pub struct Machine {
    pub name: String,
    pub cores: u32,
    gibibytes: u32,
    hourly: f64,
}

impl Machine {
    /// Small machines lose the most, as under a managed Kubernetes.
    fn reserved(&self) -> Size {
        [60 + 5 * self.cores, 350 + 11 * self.pods()]
    }

    pub fn pods(&self) -> u32 {
        (15 * self.cores).min(110)
    }

    pub fn room(&self) -> Size {
        let [cpu, memory] = self.reserved();
        [1000 * self.cores - cpu, 1024 * self.gibibytes - memory]
    }

    pub fn capacity(&self) -> Value {
        let memory = format!("{}Mi", 1024 * self.gibibytes);
        json!({"cpu": self.cores.to_string(), "memory": memory, "pods": self.pods().to_string()})
    }

    pub fn price(&self) -> Value {
        let Self { name, cores, gibibytes, hourly } = self;
        let memory = u64::from(*gibibytes) << 30;
        json!({"instanceType": name, "region": REGION, "hourlyPrice": hourly, "VCPU": cores, "memory": memory})
    }
}

pub fn quantities([cpu, memory]: Size) -> Value {
    json!({"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi")})
}

/// A generation has a price of its own, and does not come in every size.
pub fn catalogue(random: &mut impl Rng) -> Vec<Machine> {
    let mut machines = Vec::new();
    for (family, gibibytes, hourly) in FAMILIES {
        for generation in 1..=GENERATIONS {
            let hourly = hourly * random.random_range(0.92..1.12);
            machines.extend(CORES.into_iter().filter(|_| generation == 1 || random.random_bool(0.7)).map(|cores| {
                Machine {
                    name: format!("{family}{generation}-{cores}"),
                    cores,
                    gibibytes: gibibytes * cores,
                    hourly: (hourly * f64::from(cores) * 1e4).round() / 1e4,
                }
            }));
        }
    }
    machines
}

pub fn pool(machines: &[Machine]) -> Value {
    let template = |machine: &Machine| {
        let (name, reserved) = (&machine.name, quantities(machine.reserved()));
        json!({"name": name, "instanceType": name, "capacity": machine.capacity(), "kubeReservedCapacity": reserved})
    };
    let templates: Value = machines.iter().map(template).collect();
    json!({"name": POOL, "region": REGION, "availabilityZones": ZONES, "nodeTemplates": templates})
}
