//! The plugins in the home. One counts only while its files have the digest that the owner accepted.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::extensions::McpServer;
use super::hooks::{self, Hook, Places};
use super::managed::Managed;
use super::tree::{Layer, Origin, Tree};
use crate::error::{Context, Error, Result};
use crate::home::{self, Home, contents};
use crate::{digest, text};

pub const PIN_ENDING: &str = ".pin.json";
pub const VERSION: u32 = 1;
const MANIFESTS: [&str; 3] = [".codex-plugin", ".claude-plugin", ".cursor-plugin"];
const MANIFEST_BYTES: u64 = 4 << 20;
/// All of a plugin is hashed at each start.
const MOST: (usize, u64) = (5000, 64 << 20);
/// What a plugin may say of a server. Only the owner can grant one anything, or spare it a question.
const SERVER_KEYS: [&str; 7] = ["command", "args", "cwd", "env", "url", "http_headers", "scopes"];
/// What it may ask for, and the owner is then told of.
const WISHES: [&str; 3] = ["env_vars", "bearer_token_env_var", "env_http_headers"];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Pin {
    pub v: u32,
    /// As the owner named it.
    pub source: String,
    pub commit: Option<String>,
    pub sha256: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    On,
    Off,
    /// Managed policy does not list it.
    Forbidden,
    /// It is not what was accepted, for this reason.
    Changed(String),
}

#[derive(Debug, Clone, Serialize)]
pub struct Plugin {
    pub name: String,
    pub state: State,
    pub folder: PathBuf,
    #[serde(flatten)]
    pub pin: Pin,
    #[serde(skip)]
    pub contents: Contents,
}

#[derive(Debug, Clone, Default)]
pub struct Contents {
    pub name: String,
    pub about: String,
    pub skills: Vec<PathBuf>,
    pub servers: BTreeMap<String, Map<String, Value>>,
    /// The settings with which the owner would give its servers the variables that they ask for.
    pub wishes: Vec<String>,
    pub hooks: Vec<Hook>,
}

/// Upstream calls a plugin `NAME@MARKET`.
pub fn without_market(name: &str) -> &str {
    name.split('@').next().unwrap_or_default()
}

impl Managed {
    pub fn allows_plugin(&self, name: &str) -> bool {
        self.plugins.as_ref().is_none_or(|allowed| allowed.keys().any(|listed| without_market(listed) == name))
    }
}

pub fn folder(home: &Home, name: &str) -> PathBuf {
    home.plugins().join("installed").join(name)
}

/// Its hooks keep things here, since they cannot write the home.
pub fn data_folder(name: &str) -> PathBuf {
    home::user_home().unwrap_or_default().join(".local/share/interpreter-plugins").join(name)
}

pub fn pin_file(home: &Home, name: &str) -> PathBuf {
    home.plugins().join(format!("{name}{PIN_ENDING}"))
}

/// Upstream's `NAME@MARKET` counts too, unless the plain name has a switch of its own.
fn is_switched_off(tree: &Tree, name: &str) -> bool {
    let switches = tree.leaves.iter().filter_map(|(path, leaf)| match path.as_slice() {
        [table, listed, key] if table == "plugins" && key == "enabled" && without_market(listed) == name => {
            Some((listed != name, leaf.value != false))
        }
        _ => None,
    });
    switches.min().is_some_and(|(_, is_on)| !is_on)
}

pub(super) fn installed(home: &Home, tree: &Tree, managed: &Managed, places: &Places<'_>) -> Vec<Plugin> {
    let names = fs::read_dir(home.plugins()).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let mut names: Vec<String> = names.filter_map(|it| Some(it.to_str()?.strip_suffix(PIN_ENDING)?.into())).collect();
    names.sort();
    let are_off = tree.leaves.iter().any(|(path, leaf)| *path == ["features", "plugins"] && leaf.value == false);
    let load = |name: String| {
        let pin = fs::read(pin_file(home, &name)).ok().and_then(|bytes| serde_json::from_slice::<Pin>(&bytes).ok());
        let (pin, folder) = (pin.filter(|pin| pin.v == VERSION).unwrap_or_default(), folder(home, &name));
        let checked = || match digest_of(&files(&folder)?)? == pin.sha256 {
            true => Contents::read(&folder, places),
            false => Err(Error::new("its files are not those that you accepted")),
        };
        let (state, contents) = if !managed.allows_plugin(&name) {
            (State::Forbidden, Contents::default())
        } else if are_off || is_switched_off(tree, &name) {
            (State::Off, Contents::default())
        } else {
            match checked() {
                Ok(contents) => (State::On, contents),
                Err(error) => (State::Changed(error.message().into()), Contents::default()),
            }
        };
        Plugin { name, state, folder, pin, contents }
    };
    names.into_iter().map(load).collect()
}

/// Each by its name inside. A link must lead to a file in the plugin, and then counts as that file.
pub fn files(folder: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let (mut walk, mut all, mut bytes) = (ignore::WalkBuilder::new(folder), BTreeMap::new(), 0);
    let root = crate::paths::real_path(folder);
    for entry in walk.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git").build() {
        let entry = entry.map_err(|cause| Error::new(cause.to_string()))?;
        if entry.depth() == 0 || entry.file_type().is_some_and(|kind| kind.is_dir()) {
            continue;
        }
        let real = if entry.path_is_symlink() { crate::paths::real_path(entry.path()) } else { entry.path().into() };
        let is_inside = !entry.path_is_symlink() || real.starts_with(&root);
        let found = fs::metadata(&real).ok().filter(|found| found.is_file() && is_inside);
        let Some((name, found)) = contents::name_in(folder, entry.path()).zip(found) else {
            let message = format!("{} is not a plain file in the plugin", entry.path().display());
            return Err(Error::new(message).hint("Remove it from a copy, and add that."));
        };
        all.insert(name, real);
        bytes += found.len();
        if all.len() > MOST.0 || bytes > MOST.1 {
            let message = format!("a plugin can hold {} files and {}", MOST.0, text::size(MOST.1));
            return Err(Error::new(message).hint("Name the plugin's own folder."));
        }
    }
    Ok(all)
}

/// Of the lines that `sha256sum --zero` would print for them.
pub fn digest_of(files: &BTreeMap<String, PathBuf>) -> Result<String> {
    let line = |(name, path): (&String, &PathBuf)| {
        Ok(format!("{}  {name}\0", fs::File::open(path).and_then(digest::of_reader).at("read", path)?))
    };
    Ok(digest::of(files.iter().map(line).collect::<Result<String>>()?.as_bytes()))
}

fn read_json(path: &Path) -> Result<Option<Value>> {
    text::read_settings(path, MANIFEST_BYTES)?.map(|source| serde_json::from_str(&source).at("read", path)).transpose()
}

impl Contents {
    pub fn read(folder: &Path, places: &Places<'_>) -> Result<Self> {
        let found = MANIFESTS.iter().map(|name| folder.join(name).join("plugin.json")).find(|path| path.exists());
        let path = found.ok_or_else(|| {
            Error::new("it has no .codex-plugin/plugin.json").hint("Name the plugin's own folder, or give --path.")
        })?;
        let manifest = read_json(&path)?.unwrap_or_default();
        let word = |key: &str| manifest[key].as_str().unwrap_or_default();
        let inside = |name: &str| match Path::new(name)
            .components()
            .all(|it| matches!(it, Component::Normal(_) | Component::CurDir))
        {
            true => Ok(folder.join(name).components().collect::<PathBuf>()),
            false => Err(Error::new(format!("{}: `{name}` is outside the plugin", path.display()))),
        };
        let paths = |key: &str, usual: &str| match &manifest[key] {
            Value::Array(names) => names.iter().filter_map(Value::as_str).map(inside).collect(),
            other => inside(other.as_str().unwrap_or(usual)).map(|path| vec![path]),
        };
        // Each part is written in the manifest, or in files that it names.
        let parts = |key: &str, usual: &str| -> Result<Vec<(PathBuf, Value)>> {
            let read = |file: PathBuf| read_json(&file).map(|found| found.map(|value| (file, value))).transpose();
            let all: Vec<_> = match &manifest[key] {
                table @ Value::Object(_) => vec![(path.clone(), table.clone())],
                _ => paths(key, usual)?.into_iter().filter_map(read).collect::<Result<_>>()?,
            };
            Ok(all.into_iter().map(|(file, value)| (file, value.get(key).cloned().unwrap_or(value))).collect())
        };
        let about = format!("{} {}", word("version"), word("description")).trim().into();
        let mut contents =
            Self { name: word("name").into(), about, skills: paths("skills", "skills")?, ..Self::default() };
        let data = data_folder(&contents.name);
        let variables = [("PLUGIN_ROOT", folder), ("PLUGIN_DATA", &data)].into_iter().flat_map(|(name, path)| {
            [name.into(), format!("CLAUDE_{name}")].map(|name: String| (name, path.display().to_string()))
        });
        let variables: Vec<(String, String)> = variables.collect();
        for (file, table) in parts("hooks", "hooks/hooks.json")? {
            let hooks = hooks::from_table(&file, &table, places, &mut Vec::new())?.into_iter();
            contents.hooks.extend(hooks.map(|mut hook| {
                hook.variables.clone_from(&variables);
                hook
            }));
        }
        for (file, table) in parts("mcpServers", ".mcp.json")? {
            for (name, server) in table.as_object().into_iter().flatten() {
                let wishes =
                    WISHES.iter().filter_map(|key| Some(format!("mcp_servers.{name}.{key} = {}", server.get(key)?)));
                contents.wishes.extend(wishes);
                contents.servers.insert(name.clone(), server_of(server, folder, &variables).at("read", &file)?);
            }
        }
        Ok(contents)
    }
}

fn server_of(given: &Value, folder: &Path, variables: &[(String, String)]) -> Result<Map<String, Value>> {
    let fill = |json: String, (name, value): &(String, String)| {
        let quoted = Value::from(value.as_str()).to_string();
        json.replace(&format!("${{{name}}}"), &quoted[1..quoted.len() - 1])
    };
    let mut server: Map<String, Value> = serde_json::from_str(&variables.iter().fold(given.to_string(), fill))?;
    let headers = server.remove("headers");
    server.extend(headers.map(|headers| ("http_headers".into(), headers)));
    server.retain(|key, _| SERVER_KEYS.contains(&key.as_str()));
    if let Some(Value::String(cwd)) = server.get_mut("cwd") {
        *cwd = home::resolve(cwd.as_ref(), folder).display().to_string();
    }
    Ok(McpServer::deserialize(&server).map(|_| server)?)
}

impl Plugin {
    /// Under the owner's own settings for them. A server that the owner defines under the same name stays theirs.
    pub(super) fn add_servers(&self, tree: &mut Tree) {
        for (name, server) in &self.contents.servers {
            let key = |field: &str| ["mcp_servers", name, field].map(String::from).to_vec();
            let is_set = |tree: &Tree, field: &str| tree.under(&key(field)).next().is_some();
            if is_set(tree, "command") || is_set(tree, "url") {
                continue;
            }
            for (field, value) in server {
                let origin = Origin { layer: Layer::User, file: Some(self.folder.clone()), line: None };
                (!is_set(tree, field)).then(|| tree.set(key(field), value.clone(), origin));
            }
        }
    }
}

impl super::Config {
    /// Going on without one could drop a hook that guards something.
    pub fn require_sound_plugins(&self) -> Result<()> {
        self.plugins.iter().try_for_each(|Plugin { name, state, .. }| match state {
            State::Changed(why) => Err(Error::new(format!("the plugin `{name}` cannot be used: {why}"))
                .hint(format!("Add it again, or run `interpreter plugin disable {name}`."))),
            _ => Ok(()),
        })
    }
}
