//! Resolved settings: the layers merged in order, checked, and with the origin of each value.

pub mod capabilities;
mod check;
pub mod controls;
pub mod edit;
pub mod extensions;
pub mod git;
pub mod harness;
pub mod hooks;
mod layers;
pub mod managed;
pub mod masking;
pub mod plugins;
pub mod project;
mod providers;
pub mod secrets;
pub mod settings;
pub mod supply;
pub mod tree;
pub mod trust;

use std::path::{Path, PathBuf};

use serde_json::Value;

pub use self::check::FEATURES;
use self::controls::{Controls, Sources};
use self::hooks::Places;
use self::layers::{Loader, stack};
use self::managed::Managed;
use self::masking::Masker;
use self::secrets::{Redactor, Variables};
use self::settings::{SandboxMode, Settings, TrustLevel};
use self::tree::{Key, Layer, Leaf, Origin, Tree, key};
use self::trust::{Change, ProjectFiles, Trusted};
use crate::error::{Context, Error, Result};
use crate::home::{self, Home};
use crate::os::Canonical;

/// What the command line contributes.
#[derive(Default, Clone)]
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
    pub ignore_rules: bool,
    pub bypass_hook_trust: bool,
    pub strict: bool,
}

impl Overrides {
    /// The flags that replace or leave out what the files say. No value is named, since one may be a credential.
    fn one_off(&self) -> Vec<String> {
        let keys =
            self.assignments.iter().map(|text| format!("-c {}", text.split('=').next().unwrap_or_default().trim()));
        let switches = [
            (self.ignore_user_config, "--ignore-user-config"),
            (self.ignore_rules, "--ignore-rules"),
            (self.bypass_hook_trust, "--dangerously-bypass-hook-trust"),
            (!self.features.is_empty(), "--enable or --disable"),
        ];
        keys.chain(switches.into_iter().filter(|(on, _)| *on).map(|(_, flag)| flag.into())).collect()
    }
}

#[derive(Clone)]
pub struct Config {
    pub settings: Settings,
    pub managed: Managed,
    pub controls: Controls,
    pub plugins: Vec<plugins::Plugin>,
    pub home: Home,
    pub cwd: PathBuf,
    pub project: Project,
    pub variables: Variables,
    pub redactor: Redactor,
    pub masker: Masker,
    pub warnings: Vec<String>,
    pub one_off: Vec<String>,
    /// The settings profile that `-p` chose.
    pub profile: Option<String>,
    tree: Tree,
}

#[derive(Clone)]
pub struct Project {
    /// From its root down to the working folder.
    pub folders: Vec<PathBuf>,
    pub level: Option<TrustLevel>,
    pub trusted: Option<Trusted>,
    /// How its files differ from what was trusted.
    pub changes: Vec<Change>,
    /// What it would add, were it trusted as it is.
    pub asks: Vec<String>,
    /// What it denied when it was trusted, each with its origin.
    pub still_denied: Vec<(PathBuf, String)>,
}

impl Config {
    pub fn load(home: Home, overrides: &Overrides) -> Result<Self> {
        let started_in = std::env::current_dir().map_err(|cause| {
            Error::from(cause).within("cannot find the current folder").hint("Change to one that exists.")
        })?;
        let cwd = working_folder(&started_in, overrides.cwd.as_deref())?;
        let managed = Managed::load()?;
        let mut top = layers::command_line(overrides, &started_in)?;
        let mut loader = Loader::new(&mut top);
        let mut tree = loader.owner_layers(&home, overrides, &top)?;
        if overrides.local_server {
            let named = top.get("oss_provider").or(tree.get("oss_provider")).map(|leaf| leaf.value.clone());
            top.set(key("model_provider"), named.unwrap_or("ollama".into()), Origin::COMMAND_LINE);
        }
        stack(&mut top, loader.file(&Path::new(layers::SYSTEM_FOLDER).join("managed_config.toml"), Layer::Managed)?);
        let mut owner_tree = tree.clone();
        stack(&mut owner_tree, top.clone());
        let owner: Settings = check::typed(&owner_tree)?;

        let (mut warnings, mut unknown) = (Vec::new(), Vec::new());
        let folders = project::folders(&cwd, &owner.project_root_markers);
        let mut files = ProjectFiles::read(project::settings_folders(&folders, &home), loader.limit)?;
        let mut project_tree = Tree::default();
        for path in files.folders.iter().map(|folder| folder.join("config.toml")) {
            let Some(source) = files.text(&path)? else { continue };
            let layer = loader.parse(&source, &path, Layer::Project)?;
            unknown.extend(check::drop_unknown(layer, &mut project_tree)?);
        }
        let places = Places { cwd: &cwd, project_root: &folders[0] };
        let mut sources = Sources { loader: &loader, places, overrides, warnings: &mut warnings };
        let (mut controls, mut added) = (sources.managed(&managed)?, sources.owner(&home)?);
        let mut offered = sources.project(&mut files)?;
        [&mut added, &mut offered]
            .into_iter()
            .for_each(|group| group.hooks.retain(|hook| !sources.is_switched_off(hook)));

        let servers = check::typed::<Settings>(&project_tree)?.mcp_servers.into_values();
        servers.flat_map(|it| it.scripts(&cwd)).try_for_each(|script| files.add_script(&script, loader.limit))?;

        let trusted = Trusted::load(&home, &folders[0])?;
        let changes = trusted.as_ref().unwrap_or(&Trusted::default()).changes(&files);
        let level = project::trust_level(&owner, &folders).or(trusted.as_ref().map(|_| TrustLevel::Trusted));
        let earlier = trusted.as_ref().filter(|_| !changes.is_empty()).map(|trusted| trusted.copy(&files.folders));
        let mut project =
            Project { folders: folders.clone(), level, trusted, changes, asks: Vec::new(), still_denied: Vec::new() };
        if let Some(earlier) = earlier {
            added.extend(project.keep_restrictions_of(&earlier, &mut sources, &owner)?);
        }
        project.restrict(&mut project_tree, &mut offered, &owner, &managed, overrides.bypass_hook_trust, &mut warnings);
        stack(&mut tree, project_tree);
        stack(&mut tree, top);
        managed.features.iter().for_each(|(name, on)| {
            tree.set(vec!["features".into(), name.clone()], (*on).into(), Origin::managed(&managed))
        });
        if managed.file.is_some() {
            tree.set(key("masking.enabled"), true.into(), Origin::managed(&managed));
        }
        providers::add_named(&mut tree)?;
        let mut plugins = plugins::installed(&home, &tree, &managed, &Places { cwd: &cwd, project_root: &folders[0] });
        for plugin in plugins.iter_mut().filter(|plugin| plugin.state == plugins::State::On) {
            plugin.add_servers(&mut tree);
            added.hooks.extend(plugin.contents.hooks.iter().cloned());
        }
        let mut settings: Settings = check::typed(&tree)?;

        for (name, server) in settings.mcp_servers.iter_mut().filter(|(_, it)| it.command.is_some() && it.has_grants())
        {
            // Programs load code from where they start, and a model may have put some in the workspace.
            if tree.origin(&["mcp_servers", name, "command"].map(String::from)).layer != Layer::Project {
                server.cwd = server.cwd.take().or(cwd.ancestors().last().map(Into::into));
            }
        }

        added.extend(offered);
        if managed.allow_managed_hooks_only || settings.features.get("hooks") == Some(&Value::Bool(false)) {
            added.hooks.clear();
        }
        if !managed.allow_managed_hooks_only {
            let (places, origin) = (Places { cwd: &cwd, project_root: &folders[0] }, tree.origin(&key("notify")));
            added.hooks.extend(hooks::for_notify(&settings.notify, origin.to_string(), &places));
        }
        controls.extend(added);
        let unused = check::unused(&tree, &settings)?;
        unknown.extend(unused.unknown);
        if overrides.strict && !unknown.is_empty() {
            return Err(Error::new(unknown.join("\n")).hint("Correct or remove it, or drop --strict-config."));
        }
        warnings.extend(unknown.into_iter().chain(unused.unsupported));
        warnings.extend(settings.check_web(&managed)?);

        if let Some(required) = &managed.forward {
            settings.forward = required.clone();
            tree.take(&key("forward"));
            for name in ["to", "send", "grace_hours"] {
                tree.set(vec!["forward".into(), name.into()], Value::Null, Origin::managed(&managed));
            }
        }

        let variables = Variables::load(&home.root().join(".env"), loader.limit)?;
        let saved_key = secrets::saved_openai_key(&home.root().join("auth.json"), loader.limit).unwrap_or(None);
        let redactor = Redactor::new(&settings, &variables, saved_key);
        let masker = Masker::new(settings.masking.clone(), &redactor, &variables)
            .context(format_args!("{}: `masking.patterns`", tree.origin(&key("masking.patterns"))))?;
        Ok(Self {
            settings,
            managed,
            controls,
            plugins,
            home,
            cwd,
            project,
            variables,
            redactor,
            masker,
            warnings,
            one_off: overrides.one_off(),
            profile: overrides.profile.clone(),
            tree,
        })
    }

    /// These settings for another home, whose own cannot be read.
    pub fn with_home(self, home: Home) -> Self {
        Self { home, ..self }
    }

    pub fn sandbox_mode(&self) -> SandboxMode {
        mode_of(&self.settings, &self.managed, self.project.level)
    }

    /// For a preview, which changes nothing until the owner has seen it.
    pub fn allow_writing_unless_a_mode_is_set(&mut self) {
        if self.permission_profile().is_none() {
            self.settings.sandbox_mode.get_or_insert(SandboxMode::WorkspaceWrite);
        }
    }

    /// The named permission profile in force, if it is not one of the three modes.
    pub fn permission_profile(&self) -> Option<&str> {
        profile_of(&self.settings, &self.managed)
    }

    pub fn origin_of(&self, path: &[&str]) -> Origin {
        self.tree.origin(&path.iter().map(|name| (*name).to_owned()).collect::<Key>())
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
            Value::Array(none) if none.is_empty() => none.into(),
            _ if secrets::is_secret_setting(path) => secrets::MASK.into(),
            Value::String(text) => match secrets::url_login(&text) {
                Some(login) => self.redactor.text(text.replacen(login, secrets::MASK, 1)).into(),
                None => self.redactor.text(text).into(),
            },
            other => other,
        };
        found.push((path.clone(), Leaf { value, origin: self.tree.origin(path) }));
    }
}

fn profile_of<'a>(settings: &'a Settings, managed: &'a Managed) -> Option<&'a str> {
    let default =
        managed.default_permissions.as_ref().filter(|name| settings.sandbox_mode.is_none() && !name.starts_with(':'));
    settings.default_permissions.as_ref().or(default).map(String::as_str)
}

fn mode_of(settings: &Settings, managed: &Managed, trust: Option<TrustLevel>) -> SandboxMode {
    let managed_default =
        SandboxMode::ALL.into_iter().find(|mode| managed.default_permissions.as_deref() == Some(mode.profile_name()));
    let may_write =
        trust.is_some() && managed.allows_mode(SandboxMode::WorkspaceWrite) && managed.allows_profile(":workspace");
    settings.sandbox_mode.or(managed_default).unwrap_or(if may_write {
        SandboxMode::WorkspaceWrite
    } else {
        SandboxMode::ReadOnly
    })
}

fn working_folder(started_in: &Path, chosen: Option<&Path>) -> Result<PathBuf> {
    let path = chosen.map_or_else(|| started_in.to_owned(), |path| home::resolve(path, started_in));
    existing_folder(&path).map_err(|error| error.hint("Give -C a folder that exists."))
}

/// The real path of a folder, which must be one that a record can name.
pub fn existing_folder(path: &Path) -> Result<PathBuf> {
    let real = path.canonical().at("open the folder", path)?;
    match real.to_str() {
        Some(_) if real.is_dir() => Ok(real),
        Some(_) => Err(Error::new(format!("{} is not a folder", path.display()))),
        None => Err(Error::new(format!("the name {} is not valid UTF-8", real.display()))),
    }
}
