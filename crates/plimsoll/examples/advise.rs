//! Advises on the demo's cluster, with a price, weights, a scorer and a choice of winner of the caller's own.
//!
//! Run it with `cargo run --example advise`.

use plimsoll::{Advisor, Mode, Options, Request, Weights};

fn main() -> Result<(), plimsoll::Error> {
    let mut options = Options::default();
    options.mode = Mode::Incremental;

    let advisor = Advisor::builder()
        .options(options)
        .price_list("prices.json", include_str!("../demo/prices.json"))
        // A negotiated rate beats the list.
        .price(|node| (node.instance_type == "c6i.2xlarge").then_some(0.25))
        // These cores get more done.
        .weights(|instance_type| instance_type.starts_with("c6i.").then(|| Weights::new(7.0, 1.0, 20.0)))
        // Losing a node should not take many pods with it.
        .scorer(|node| if node.pods().len() > 20 { node.score() / 2.0 } else { node.score() })
        // Zone b is next to the database, which is worth a tenth of the score.
        .winner(|nodes| {
            nodes.iter().find(|node| node.offering().zone.ends_with('b') && node.score() >= 0.9 * nodes[0].score())
        })
        .build()?;

    let request = Request::new()
        .input("cluster.yaml", include_str!("../demo/cluster.yaml"))
        .input("constraint.yaml", include_str!("../demo/constraint.yaml"));

    for answer in advisor.advise(request) {
        let answer = answer?;
        println!("{}", answer.message());
        for purchase in answer.purchases() {
            let node = purchase.offering;
            println!("  step {}: add {} {} in {}", purchase.step, purchase.count, node.instance_type, node.zone);
        }
        for removal in answer.removals() {
            println!("  step {}: remove {}: {}", removal.step, removal.node, removal.reason);
        }
    }
    Ok(())
}
