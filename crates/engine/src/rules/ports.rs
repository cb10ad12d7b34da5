//! Host ports.

use crate::index::Profile;
use crate::model::HostPort;
use crate::snapshot::{Site, Snapshot};

/// The first of the pod's ports that is taken at the site.
pub(super) fn breach(snapshot: &Snapshot, profile: &Profile, site: Site) -> Option<HostPort> {
    let is_taken = |wanted: &HostPort| {
        let collide = |taken: &[HostPort]| taken.iter().any(|taken| taken.collides_with(wanted));
        match site {
            Site::Node(node) => collide(&snapshot.host(node).ports),
            Site::Fresh(machine) => {
                let index = snapshot.index();
                index.class(machine).daemons.iter().any(|&daemon| collide(&index.profile(daemon).ports))
            }
        }
    };
    profile.ports.iter().copied().find(is_taken)
}
