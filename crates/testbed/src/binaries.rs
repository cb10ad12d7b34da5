//! Finds the Kubernetes programs, or installs them.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs, io};

use crate::Result;

const PACKAGES: [&str; 3] = ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"];
const HELM: &str = "kubernetes-helm";

#[derive(Debug, Clone)]
pub struct Binaries {
    pub etcd: PathBuf,
    pub api_server: PathBuf,
    pub scheduler: PathBuf,
    pub controller_manager: PathBuf,
    pub kubectl: Option<PathBuf>,
}

impl Binaries {
    /// Looks in `KUBE_BIN`, on `PATH` and in `~/.cache/kube/bin`, and failing that installs there with micromamba.
    pub fn find() -> Result<Self> {
        if let Some(found) = Self::present() {
            return Ok(found);
        }
        install(&PACKAGES, || Self::present().is_some()).map_err(|why| {
            format!(
                "etcd, kube-apiserver, kube-scheduler and kube-controller-manager are not all in KUBE_BIN or on PATH, \
                 and {why}. To get them: micromamba create -p ~/.cache/kube -c conda-forge {}",
                PACKAGES.join(" ")
            )
        })?;
        Ok(Self::present().ok_or("micromamba did not install all of the Kubernetes programs")?)
    }

    fn present() -> Option<Self> {
        Some(Self {
            etcd: locate("etcd")?,
            api_server: locate("kube-apiserver")?,
            scheduler: locate("kube-scheduler")?,
            controller_manager: locate("kube-controller-manager")?,
            kubectl: locate("kubectl"),
        })
    }
}

/// Looks where [`Binaries::find`] does, and installs in the same way.
pub fn helm() -> Result<PathBuf> {
    if locate("helm").is_none() {
        install(&[HELM], || locate("helm").is_some()).map_err(|why| format!("helm is not on PATH, and {why}"))?;
    }
    Ok(locate("helm").ok_or("micromamba did not install helm")?)
}

fn prefix() -> Option<PathBuf> {
    env::home_dir().map(|home| home.join(".cache/kube"))
}

fn locate(name: &str) -> Option<PathBuf> {
    let listed = ["KUBE_BIN", "PATH"].into_iter().filter_map(env::var_os);
    let folders = listed.flat_map(|list| env::split_paths(&list).collect::<Vec<_>>());
    folders.chain(prefix().map(|prefix| prefix.join("bin"))).map(|folder| folder.join(name)).find(|path| path.is_file())
}

fn install(packages: &[&str], is_present: impl Fn() -> bool) -> Result<()> {
    let micromamba = locate("micromamba").ok_or("there is no micromamba to install them with")?;
    let prefix = prefix().ok_or("there is no home folder to install them in")?;
    fs::create_dir_all(prefix.with_file_name(""))?;
    // Several test programs may get here at once.
    let lock = fs::File::create(prefix.with_extension("lock"))?;
    lock.lock()?;
    if is_present() {
        return Ok(());
    }
    say(&format!("installing {} into {}", packages.join(" "), prefix.display()));
    let verb = if prefix.join("conda-meta").is_dir() { "install" } else { "create" };
    let mut command = Command::new(micromamba);
    command.args([verb, "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    let output = command.arg(&prefix).args(packages).stdin(Stdio::null()).output()?;
    if !output.status.success() {
        return Err(format!("micromamba failed: {}", String::from_utf8_lossy(&output.stderr).trim()).into());
    }
    Ok(())
}

/// Says that the current test is skipped.
///
/// # Panics
/// When `CI=true`, where a skip is a failure.
pub fn skip(why: &str) {
    assert!(!env::var("CI").is_ok_and(|ci| ci == "true"), "a test may not be skipped in CI: {why}");
    say(&format!("\nSKIPPED {}: {why}\n", std::thread::current().name().unwrap_or("a test")));
}

/// The test harness hides what `eprintln!` writes in a test that passes.
fn say(message: &str) {
    _ = writeln!(io::stderr(), "{message}");
}
