//! Conditions on the advice that make the command fail, for use in CI.

use plimsoll_formats::Error;
use plimsoll_formats::advice::{Advice, HOURS_A_MONTH};
use plimsoll_formats::text::{count, some_of};

use super::Failure;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Gates (exit status 3, after the advice is printed)")]
pub struct Gates {
    /// Fail if any pod gets no node, or a ProvisioningRequest no room
    #[arg(long)]
    fail_on_unsatisfied: bool,

    /// Fail if the nodes for pending pods cost more than this a month
    #[arg(long, value_name = "AMOUNT", value_parser = amount)]
    max_added_monthly: Option<f64>,
}

fn amount(text: &str) -> Result<f64, String> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or_else(|| "write a plain number, such as 1500".into())
}

impl Gates {
    pub fn check(&self, advice: &Advice) -> Result<(), Failure> {
        let mut tripped = Vec::new();
        let pods = &advice.spec.scale_out_plan.unsatisfied_pod_names;
        if self.fail_on_unsatisfied && !pods.is_empty() {
            tripped.push(format!(
                "--fail-on-unsatisfied: no node for {} ({})",
                count(pods.len(), "pod"),
                some_of(pods, 3)
            ));
        }
        let refused = advice.status.reservations.iter().filter(|reservation| reservation.is_refused());
        let refused: Vec<String> = refused.map(|reservation| reservation.subject()).collect();
        if self.fail_on_unsatisfied && !refused.is_empty() {
            tripped.push(format!("--fail-on-unsatisfied: no room for {}", some_of(&refused, 3)));
        }
        // In cents, so that a limit equal to the cost does not trip on a float's last digit.
        let added = (advice.status.cost.pending_hourly * HOURS_A_MONTH * 100.0).round() / 100.0;
        if let Some(most) = self.max_added_monthly.filter(|most| added > *most) {
            tripped.push(format!("--max-added-monthly: the new nodes cost {added:.2} a month, above {most}"));
        }
        if tripped.is_empty() { Ok(()) } else { Err(Failure::Gate(Error::new(tripped.join("; ")))) }
    }
}
