//! Prints figures beside their targets, and counts the misses.

use crate::Result;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Target {
    None,
    /// In every run.
    AtMost(f64),
    AtLeast(f64),
    /// The most for the mean of the runs, and for the worst.
    MeanAndWorst(f64, f64),
}

/// One figure, over one or more runs. A run that could not be measured is NaN.
#[derive(Debug)]
pub struct Measurement {
    heading: String,
    decimals: usize,
    values: Vec<f64>,
    target: Target,
}

impl Measurement {
    pub fn new(heading: impl Into<String>, decimals: usize, value: f64) -> Self {
        Self { heading: heading.into(), decimals, values: vec![value], target: Target::None }
    }

    pub fn at_most(self, most: f64) -> Self {
        self.against(Target::AtMost(most))
    }

    pub fn against(self, target: Target) -> Self {
        Self { target, ..self }
    }

    /// Takes in a further run of the same figure.
    pub fn absorb(&mut self, other: Self) {
        self.values.extend(other.values);
    }

    fn mean(&self) -> f64 {
        self.values.iter().sum::<f64>() / self.values.len() as f64
    }

    fn is_missed(&self) -> bool {
        let is_within = |least: f64, most: f64| self.values.iter().all(|value| (least..=most).contains(value));
        !match self.target {
            Target::None => true,
            Target::AtMost(most) => is_within(f64::MIN, most),
            Target::AtLeast(least) => is_within(least, f64::MAX),
            Target::MeanAndWorst(mean, worst) => is_within(f64::MIN, worst) && self.mean() <= mean,
        }
    }
}

#[derive(Debug, Default)]
pub struct Table {
    runs: usize,
    targets: usize,
    missed: usize,
}

impl Table {
    /// With a column for each of `runs`, and one for their mean if there are several.
    pub fn start(runs: &[String]) -> Self {
        let mean = (runs.len() > 1).then_some("MEAN");
        let columns: String = runs.iter().map(String::as_str).chain(mean).map(|it| format!("{it:>11}")).collect();
        println!("{:<48}{columns}  TARGET", "BENCHMARK");
        Self { runs: runs.len(), ..Self::default() }
    }

    pub fn show(&mut self, name: &str, measurements: impl IntoIterator<Item = Measurement>) {
        println!("{name}");
        for measurement in measurements {
            let Measurement { heading, decimals, values, target } = &measurement;
            let cell = |value: f64| if value.is_nan() { "?".into() } else { format!("{value:.decimals$}") };
            let cells = (0..self.runs).map(|run| values.get(run).copied().map_or_else(String::new, cell));
            let mean = (self.runs > 1).then(|| cell(measurement.mean()));
            let cells: String = cells.chain(mean).map(|cell| format!("{cell:>11}")).collect();
            let wanted = match target {
                Target::None => String::new(),
                Target::AtMost(most) => format!("at most {most}"),
                Target::AtLeast(least) => format!("at least {least}"),
                Target::MeanAndWorst(mean, worst) => format!("mean {mean}, worst {worst}"),
            };
            let verdict = if measurement.is_missed() { "  MISSED" } else { "" };
            println!("{}", format!("  {heading:<46}{cells}  {wanted}{verdict}").trim_end());
            self.targets += usize::from(*target != Target::None);
            self.missed += usize::from(measurement.is_missed());
        }
    }

    /// A benchmark that could not be run counts as a miss, and the others go on.
    pub fn show_failure(&mut self, name: &str, error: &dyn std::fmt::Display) {
        println!("{name}\n  FAILED: {error}");
        (self.targets, self.missed) = (self.targets + 1, self.missed + 1);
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

    #[test]
    fn of_several_runs_the_worst_and_the_mean_decide() {
        let misses = |target| {
            let mut measurement = Measurement::new("cost", 0, 1.0).against(target);
            measurement.absorb(Measurement::new("cost", 0, 3.0));
            measurement.is_missed()
        };
        assert_eq!([Target::AtMost(2.0), Target::AtLeast(2.0), Target::AtLeast(1.0)].map(misses), [true, true, false]);
        let targets = [(2.0, 3.0), (1.9, 3.0), (2.0, 2.9)].map(|(mean, worst)| Target::MeanAndWorst(mean, worst));
        assert_eq!(targets.map(misses), [false, true, true]);
    }
}
