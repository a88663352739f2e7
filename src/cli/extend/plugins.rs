//! `plugin`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;
use tokio::io::AsyncReadExt;

use crate::cli::args::{Listing, Settings, Shared};
use crate::cli::confine::Direct;
use crate::cli::{cancel_on_signals, console, load_config};
use crate::config::Config;
use crate::config::plugins::Contents;
use crate::error::{Context, Error, Result};
use crate::extend::plugins::{self, Staged};
use crate::front;
use crate::front::extensions::{describe_plugin, switch_plugin};
use crate::home::contents;
use crate::net::{self, Url};
use crate::paths;
use crate::sandbox::policy::Policy;
use crate::sandbox::{self, Exit, Needs};
use crate::text;

const FETCH_LIMIT: Duration = Duration::from_secs(600);
/// Its arguments are the URL and the revision.
const FETCH: &str = r#"git init -q clone && cd clone && git fetch -q --depth 1 -- "$0" "$1" &&
git checkout -q FETCH_HEAD && git rev-parse HEAD > ../commit"#;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Copy one in, show what it holds, and pin it. Adding it again is the only way to update it
    Add(Add),
    /// List them
    List(Listing),
    /// Remove one
    Remove(Named),
    /// Switch one on
    Enable(Named),
    /// Switch one off
    Disable(Named),
}

#[derive(clap::Args)]
pub struct Add {
    /// A folder, a git URL, or a NAME@MARKET from `plugin list`
    source: String,
    /// The branch, tag or commit
    #[arg(long = "ref", value_name = "REF", default_value = "HEAD")]
    revision: String,
    /// Its folder inside the repository
    #[arg(long, value_name = "FOLDER")]
    path: Option<PathBuf>,
    /// Require this digest
    #[arg(long)]
    sha256: Option<String>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    settings: Settings,
}

#[derive(clap::Args)]
pub struct Named {
    /// The plugin's name
    name: String,
    #[command(flatten)]
    settings: Settings,
}

pub async fn run(mut shared: Shared, command: Command) -> Result<()> {
    let (Named { name, settings }, on) = match command {
        Command::Add(mut request) => {
            return add(&load_config(&mut shared, std::mem::take(&mut request.settings))?, request).await;
        }
        Command::List(listing) => return list(&load_config(&mut shared, listing.settings)?, listing.json),
        Command::Remove(named) => (named, None),
        Command::Enable(named) => (named, Some(true)),
        Command::Disable(named) => (named, Some(false)),
    };
    let (config, name) = (load_config(&mut shared, settings)?, crate::config::plugins::without_market(&name));
    if !config.plugins.iter().any(|plugin| plugin.name == name) {
        return Err(Error::new(format!("there is no plugin `{name}`")).hint("See `interpreter plugin list`."));
    }
    let remove = || plugins::remove(&config.home, name).map(|()| format!("Removed `{name}`."));
    console::line(&on.map_or_else(remove, |on| switch_plugin(&config, name, on))?)
}

fn list(config: &Config, json: bool) -> Result<()> {
    let mut offered = plugins::on_offer(config);
    offered.retain(|(name, _)| !config.plugins.iter().any(|plugin| plugin.pin.source == *name));
    if json {
        let installed = config.plugins.iter().map(|it| {
            json!({"name": it.name, "state": describe_plugin(it), "folder": it.folder, "source": it.pin.source, "commit": it.pin.commit, "sha256": it.pin.sha256})
        });
        let offered = offered
            .iter()
            .map(|(name, folder)| json!({"name": name, "state": "not added", "folder": folder.to_string_lossy()}));
        return console::json(&installed.chain(offered).collect::<Vec<_>>());
    }
    if offered.is_empty() && config.plugins.is_empty() {
        console::note("There are no plugins. `interpreter plugin add` takes a folder or a git URL.");
        return Ok(());
    }
    let installed = config
        .plugins
        .iter()
        .map(|it| [&it.name, describe_plugin(it), text::head(&it.pin.sha256, 12), &it.pin.source].map(String::from));
    let offered = offered
        .into_iter()
        .map(|(name, folder)| [name, "not added".into(), String::new(), folder.display().to_string()]);
    console::table(
        &[["PLUGIN", "STATE", "SHA-256", "FROM"].map(String::from)]
            .into_iter()
            .chain(installed)
            .chain(offered)
            .collect::<Vec<_>>(),
    )
}

async fn add(config: &Config, Add { source, revision, path, sha256, yes, .. }: Add) -> Result<()> {
    front::settings::require_no_pin(config).map_err(|error| error.hint("Lift the pin first."))?;
    let (scratch, offered) = (tempfile::tempdir()?, plugins::on_offer(config).into_iter().find(|it| it.0 == source));
    let (folder, source, commit) = match (offered, Url::parse(&source).ok().filter(|_| source.contains("://"))) {
        (Some((_, folder)), _) => (folder, source, None),
        (None, Some(url)) => {
            let commit = fetch(config, &url, &revision, &paths::real_path(scratch.path())).await?;
            (scratch.path().join("clone"), url.into(), Some(commit))
        }
        (None, None) => {
            let hint = "Give a folder, an https:// URL, or a name from `interpreter plugin list`.";
            let folder = crate::config::existing_folder(source.as_ref()).map_err(|error| error.hint(hint))?;
            (folder.clone(), folder.display().to_string(), None)
        }
    };
    let inner = paths::real_path(&folder.join(path.unwrap_or_default()));
    if !inner.starts_with(paths::real_path(&folder)) {
        return Err(Error::new("--path leads out of it").hint("Name a folder inside."));
    }
    let staged = Staged::copy(config, &inner).context(format_args!("cannot add {source}"))?;
    let name = staged.contents.name.clone();
    if sha256.is_some_and(|expected| expected != staged.sha256) {
        return Err(Error::new(format!("its digest is {}", staged.sha256)).hint("Check where it came from."));
    }
    if !config.managed.allows_plugin(&name) {
        return Err(config.managed.refusal(format_args!("the plugin `{name}`"), "plugins"));
    }
    let place = crate::config::plugins::folder(&config.home, &name).display().to_string();
    console::note(&describe(&staged.contents, &staged.sha256).replace(&staged.path().display().to_string(), &place));
    let is_new = !config.plugins.iter().any(|plugin| plugin.name == name);
    console::confirm(if is_new { "Add it?" } else { "Replace the one that is installed?" }, yes)?;
    staged.install(&config.home, source, commit)?;
    console::line(&format!("Added `{name}`."))
}

fn describe(plugin: &Contents, sha256: &str) -> String {
    let files = plugin.skills.iter().flat_map(|folder| contents::files(folder)).flatten();
    let skills = files
        .filter(|file| file.ends_with("SKILL.md"))
        .filter_map(|file| Some(format!("  skill   {}", file.parent()?.file_name()?.display())));
    let servers = plugin.servers.iter().map(|(name, server)| format!("  server  {name}: {}", json!(server)));
    let hooks =
        plugin.hooks.iter().map(|hook| format!("  hook    on {:?}, with your rights: {}", hook.event, hook.command));
    let hooks = hooks.chain(plugin.wishes.iter().map(|wish| format!("  asks    for what only you can set: {wish}")));
    let title = [format!("{} {}", plugin.name, text::summary(&plugin.about, 200)), format!("  sha256  {sha256}")];
    title
        .into_iter()
        .chain(skills)
        .chain(servers)
        .chain(hooks)
        .map(|line| line.replace('\n', "\\n"))
        .collect::<Vec<_>>()
        .join("\n")
}

/// Runs git confined, with only that host and that folder. Returns the commit.
async fn fetch(config: &Config, url: &Url, revision: &str, into: &Path) -> Result<String> {
    let (local, is_web) = (
        url.to_file_path().ok().filter(|_| url.scheme() == "file"),
        url.scheme() == "https" || (url.scheme() == "http" && net::is_loopback(url)),
    );
    if !(is_web || local.is_some()) || url.password().is_some() || !url.username().is_empty() || cfg!(windows) {
        return Err(Error::new("only a public https:// or file:// repository can be fetched, and not on Windows")
            .hint("Clone it yourself, and add that folder."));
    }
    is_web.then(|| net::check_offline(config.settings.offline, url)).transpose()?;
    let hosts = Vec::from_iter(url.host_str().map(String::from));
    let needs =
        Needs { origin: "`plugin add`", profile: None, read: local.as_slice(), write: &[into.into()], hosts: &hosts };
    let policy = Policy::new(config, Default::default())?.for_extension(config, &needs, false)?;
    let command =
        sandbox::Command::new(["bash", "-c", FETCH, url.as_str(), revision].map(String::from).into(), into.into());
    let (cancel, mut streams, mut said) = (cancel_on_signals()?, sandbox::Streams::default(), Vec::new());
    let mut errors = streams.pipe_errors()?.take(1 << 16);
    let work = async {
        let mut direct = Direct::open(config, policy)?;
        let (exit, _) = tokio::join!(direct.run(command, streams, FETCH_LIMIT, &cancel), errors.read_to_end(&mut said));
        direct.notices.iter().for_each(|notice| console::warning(notice));
        direct.gate.record.checkpoint().and(exit)
    };
    let exit = front::forward::during(config, work).await?;
    match exit {
        Exit::Code(0) => Ok(text::read_named(&into.join("commit"), 100)?.trim().into()),
        _ => Err(Error::new(format!("git could not fetch {url}: {}", text::summary(&text::decode_lossy(&said), 400)))
            .hint("Check the URL and --ref, or clone it yourself and add that folder.")),
    }
}
