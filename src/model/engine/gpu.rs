//! Which graphics device the worker is granted, in a build that has a back end for one.

use std::path::PathBuf;

use crate::config::settings::Engine;
use crate::error::{Error, Result};

const NVIDIA: [&str; 3] = ["/dev/nvidia0", "/dev/nvidiactl", "/dev/nvidia-uvm"];
/// A render node can compute, but cannot see or set the screen.
const RENDER_NODE: &str = "/dev/dri/renderD128";
const ALL_LAYERS: u32 = 999;

/// How many of the model's layers go to the device.
pub fn layers(settings: &Engine) -> u32 {
    let built_for_one = cfg!(any(feature = "cuda", feature = "metal", feature = "vulkan"));
    if built_for_one { settings.gpu_layers.unwrap_or(ALL_LAYERS) } else { 0 }
}

/// The owner's choice of device files, or else the first device's.
pub fn devices(settings: &Engine) -> Result<Vec<PathBuf>> {
    let Some(named) = &settings.devices else {
        let usual = NVIDIA.into_iter().chain(cfg!(feature = "vulkan").then_some(RENDER_NODE)).map(PathBuf::from);
        return Ok(usual.filter(|path| layers(settings) > 0 && is_device(path)).collect());
    };
    match named.iter().find(|path| !is_device(path)) {
        Some(path) => {
            Err(Error::new(format!("`engine.devices`: {} is not a character device in /dev", path.display()))
                .hint(format!("Name the graphics device's own files, such as {RENDER_NODE}.")))
        }
        None => Ok(named.clone()),
    }
}

#[cfg(unix)]
fn is_device(path: &std::path::Path) -> bool {
    use std::os::unix::fs::FileTypeExt;
    let is_plain = path.starts_with("/dev") && crate::paths::real_path(path) == path;
    is_plain && path.metadata().is_ok_and(|found| found.file_type().is_char_device())
}

#[cfg(not(unix))]
fn is_device(_: &std::path::Path) -> bool {
    false
}
