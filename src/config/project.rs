//! A project's own config: where it is, and how little of it is taken on trust.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::controls::{Controls, Sources};
use super::managed::Managed;
use super::settings::{SandboxMode, Settings, TrustLevel};
use super::tree::{Layer, Tree, show_key};
use super::trust::ProjectFiles;
use super::{Project, git, secrets};
use crate::error::Result;
use crate::home::Home;
use crate::os::Canonical;
use crate::text;

pub const FOLDER: &str = ".openinterpreter";

/// What a trusted project may set, since none of it widens what can be done or where data goes.
const HARMLESS: &[&str] = &[
    "compact_prompt",
    "developer_instructions",
    "harness",
    "model_auto_compact_token_limit",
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

/// Where a project's settings may be. This home and the default one are the owner's, even inside a project.
pub fn settings_folders(folders: &[PathBuf], home: &Home) -> Vec<PathBuf> {
    let homes = [Some(home.root().to_owned()), crate::home::user_home().map(|user| user.join(FOLDER))];
    let homes: Vec<PathBuf> = homes.into_iter().flatten().filter_map(|path| path.canonical().ok()).collect();
    let is_home = |folder: &PathBuf| folder.canonical().is_ok_and(|real| homes.contains(&real));
    folders.iter().map(|folder| folder.join(FOLDER)).filter(|folder| !is_home(folder)).collect()
}

/// The owner's entry for the folder, else for the project's root, else for the main git checkout.
pub fn trust_level(settings: &Settings, folders: &[PathBuf]) -> Option<TrustLevel> {
    if settings.projects.is_empty() {
        return None;
    }
    let (root, cwd) = (folders.first()?, folders.last()?);
    let repository = git::Repository::holding(cwd).filter(git::Repository::is_genuine);
    let main_checkout = repository.as_ref().and_then(|repository| repository.shared.parent());
    [Some(cwd.as_path()), Some(root), main_checkout].into_iter().flatten().find_map(|folder| {
        let same = |name: &str| Path::new(name) == folder || Path::new(name).canonical().is_ok_and(|p| p == folder);
        settings.projects.iter().find(|(name, _)| same(name))?.1.trust_level
    })
}

/// What no project can set, trusted or not: where data goes, what is trusted, devices, and the built-in checks.
const OWNERS_ALONE: &[&str] = &[
    "checks",
    "cli_auth_credentials_store",
    "computer",
    "engine",
    "forward",
    "front_ends",
    "history",
    "images",
    "masking",
    "memories",
    "model_catalog",
    "model_provider",
    "model_providers",
    "notify",
    "offline",
    "openai_base_url",
    "oss_provider",
    "plugins",
    "profile",
    "project_root_markers",
    "projects",
    "releases",
    "shell",
    "shortcuts",
    "tui",
    "undo",
    "voice",
    "web",
];

impl Project {
    pub fn is_trusted_as_is(&self) -> bool {
        self.trusted.is_some() && self.changes.is_empty() && self.level == Some(TrustLevel::Trusted)
    }

    /// Taking a restriction away is a loosening too, so those that the owner last saw hold until the next `trust`.
    pub(super) fn keep_restrictions_of(
        &mut self,
        earlier: &ProjectFiles,
        sources: &mut Sources<'_>,
        owner: &Settings,
    ) -> Result<Controls> {
        for path in earlier.folders.iter().map(|folder| folder.join("config.toml")) {
            let tree = Tree::parse(&earlier.text(&path)?.unwrap_or_default(), Layer::Project, Some(&path))?;
            let chosen =
                tree.get("default_permissions").or(tree.get("sandbox_mode")).and_then(|leaf| leaf.value.as_str());
            let writes_freely = |name: &str| name.contains("workspace") || name.ends_with("danger-full-access");
            if chosen.is_some_and(|name| !writes_freely(name)) && trust_level(owner, &self.folders).is_none() {
                self.level = None;
            }
            for (key, leaf) in tree
                .leaves
                .iter()
                .filter(|(_, leaf)| chosen.is_some() && (leaf.value == "deny" || leaf.value == "none"))
            {
                if let [table, _, section, place @ ..] = key.as_slice()
                    && (table.as_str(), section.as_str()) == ("permissions", "filesystem")
                {
                    let parts = place.iter().map(|part| if part.ends_with("_roots") { "." } else { part });
                    self.still_denied.extend(
                        (!place.iter().any(|part| part == ":root")).then(|| (parts.collect(), leaf.origin.to_string())),
                    );
                }
            }
        }
        let mut controls = sources.project_files(earlier)?;
        controls.rules.keep_restrictions();
        Ok(Controls { hooks: Vec::new(), ..controls })
    }

    /// Notes what the project asks for, and takes out whatever it has not been trusted with.
    pub(super) fn restrict(
        &mut self,
        tree: &mut Tree,
        controls: &mut Controls,
        owner: &Settings,
        managed: &Managed,
        bypass_hook_trust: bool,
        warnings: &mut Vec<String>,
    ) {
        let (trusted, level) = (self.is_trusted_as_is(), self.level);
        // With no provider named, the model's name decides whether a run stays on this machine.
        let on_a_server = (owner.model_provider.is_some() || owner.openai_base_url.is_some())
            && !owner.model.as_deref().is_some_and(|model| model.ends_with(".gguf"));
        let (mut barred, mut withheld) = (Vec::new(), Vec::new());
        tree.leaves.retain(|path, leaf| {
            let names: Vec<&str> = path.iter().map(String::as_str).collect();
            if OWNERS_ALONE.contains(&names[0]) || (names[0] == "model" && !on_a_server) {
                barred.push(format!("`{}` at {}", show_key(path), leaf.origin));
                return false;
            }
            let needs_no_trust = match names.as_slice() {
                // Even a stricter mode would drop what the owner's own profile denies.
                ["sandbox_mode"] => {
                    super::profile_of(owner, managed).is_none()
                        && serde_json::from_value::<SandboxMode>(leaf.value.clone())
                            .is_ok_and(|mode| mode <= super::mode_of(owner, managed, level))
                }
                ["sandbox_workspace_write", "network_access"] | ["tools", _] => leaf.value == Value::Bool(false),
                [name] => level == Some(TrustLevel::Trusted) && (*name == "model" || HARMLESS.contains(name)),
                _ => false,
            };
            if !needs_no_trust {
                let value =
                    if secrets::is_secret_setting(path) { secrets::MASK.into() } else { leaf.value.to_string() };
                self.asks.push(format!("set {} = {value} ({})", show_key(path), leaf.origin));
                withheld.push(format!("`{}`", show_key(path)));
            }
            needs_no_trust || trusted
        });

        let allowances = controls.rules.allowances();
        withheld.extend((!allowances.is_empty()).then(|| "rules that allow".into()));
        withheld.extend((!controls.hooks.is_empty() && !bypass_hook_trust).then(|| "hooks".into()));
        self.asks.extend(allowances);
        self.asks.extend(
            controls.hooks.iter().map(|hook| format!("run `{}` on {:?} ({})", hook.command, hook.event, hook.origin)),
        );
        if !barred.is_empty() {
            warnings.push(format!("a project cannot set {}", text::summary(&barred.join(", "), 600)));
        }
        if trusted {
            return;
        }
        controls.rules.keep_restrictions();
        controls.hooks.retain(|_| bypass_hook_trust);
        if !withheld.is_empty() {
            let why = if self.trusted.is_some() { "changed since you trusted them" } else { "are not trusted yet" };
            let what = text::summary(&withheld.join(", "), 400);
            warnings.push(format!(
                "this project's settings {why}, so these are ignored: {what}. Review them with `interpreter trust`."
            ));
        }
    }
}
