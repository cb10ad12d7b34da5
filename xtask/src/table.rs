//! Prints figures beside their targets, and counts the misses.

use crate::Result;

#[derive(Debug)]
pub struct Measurement {
    heading: String,
    decimals: usize,
    value: f64,
    most: Option<f64>,
}

impl Measurement {
    pub fn new(heading: impl Into<String>, decimals: usize, value: f64) -> Self {
        Self { heading: heading.into(), decimals, value, most: None }
    }

    pub fn at_most(self, most: f64) -> Self {
        Self { most: Some(most), ..self }
    }

    fn is_missed(&self) -> bool {
        self.most.is_some_and(|most| self.value.is_nan() || self.value > most)
    }
}

#[derive(Debug, Default)]
pub struct Table {
    last_name: String,
    targets: usize,
    missed: usize,
}

impl Table {
    pub fn start(title: &str) -> Self {
        println!("{title:<30}{:<44}{:>10}{:>9}", "FIGURE", "MEASURED", "AT MOST");
        Self::default()
    }

    pub fn show(&mut self, name: &str, measurements: impl IntoIterator<Item = Measurement>) {
        for measurement in measurements {
            let Measurement { heading, decimals, value, most } = &measurement;
            let shown = if self.last_name == name { "" } else { name };
            let target = most.map_or(String::new(), |most| most.to_string());
            let verdict = if measurement.is_missed() { "  MISSED" } else { "" };
            println!("{}", format!("{shown:<30}{heading:<44}{value:>10.decimals$}{target:>9}{verdict}").trim_end());
            self.last_name = name.into();
            self.targets += usize::from(most.is_some());
            self.missed += usize::from(measurement.is_missed());
        }
    }

    pub fn verdict(self) -> Result<()> {
        if self.missed == 0 {
            Ok(())
        } else {
            Err(format!("{} of {} targets missed", self.missed, self.targets).into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_misses_if_it_is_above_its_target_or_no_number() {
        let misses = |value| Measurement::new("time", 0, value).at_most(1.0).is_missed();
        assert_eq!([1.0, 1.01, f64::NAN].map(misses), [false, true, true]);
        assert!(!Measurement::new("time", 0, f64::INFINITY).is_missed());
    }
}
