//! Where a CA bundle, a certificate and its key are.

use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsFiles {
    pub ca: PathBuf,
    pub cert: PathBuf,
    pub key: PathBuf,
}

impl TlsFiles {
    /// These relative paths, placed in `folder`.
    pub fn under(&self, folder: &Path) -> Self {
        Self { ca: folder.join(&self.ca), cert: folder.join(&self.cert), key: folder.join(&self.key) }
    }
}
