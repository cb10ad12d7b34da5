//! Reading a live cluster. It only ever lists.

mod list;

use std::path::PathBuf;

use plimsoll_api::kind::Kind;
use plimsoll_api::{Error, Gap};
use plimsoll_cluster::{Config, Page};
use plimsoll_objects::read::Reader;

use super::Failure;
use list::Listing;

#[derive(Debug, clap::Args)]
pub struct Cluster {
    /// Read the cluster as well, and put the files on top of it. With no -f, the cluster is read anyway
    #[arg(long)]
    live: bool,

    #[command(flatten)]
    access: Access,
}

/// Which cluster.
#[derive(Debug, clap::Args)]
pub struct Access {
    /// The kubeconfig of the cluster [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The context to use [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Cluster {
    /// Naming a cluster is asking for it.
    pub fn is_asked_for(&self) -> bool {
        self.live || self.access.kubeconfig.is_some() || self.access.context.is_some()
    }

    /// Adds the cluster's objects to those of the files, whose constraint, if they have one, is the one that applies.
    pub fn read_into(&self, reader: &mut Reader) -> Result<(), Failure> {
        let mut kinds = Kind::of_a_cluster().chain([Kind::PodMetrics]).collect::<Vec<_>>();
        kinds.retain(|kind| *kind != Kind::ScalingConstraint || !reader.has_pools());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Failure::other(format!("cannot start the network runtime: {error}")))?;
        for (kind, Listing { pages, refused }) in runtime.block_on(self.list(kinds))? {
            if refused {
                reader.note_gap(Gap::Refused(kind));
            }
            for Page(page) in pages {
                reader.read_bytes(&format!("the cluster's {}", kind.plural()), page.into())?;
            }
        }
        reader.note_listed();
        Ok(())
    }

    async fn list(&self, kinds: Vec<Kind>) -> Result<Vec<(Kind, Listing)>, Failure> {
        let hint = "give files with -f or a cluster with --kubeconfig, or try `plimsoll demo`";
        let config = self.access.config(hint).await?.with_retries(true);
        let server = config.server();
        let failed = |what: &str, cause: &str| {
            let error = Error::new(format!("cannot {what} at {server}: {cause}"));
            Failure::Other(error.with_hint("check that `kubectl get nodes` works, or give a dump with -f"))
        };
        let client = config.connect().map_err(|error| failed("sign in to the cluster", error.message()))?;

        let tasks: Vec<_> =
            kinds.into_iter().map(|kind| (kind, tokio::spawn(list::all(client.clone(), kind)))).collect();
        let mut listings = Vec::new();
        for (kind, task) in tasks {
            let what = format!("list {}", kind.plural());
            let listing = task.await.map_err(|error| failed(&what, &error.to_string()))?;
            listings.push((kind, listing.map_err(|error| failed(&what, error.message()))?));
        }
        if listings.iter().all(|(_, listing)| listing.pages.is_empty()) {
            let error = Error::new(format!("the cluster at {server} lets this user list nothing"));
            return Err(Failure::Other(error.with_hint("ask for `list` on nodes and pods, or give a dump with -f")));
        }
        Ok(listings)
    }
}

impl Access {
    /// `hint` is for a user who has no cluster.
    pub async fn config(&self, hint: &str) -> Result<Config, Error> {
        let config = Config::load(self.kubeconfig.as_deref(), self.context.as_deref()).await;
        config.map_err(|error| if error.hint().is_some() { error } else { error.with_hint(hint) })
    }
}
