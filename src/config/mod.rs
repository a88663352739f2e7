//! Resolved settings: the layers merged in order, checked, and with the origin of each value.

mod check;
pub mod project;
pub mod secrets;
pub mod settings;
pub mod tree;

use std::path::{Path, PathBuf};

use serde_json::Value;

use self::secrets::{Redactor, Variables};
use self::settings::{Limits, SandboxMode, Settings, TrustLevel};
use self::tree::{Key, Layer, Leaf, Origin, Tree, key};
use crate::error::{Context, Error, Result};
use crate::home::{self, Home};
use crate::text;

const SYSTEM_CONFIG: &str = "/etc/codex/config.toml";
const MANAGED_CONFIG: &str = "/etc/codex/managed_config.toml";
const REQUIREMENTS: [&str; 2] = ["/etc/openinterpreter/requirements.toml", "/etc/codex/requirements.toml"];

/// What the command line contributes.
#[derive(Default)]
pub struct Overrides {
    pub cwd: Option<PathBuf>,
    pub profile: Option<String>,
    pub assignments: Vec<String>,
    /// Dedicated flags, which beat `-c`.
    pub flags: Vec<(&'static str, Value)>,
    pub features: Vec<(String, bool)>,
    /// Use the provider that `oss_provider` names.
    pub local_server: bool,
    pub ignore_user_config: bool,
    pub strict: bool,
}

pub struct Config {
    pub settings: Settings,
    pub home: Home,
    pub cwd: PathBuf,
    /// From the project's root down to `cwd`.
    pub project_folders: Vec<PathBuf>,
    pub trust: Option<TrustLevel>,
    pub variables: Variables,
    pub redactor: Redactor,
    pub warnings: Vec<String>,
    tree: Tree,
}

impl Config {
    pub fn load(home: Home, overrides: &Overrides) -> Result<Self> {
        let started_in = std::env::current_dir().map_err(|cause| {
            Error::from(cause).within("cannot find the current folder").hint("Change to one that exists.")
        })?;
        let cwd = working_folder(&started_in, overrides.cwd.as_deref())?;
        let command_line = command_line_layer(overrides, &started_in)?;
        let mut loader = Loader::default();
        loader.raise_limit(&command_line);
        let mut tree = loader.owner_layers(&home, overrides, &command_line)?;
        let mut above_project = command_line;
        if overrides.local_server {
            let named = above_project.get("oss_provider").or(tree.get("oss_provider")).map(|leaf| leaf.value.clone());
            above_project.set(key("model_provider"), named.unwrap_or("ollama".into()), Origin::COMMAND_LINE);
        }
        above_project.merge(loader.file(Path::new(MANAGED_CONFIG), Layer::Managed)?.unwrap_or_default());

        let mut owner_tree = tree.clone();
        stack(&mut owner_tree, above_project.clone())?;
        let owner = check::typed(&owner_tree)?;
        let project_folders = project::folders(&cwd, &owner.project_root_markers);
        let trust = project::trust_level(&owner, &project_folders);

        let mut warnings = Vec::new();
        let mut unknown = Vec::new();
        let real_home = home.root().canonicalize().ok();
        for folder in project_folders.iter().map(|folder| folder.join(project::FOLDER)) {
            if folder.canonicalize().ok() == real_home {
                continue;
            }
            if let Some(mut layer) = loader.file(&folder.join("config.toml"), Layer::Project)? {
                unknown.extend(check::unused(&layer, &check::typed(&layer)?)?.unknown);
                translate_permissions(&mut layer).ok();
                tree.merge(project::restrict(layer, &owner, trust, &mut warnings));
            }
        }
        stack(&mut tree, above_project)?;
        let settings = check::typed(&tree)?;

        let unused = check::unused(&tree, &settings)?;
        unknown.extend(unused.unknown);
        if overrides.strict && !unknown.is_empty() {
            return Err(Error::new(unknown.join("\n")).hint("Correct or remove it, or drop --strict-config."));
        }
        warnings.extend(unknown.into_iter().chain(unused.unsupported));

        let variables = Variables::load(&home.root().join(".env"), loader.limit)?;
        let saved_key = secrets::saved_openai_key(&home.root().join("auth.json"), loader.limit).unwrap_or(None);
        let redactor = Redactor::new(&settings, &variables, saved_key);
        Ok(Self { settings, home, cwd, project_folders, trust, variables, redactor, warnings, tree })
    }

    pub fn sandbox_mode(&self) -> SandboxMode {
        mode_of(&self.settings, self.trust)
    }

    pub fn origin(&self, dotted: &str) -> Origin {
        self.tree.origin(&key(dotted))
    }

    /// Every setting in force with its origin, credentials masked.
    pub fn resolved(&self) -> Result<Vec<(Key, Leaf)>> {
        let mut root = serde_json::to_value(&self.settings)?;
        root["sandbox_mode"] = serde_json::to_value(self.sandbox_mode())?;
        let mut found = Vec::new();
        self.flatten(root, &mut Key::new(), &mut found);
        Ok(found)
    }

    fn flatten(&self, value: Value, path: &mut Key, found: &mut Vec<(Key, Leaf)>) {
        let value = match value {
            Value::Null => return,
            Value::Object(table) => {
                for (name, inner) in table {
                    path.push(name);
                    self.flatten(inner, path, found);
                    path.pop();
                }
                return;
            }
            _ if secrets::is_secret_setting(path) => secrets::MASK.into(),
            Value::String(text) => match secrets::url_login(&text) {
                Some(login) => self.redactor.text(text.replacen(login, secrets::MASK, 1)).into(),
                None => self.redactor.text(text).into(),
            },
            other => other,
        };
        found.push((path.clone(), Leaf { value, origin: self.tree.origin(path) }));
    }

    /// Stops a run that an administrator meant to bind, since their rules could not be applied.
    pub fn refuse_unenforced_policy(&self) -> Result<()> {
        match REQUIREMENTS.iter().find(|path| Path::new(path).exists()) {
            Some(path) => Err(Error::new(format!("this version cannot enforce the managed policy in {path}"))
                .hint("Ask your administrator for a version that can.")),
            None => Ok(()),
        }
    }

    /// The owner's rule and hook files, which this version does not apply.
    pub fn unapplied_files(&self) -> Vec<PathBuf> {
        let rules = std::fs::read_dir(self.home.root().join("rules")).into_iter().flatten().flatten();
        let rules = rules.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|end| end == "rules"));
        rules.chain(Some(self.home.root().join("hooks.json")).filter(|path| path.exists())).collect()
    }
}

fn mode_of(settings: &Settings, trust: Option<TrustLevel>) -> SandboxMode {
    settings.sandbox_mode.unwrap_or(if trust.is_some() { SandboxMode::WorkspaceWrite } else { SandboxMode::ReadOnly })
}

fn working_folder(started_in: &Path, chosen: Option<&Path>) -> Result<PathBuf> {
    let path = chosen.map_or_else(|| started_in.to_owned(), |path| home::resolve(path, started_in));
    existing_folder(&path).map_err(|error| error.hint("Give -C a folder that exists."))
}

/// The real path of a folder, which must be one that a record can name.
pub fn existing_folder(path: &Path) -> Result<PathBuf> {
    let real = path.canonicalize().at("open the folder", path)?;
    match real.to_str() {
        Some(_) if real.is_dir() => Ok(real),
        Some(_) => Err(Error::new(format!("{} is not a folder", path.display()))),
        None => Err(Error::new(format!("the name {} is not valid UTF-8", real.display()))),
    }
}

fn command_line_layer(overrides: &Overrides, started_in: &Path) -> Result<Tree> {
    let mut layer = Tree::default();
    for assignment in &overrides.assignments {
        layer.merge(Tree::from_override(assignment)?);
    }
    translate_permissions(&mut layer)?;
    for (name, value) in &overrides.flags {
        layer.set(key(name), value.clone(), Origin::COMMAND_LINE);
    }
    for (name, on) in &overrides.features {
        if !check::FEATURES.contains(&name.as_str()) {
            let known = check::FEATURES.join(", ");
            return Err(Error::new(format!("unknown feature `{name}`")).hint(format!("The features are: {known}.")));
        }
        layer.set(vec!["features".into(), name.clone()], (*on).into(), Origin::COMMAND_LINE);
    }
    resolve_paths(&mut layer, started_in);
    Ok(layer)
}

/// Puts one of the owner's layers on top of the others.
fn stack(tree: &mut Tree, mut layer: Tree) -> Result<()> {
    translate_permissions(&mut layer)?;
    // A provider defined afresh must not inherit the built-in one's key.
    for path in layer.leaves.keys() {
        if let [table, _, field] = path.as_slice()
            && table == "model_providers"
            && field == "name"
        {
            tree.leaves.retain(|old, leaf| !(old.starts_with(&path[..2]) && leaf.origin.layer == Layer::Default));
        }
    }
    tree.merge(layer);
    Ok(())
}

/// `default_permissions` and `sandbox_mode` choose the same thing, so the higher layer must win.
fn translate_permissions(layer: &mut Tree) -> Result<()> {
    let Some(Leaf { value: Value::String(name), origin }) = layer.get("default_permissions").cloned() else {
        return Ok(());
    };
    let mode = match name.as_str() {
        ":read-only" => "read-only",
        ":workspace" => "workspace-write",
        ":danger-full-access" => "danger-full-access",
        _ => {
            return Err(Error::new(format!("{origin}: this version cannot enforce the permission profile `{name}`"))
                .hint("Use `:read-only`, `:workspace` or `:danger-full-access`."));
        }
    };
    layer.take(&key("default_permissions"));
    layer.set(key("sandbox_mode"), mode.into(), origin);
    Ok(())
}

/// Relative paths start at the folder of the file that holds them.
fn resolve_paths(layer: &mut Tree, base: &Path) {
    let resolve = |value: &mut Value| {
        if let Value::String(path) = value {
            *path = home::resolve(Path::new(path), base).to_string_lossy().into_owned();
        }
    };
    for (path, leaf) in &mut layer.leaves {
        match (path.last().map(String::as_str), &mut leaf.value) {
            (Some("model_instructions_file"), value) => resolve(value),
            (Some("writable_roots"), Value::Array(roots)) => roots.iter_mut().for_each(resolve),
            _ => {}
        }
    }
}

struct Loader {
    limit: u64,
}

impl Default for Loader {
    fn default() -> Self {
        Self { limit: Limits::default().config_bytes }
    }
}

impl Loader {
    fn raise_limit(&mut self, layer: &Tree) {
        self.limit = layer.get("limits.config_bytes").and_then(|leaf| leaf.value.as_u64()).unwrap_or(self.limit);
    }

    fn file(&self, path: &Path, layer: Layer) -> Result<Option<Tree>> {
        let Some(source) = text::read_settings(path, self.limit)? else { return Ok(None) };
        let mut tree = Tree::parse(&source, layer, Some(path))?;
        resolve_paths(&mut tree, path.parent().unwrap_or(path));
        Ok(Some(tree))
    }

    /// Defaults, the system's file, the owner's file and the chosen profile.
    fn owner_layers(&mut self, home: &Home, overrides: &Overrides, command_line: &Tree) -> Result<Tree> {
        let mut tree = Tree::parse(include_str!("providers.toml"), Layer::Default, None)?;
        stack(&mut tree, self.file(Path::new(SYSTEM_CONFIG), Layer::System)?.unwrap_or_default())?;
        if !overrides.ignore_user_config {
            stack(&mut tree, self.file(&home.root().join("config.toml"), Layer::User)?.unwrap_or_default())?;
        }
        self.raise_limit(&tree);
        self.raise_limit(command_line);

        let chosen = command_line.get("profile").or(tree.get("profile"));
        let name = overrides.profile.clone().or_else(|| Some(chosen?.value.as_str()?.to_owned()));
        let mut tables = tree.take(&key("profiles"));
        let Some(name) = name else { return Ok(tree) };
        let path = home.root().join(format!("{name}.config.toml"));
        let file = if name.contains('/') { None } else { self.file(&path, Layer::Profile)? };
        let table_key = [name.clone()];
        if file.is_none() && tables.under(&table_key).next().is_none() {
            return Err(Error::new(format!("there is no profile `{name}`"))
                .hint(format!("Create {}, or a [profiles.{name}] table in config.toml.", path.display())));
        }
        let mut table = tables.take(&table_key);
        table.leaves.values_mut().for_each(|leaf| leaf.origin.layer = Layer::Profile);
        stack(&mut tree, table)?;
        stack(&mut tree, file.unwrap_or_default())?;
        Ok(tree)
    }
}
