//! Reads the owner's layers of settings, and stacks one on another.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::settings::{Limits, SandboxMode};
use super::tree::{Layer, Leaf, Origin, Tree, key};
use super::{Overrides, check};
use crate::error::{Error, Result};
use crate::home::{self, Home};
use crate::os;
use crate::text;

pub const SYSTEM_FOLDER: &str = os::SYSTEM_FOLDERS[1];

/// The `[hooks]` table of one file. These add up instead of merging.
pub struct HookTable {
    pub file: PathBuf,
    pub layer: Layer,
    pub table: Value,
}

pub struct Loader {
    pub limit: u64,
    pub hook_tables: Vec<HookTable>,
}

impl Loader {
    pub fn new(command_line: &mut Tree) -> Self {
        let mut loader = Self { limit: Limits::default().config_bytes, hook_tables: Vec::new() };
        loader.raise_limit(command_line);
        loader.take_hooks(command_line, "command line".as_ref(), Layer::CommandLine);
        loader
    }

    fn raise_limit(&mut self, layer: &Tree) {
        self.limit = layer.get("limits.config_bytes").and_then(|leaf| leaf.value.as_u64()).unwrap_or(self.limit);
    }

    fn take_hooks(&mut self, tree: &mut Tree, file: &Path, layer: Layer) {
        let hooks = tree.take(&key("hooks"));
        if !hooks.leaves.is_empty() {
            self.hook_tables.push(HookTable { file: file.to_owned(), layer, table: hooks.to_json() });
        }
    }

    pub fn parse(&mut self, source: &str, path: &Path, layer: Layer) -> Result<Tree> {
        let mut tree = Tree::parse(source, layer, Some(path))?;
        resolve_paths(&mut tree, path.parent().unwrap_or(path));
        self.take_hooks(&mut tree, path, layer);
        translate_permissions(&mut tree);
        Ok(tree)
    }

    pub fn file(&mut self, path: &Path, layer: Layer) -> Result<Tree> {
        self.parse(&text::read_settings(path, self.limit)?.unwrap_or_default(), path, layer)
    }

    /// Defaults, the system's file, the owner's file and the chosen profile.
    pub fn owner_layers(&mut self, home: &Home, overrides: &Overrides, command_line: &Tree) -> Result<Tree> {
        let mut tree = super::providers::always()?;
        stack(&mut tree, self.file(&Path::new(SYSTEM_FOLDER).join("config.toml"), Layer::System)?);
        if !overrides.ignore_user_config {
            stack(&mut tree, self.file(&home.root().join("config.toml"), Layer::User)?);
        }
        self.raise_limit(&tree);
        self.raise_limit(command_line);

        let chosen = command_line.get("profile").or(tree.get("profile"));
        let name = overrides.profile.clone().or_else(|| Some(chosen?.value.as_str()?.to_owned()));
        let mut tables = tree.take(&key("profiles"));
        let Some(name) = name else { return Ok(tree) };
        let (path, table_key) = (home.root().join(format!("{name}.config.toml")), [name.clone()]);
        if name.contains('/') || (!path.exists() && tables.under(&table_key).next().is_none()) {
            return Err(Error::new(format!("there is no profile `{name}`"))
                .hint(format!("Create {}, or a [profiles.{name}] table in config.toml.", path.display())));
        }
        let mut table = tables.take(&table_key);
        table.leaves.values_mut().for_each(|leaf| leaf.origin.layer = Layer::Profile);
        translate_permissions(&mut table);
        stack(&mut tree, table);
        stack(&mut tree, self.file(&path, Layer::Profile)?);
        Ok(tree)
    }
}

pub fn command_line(overrides: &Overrides, started_in: &Path) -> Result<Tree> {
    let mut layer = Tree::default();
    for assignment in &overrides.assignments {
        layer.merge(Tree::from_override(assignment)?);
    }
    translate_permissions(&mut layer);
    let mut flags = Tree::default();
    for (name, value) in &overrides.flags {
        flags.set(key(name), value.clone(), Origin::COMMAND_LINE);
    }
    translate_permissions(&mut flags);
    stack(&mut layer, flags);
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

pub fn stack(tree: &mut Tree, layer: Tree) {
    // `default_permissions` and `sandbox_mode` choose the same thing, so the higher layer must win.
    if layer.get("sandbox_mode").is_some() {
        tree.take(&key("default_permissions"));
    }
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
}

/// A built-in permission profile is a sandbox mode by another name.
pub fn translate_permissions(layer: &mut Tree) {
    if let Some(Leaf { value, origin }) = layer.get("default_permissions").cloned()
        && let Some(mode) = SandboxMode::ALL.into_iter().find(|mode| value == mode.profile_name())
    {
        layer.take(&key("default_permissions"));
        layer.set(key("sandbox_mode"), serde_json::json!(mode), origin);
    }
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
            (Some("model_instructions_file" | "ca_file"), value) => resolve(value),
            (Some("folder"), value) if path[0] == "web" => resolve(value),
            (Some("cwd"), value) if path[0] == "mcp_servers" && path.len() == 3 => resolve(value),
            (Some("writable_roots" | "read" | "write"), Value::Array(roots)) => roots.iter_mut().for_each(resolve),
            _ => {}
        }
    }
}
