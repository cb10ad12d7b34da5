//! Which provider to use, and how to reach it.

use std::sync::Arc;

use plimsoll_formats::Result;
use plimsoll_formats::prices::PriceList;
use plimsoll_formats::time::Span;

use crate::Provider;
use crate::api::Api;
use crate::virtual_nodes::Virtual;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ProviderKind {
    /// Node objects with no machines behind them, for trials in a throw-away cluster
    Virtual,
}

#[derive(Debug, Clone, clap::Args)]
#[group(id = "provider-settings")]
pub struct Settings {
    /// Add and remove nodes through this provider [default: only advise]
    #[arg(long, value_enum, help_heading = HEADING)]
    pub provider: Option<ProviderKind>,

    /// How long a virtual node takes to register
    #[arg(long, value_name = "DURATION", default_value = "5s", requires = "provider", help_heading = HEADING)]
    virtual_boot_time: Span,
}

const HEADING: &str = "Provider";

impl Settings {
    /// Absent if no provider is chosen. `client` is for the cluster that is scaled, and `namespace` is the operator's.
    pub async fn connect(
        &self,
        client: kube::Client,
        namespace: &str,
        _prices: Arc<PriceList>,
    ) -> Result<Option<Arc<dyn Provider>>> {
        let Some(kind) = self.provider else { return Ok(None) };
        let api = Api(client);
        Ok(Some(match kind {
            ProviderKind::Virtual => Arc::new(Virtual::connect(api, namespace, self.virtual_boot_time.0).await?),
        }))
    }
}
