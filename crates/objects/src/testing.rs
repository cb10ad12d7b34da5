//! What this crate's tests share.

use plimsoll_api::Result;

use crate::Objects;
use crate::read::Reader;

/// The files are called `1.yaml`, `2.yaml` and so on.
pub fn objects(files: &[impl AsRef<[u8]>]) -> Result<Objects> {
    let mut reader = Reader::default();
    for (number, content) in (1..).zip(files) {
        reader.read_bytes(&format!("{number}.yaml"), content.as_ref().to_vec())?;
    }
    reader.finish()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in: {text}");
    }
}
