//! Fetched prices, kept between runs.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

pub struct Entry(PathBuf);

impl Entry {
    /// In `folder`, or else in the user's cache folder. Absent if the user has none.
    pub fn new(folder: Option<&Path>, key: &str) -> Option<Self> {
        let set = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let usual =
            || set("XDG_CACHE_HOME").or_else(|| set("LOCALAPPDATA")).or_else(|| Some(env::home_dir()?.join(".cache")));
        let folder = folder.map(Path::to_path_buf).or_else(|| Some(usual()?.join("plimsoll")))?;
        let name: String = key.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
        Some(Self(folder.join(format!("prices-{name}.json"))))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The content and its age.
    pub fn read(&self) -> Option<(Vec<u8>, Duration)> {
        let age = fs::metadata(&self.0).ok()?.modified().ok()?.elapsed().unwrap_or_default();
        Some((fs::read(&self.0).ok()?, age))
    }

    /// Whole or not at all, so that another run never reads half of it.
    pub fn write(&self, content: &str) -> io::Result<()> {
        self.0.parent().map_or(Ok(()), fs::create_dir_all)?;
        let draft = self.0.with_extension(format!("{}.tmp", std::process::id()));
        fs::write(&draft, content)
            .and_then(|()| fs::rename(&draft, &self.0))
            .inspect_err(|_| drop(fs::remove_file(&draft)))
    }
}
