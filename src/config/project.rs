//! A project's own config: where it is, and how little of it is taken on trust.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::settings::{SandboxMode, Settings, TrustLevel};
use super::tree::{Tree, show_key};
use crate::text;

pub const FOLDER: &str = ".openinterpreter";

/// What a trusted project may set, since none of it widens what can be done or where data goes.
const HARMLESS: &[&str] = &[
    "compact_prompt",
    "developer_instructions",
    "model_context_window",
    "model_max_output_tokens",
    "model_reasoning_effort",
    "model_reasoning_summary",
    "model_verbosity",
    "project_doc_fallback_filenames",
    "project_doc_max_bytes",
    "tool_output_token_limit",
    "tool_style",
];

/// The folders from the project's root down to `cwd`; `cwd` alone if there is no root.
pub fn folders(cwd: &Path, markers: &[String]) -> Vec<PathBuf> {
    let root = cwd.ancestors().position(|folder| markers.iter().any(|marker| folder.join(marker).exists()));
    let mut folders: Vec<PathBuf> = cwd.ancestors().take(root.unwrap_or(0) + 1).map(Path::to_owned).collect();
    folders.reverse();
    folders
}

/// The git folders of the repository that holds `cwd`: its own and, in a linked worktree, the shared one.
pub fn git_folders(cwd: &Path) -> Vec<PathBuf> {
    let Some(top) = cwd.ancestors().find(|folder| folder.join(".git").exists()) else { return Vec::new() };
    let follow = |file: &Path, prefix: &str| {
        let bytes = text::read_start(file, 4096).ok()??;
        let target = String::from_utf8(bytes).ok()?;
        file.parent()?.join(target.strip_prefix(prefix)?.trim()).canonicalize().ok()
    };
    let own = follow(&top.join(".git"), "gitdir:").unwrap_or_else(|| top.join(".git"));
    let shared = follow(&own.join("commondir"), "");
    [Some(own), shared].into_iter().flatten().collect()
}

/// The owner's entry for the folder, else for the project's root, else for the main git checkout.
pub fn trust_level(settings: &Settings, folders: &[PathBuf]) -> Option<TrustLevel> {
    if settings.projects.is_empty() {
        return None;
    }
    let (root, cwd) = (folders.first()?, folders.last()?);
    let git_folders = git_folders(cwd);
    // A project writes its own `.git` file, so the main checkout counts only if it points back here.
    let main_checkout = match git_folders.as_slice() {
        [own, shared] if own.starts_with(shared) && points_back(own, cwd) => shared.parent(),
        [own] if own.parent().is_some_and(|top| cwd.starts_with(top)) => own.parent(),
        _ => None,
    };
    [Some(cwd.as_path()), Some(root), main_checkout].into_iter().flatten().find_map(|folder| {
        let same = |name: &str| Path::new(name) == folder || Path::new(name).canonicalize().is_ok_and(|p| p == folder);
        settings.projects.iter().find(|(name, _)| same(name))?.1.trust_level
    })
}

fn points_back(git_folder: &Path, cwd: &Path) -> bool {
    let link = std::fs::read_to_string(git_folder.join("gitdir")).unwrap_or_default();
    let worktree = git_folder.join(link.trim()).canonicalize();
    worktree.is_ok_and(|file| file.parent().is_some_and(|top| cwd.starts_with(top)))
}

/// Keeps what tightens the owner's settings or is harmless, and warns about the rest.
pub fn restrict(mut project: Tree, owner: &Settings, trust: Option<TrustLevel>, warnings: &mut Vec<String>) -> Tree {
    let trusted = trust == Some(TrustLevel::Trusted);
    // With no provider named, the model's name decides whether a run stays on this machine.
    let runs_on_a_server = (owner.model_provider.is_some() || owner.openai_base_url.is_some())
        && !owner.model.as_deref().is_some_and(|model| model.ends_with(".gguf"));
    let mut ignored = Vec::new();
    project.leaves.retain(|path, leaf| {
        let names: Vec<&str> = path.iter().map(String::as_str).collect();
        let kept = match names.as_slice() {
            ["sandbox_mode"] => serde_json::from_value::<SandboxMode>(leaf.value.clone())
                .map_or(true, |mode| mode <= super::mode_of(owner, trust)),
            ["sandbox_workspace_write", "network_access"] | ["tools", _] => leaf.value == Value::Bool(false),
            ["model"] => trusted && runs_on_a_server,
            [name] => trusted && HARMLESS.contains(name),
            _ => false,
        };
        if !kept {
            ignored.push((leaf.origin.clone(), show_key(path)));
        }
        kept
    });
    if let Some((origin, _)) = ignored.iter().min_by_key(|(origin, _)| origin.line) {
        let names = ignored.iter().map(|(_, name)| format!("`{name}`")).collect::<Vec<_>>().join(", ");
        let reason = if trusted { "a project cannot set that" } else { "an untrusted project can only tighten" };
        let names = text::summary(&names, 400);
        warnings.push(format!("{origin}: ignored {names}: {reason}. Set it in your own config or with -c."));
    }
    project
}
