//! What an owner or an administrator asks of a release.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Config;
use crate::home;

/// An unknown key is an error, since it may be a requirement that would go unenforced.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Releases {
    /// The URL or folder that `update` reads. The built-in one when unset.
    pub source: Option<String>,
    /// The minisign public keys that may sign a release, in place of the installed and built-in ones.
    pub keys: Vec<String>,
    /// The GitHub repository, as OWNER/NAME, whose workflow may attest to a build.
    pub repository: Option<String>,
    /// When unset, provenance is required if a repository is known. Any that a release has must hold.
    pub require_provenance: Option<bool>,
    /// A Sigstore trusted root, in place of the built-in one.
    pub sigstore_root: Option<PathBuf>,
    /// The file of a cosign public key that must have countersigned the manifest.
    pub cosign_key: Option<PathBuf>,
    /// The minisign public keys of independent rebuilders.
    pub rebuilders: Vec<String>,
    /// How many of them must have reproduced the binary. All of them when unset.
    pub rebuilders_required: Option<NonZeroU32>,
    /// The largest binary to take.
    pub max_bytes: u64,
}

impl Default for Releases {
    fn default() -> Self {
        Self {
            source: None,
            keys: Vec::new(),
            repository: None,
            require_provenance: None,
            sigstore_root: None,
            cosign_key: None,
            rebuilders: Vec::new(),
            rebuilders_required: None,
            max_bytes: 256 << 20,
        }
    }
}

impl Releases {
    /// An administrator's table replaces the owner's whole, since any one key of it could weaken the others.
    /// A relative path starts at the folder of the file that holds it.
    pub fn in_force(config: &Config) -> Self {
        let managed = &config.managed;
        let resolve = |name: &str, path: &Path| {
            let file = if managed.releases.is_some() { managed.file.clone() } else { config.origin(name).file };
            home::resolve(path, file.as_deref().and_then(Path::parent).unwrap_or(&config.cwd))
        };
        let mut releases = managed.releases.as_ref().unwrap_or(&config.settings.releases).clone();
        releases.sigstore_root = releases.sigstore_root.map(|path| resolve("releases.sigstore_root", &path));
        releases.cosign_key = releases.cosign_key.map(|path| resolve("releases.cosign_key", &path));
        if let Some(folder) = releases.source.as_mut().filter(|source| !source.contains("://")) {
            *folder = resolve("releases.source", folder.as_ref()).to_string_lossy().into_owned();
        }
        releases
    }

    /// The files that say whom to trust.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.sigstore_root.iter().chain(&self.cosign_key)
    }
}
