//! `mcp`.

use std::path::PathBuf;

use serde_json::{Value, json};
use toml_edit::{Array, InlineTable, Item, Table};

use crate::cli::args::{Listing, Settings, Shared};
use crate::cli::confine::Direct;
use crate::cli::{cancel_on_signals, console, load_config};
use crate::config::Config;
use crate::config::extensions::McpServer;
use crate::config::secrets::MASK;
use crate::error::{Context, Error, Result};
use crate::extend::mcp::pins::{self, Catalog};
use crate::extend::mcp::{Server, oauth};
use crate::front;
use crate::front::extensions::describe_server;
use crate::front::extensions::rights;
use crate::history::By;
use crate::os::Canonical;
use crate::sandbox::policy::Policy;
use crate::{extend, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a server to config.toml
    #[command(after_help = "Examples:\n  interpreter mcp add files --write . -- mcp-server-filesystem .\n  \
                            interpreter mcp add docs --url https://example.org/mcp")]
    Add(Box<Add>),
    /// List them
    List(Listing),
    /// Show one's settings and accepted tools
    Get {
        /// The server's name
        name: String,
        #[command(flatten)]
        listing: Listing,
    },
    /// Start one, see what is new or changed in its tools, and accept that
    Accept {
        /// The server's name
        name: String,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
        #[command(flatten)]
        settings: Settings,
    },
    /// Remove one, with its pin and its login
    Remove(Named),
    /// Sign in to one through your browser
    Login {
        /// In place of its `scopes`
        #[arg(long, value_delimiter = ',')]
        scopes: Vec<String>,
        #[command(flatten)]
        named: Named,
    },
    /// Forget that login
    Logout(Named),
}

#[derive(clap::Args)]
pub struct Named {
    /// The server's name
    name: String,
    #[command(flatten)]
    settings: Settings,
}

#[derive(clap::Args)]
pub struct Add {
    /// What to call it
    name: String,
    /// The program and its arguments. It runs confined, and can only read until you grant it more
    #[arg(last = true, required_unless_present = "url")]
    command: Vec<String>,
    /// Set a variable for it
    #[arg(long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// Pass on one of your variables
    #[arg(long, value_name = "NAME")]
    env_var: Vec<String>,
    /// Let it read a hidden folder
    #[arg(long, value_name = "PATH")]
    read: Vec<PathBuf>,
    /// Let it write a folder
    #[arg(long, value_name = "PATH")]
    write: Vec<PathBuf>,
    /// Let it reach a host
    #[arg(long)]
    host: Vec<String>,
    /// Where it answers streamable HTTP
    #[arg(long, conflicts_with_all = ["command", "env", "env_var", "read", "write", "host"])]
    url: Option<String>,
    /// The variable that holds its token
    #[arg(long, value_name = "NAME", requires = "url")]
    bearer_token_env_var: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

fn find<'a>(config: &'a Config, name: &str) -> Result<&'a McpServer> {
    let missing = || Error::new(format!("there is no MCP server `{name}`")).hint("See `interpreter mcp list`.");
    config.settings.mcp_servers.get(name).ok_or_else(missing)
}

pub async fn run(mut shared: Shared, command: Command) -> Result<()> {
    match command {
        Command::Add(request) => add(shared, *request),
        Command::List(listing) => list(&load_config(&mut shared, listing.settings)?, listing.json),
        Command::Get { name, listing } => get(&load_config(&mut shared, listing.settings)?, &name, listing.json),
        Command::Accept { name, yes, settings } => accept(&load_config(&mut shared, settings)?, &name, yes).await,
        Command::Remove(Named { name, settings }) => {
            let config = load_config(&mut shared, settings)?;
            let (server, own) = (find(&config, &name)?, config.home.root().join("config.toml"));
            let origin =
                config.origin_of(&["mcp_servers", &name, if server.url.is_some() { "url" } else { "command" }]);
            if origin.file.as_ref().is_some_and(|file| *file != own) {
                return Err(Error::new(format!("`{name}` is set at {origin}"))
                    .hint("Remove it there, or set its `enabled = false`."));
            }
            front::settings::save_items(&config, "mcp remove", &[(vec!["mcp_servers", &name], Item::None)])?;
            pins::forget(&config, &name, server)?;
            oauth::sign_out(&config, &name)?;
            console::line(&format!("Removed `{name}`."))
        }
        Command::Login { scopes, named: Named { name, settings } } => {
            let config = load_config(&mut shared, settings)?;
            let mut server = find(&config, &name)?.clone();
            config.check_server(&name, &server)?;
            server.scopes = if scopes.is_empty() { server.scopes } else { scopes };
            let show =
                |page: &crate::net::Url| console::note(&format!("Open this in a browser on this machine:\n{page}"));
            oauth::sign_in(&config, &name, &server, show).await.context(format_args!("cannot sign in to `{name}`"))?;
            console::line(&format!("Signed in to `{name}`."))
        }
        Command::Logout(Named { name, settings }) => {
            match oauth::sign_out(&load_config(&mut shared, settings)?, &name)? {
                true => console::line(&format!("Signed out of `{name}`.")),
                false => console::line(&format!("You were not signed in to `{name}`.")),
            }
        }
    }
}

fn add(mut shared: Shared, request: Add) -> Result<()> {
    let (config, name) = (load_config(&mut shared, request.settings)?, &request.name);
    extend::check_name(name, "server")?;
    if config.settings.mcp_servers.contains_key(name) {
        return Err(
            Error::new(format!("there is an MCP server `{name}` already")).hint("Remove it, or edit config.toml.")
        );
    }
    let resolve = |path: &PathBuf| path.canonical().at("open", path).map(|path| path.display().to_string());
    let paths = |paths: &[PathBuf]| paths.iter().map(resolve).collect::<Result<Vec<_>>>();
    // It will be started from elsewhere, so what names a path here is written out.
    let whole = |(place, word): (usize, &String)| {
        let is_path =
            word.starts_with('.') || word.contains(std::path::is_separator) || (place > 0 && word.contains('.'));
        let path = Some(PathBuf::from(word))
            .filter(|path| is_path && path.exists())
            .and_then(|it| std::path::absolute(it).ok());
        path.map_or(word.clone(), |path| path.display().to_string())
    };
    let argv: Vec<String> = request.command.iter().enumerate().map(whole).collect();
    let (program, arguments) = argv.split_first().unzip();
    let words =
        [("command", program.cloned()), ("url", request.url), ("bearer_token_env_var", request.bearer_token_env_var)];
    let lists = [
        ("args", arguments.unwrap_or_default().to_vec()),
        ("env_vars", request.env_var),
        ("read", paths(&request.read)?),
        ("write", paths(&request.write)?),
        ("hosts", request.host),
    ];
    let mut table: Table = words.into_iter().filter_map(|(key, word)| Some((key, word?))).collect();
    table.extend(
        lists.into_iter().filter(|(_, list)| !list.is_empty()).map(|(key, list)| (key, Array::from_iter(list))),
    );
    let pairs = request.env.iter().map(|pair| {
        pair.split_once('=')
            .ok_or_else(|| Error::new("--env takes NAME=VALUE").hint("To pass on your own, use --env-var."))
    });
    let variables = pairs.collect::<Result<InlineTable>>()?;
    table.extend((!variables.is_empty()).then_some(("env", variables)));
    let server: McpServer = toml::from_str(&table.to_string()).map_err(|cause| Error::new(cause.message()))?;
    server.url.as_ref().map(|_| extend::mcp::address(&server)).transpose()?;
    Server::new(&config, name, &server, &Policy::new(&config, shared.protection.choices())?, false)?;
    front::settings::save_items(&config, "mcp add", &[(vec!["mcp_servers", name], Item::Table(table))])?;
    console::line(&format!(
        "Added `{name}`: {}.\nIts tools are pinned when it first starts. `interpreter mcp accept {name}` shows them now.",
        rights(&server)
    ))
}

fn as_json(config: &Config, name: &str, server: &McpServer) -> Value {
    let mut shown = server.clone();
    shown.env.values_mut().chain(shown.http_headers.values_mut()).for_each(|value| *value = MASK.into());
    let mut fields = json!(shown);
    fields["name"] = name.into();
    fields["signed_in"] = oauth::is_signed_in(config, name, server).into();
    fields["accepted"] = json!(Catalog::load(config, name, server).ok());
    config.redactor.json(&mut fields);
    fields
}

fn list(config: &Config, json: bool) -> Result<()> {
    let all = config.settings.mcp_servers.iter();
    if json {
        return console::json(&all.map(|(name, server)| as_json(config, name, server)).collect::<Value>());
    }
    if all.len() == 0 {
        console::note("There are no MCP servers. `interpreter mcp add` adds one.");
        return Ok(());
    }
    let rows = all.map(|(name, it)| {
        [name.clone(), text::summary(&config.redactor.text(it.place()), 50), describe_server(config, name, it)]
    });
    console::table(&[["SERVER", "IS", "STATE"].map(String::from)].into_iter().chain(rows).collect::<Vec<_>>())
}

fn get(config: &Config, name: &str, json: bool) -> Result<()> {
    let server = find(config, name)?;
    if json {
        return console::json(&as_json(config, name, server));
    }
    console::line(&format!("{}\n{}", config.redactor.text(server.place()), describe_server(config, name, server)))?;
    let rows = Catalog::load(config, name, server)?.unwrap_or_default().tools.into_iter().map(|(tool, about)| {
        let state =
            if server.offers(&tool) { format!("{:?}", server.approval(&tool)).to_lowercase() } else { "off".into() };
        [format!("  {tool}"), state, text::summary(&about.description, 60)]
    });
    console::table(&rows.collect::<Vec<_>>())
}

async fn accept(config: &Config, name: &str, yes: bool) -> Result<()> {
    let (settings, cancel) = (find(config, name)?, cancel_on_signals()?);
    crate::supply::pin::enforce(config, None)?;
    let work = async {
        let mut direct = Direct::open(config, Policy::new(config, Default::default())?)?;
        let mut server = Server::new(config, name, settings, &direct.gate.policy, false)?;
        let now = cancel.or(server.start(&mut direct.gate)).await.map(|outcome| outcome.cloned());
        server.close().await;
        direct.gate.record.checkpoint()?;
        now.unwrap_or_else(|| Err(Error::new("it was interrupted")))
    };
    let now = front::forward::during(config, work).await.context(format_args!("the MCP server `{name}` did not start"));
    let now = now.map_err(|error| error.map_text(|text| config.redactor.text(text.into())))?;
    let earlier = Catalog::load(config, name, settings).ok().flatten();
    if earlier.as_ref() == Some(&now) {
        return console::line(&format!(
            "The {} of `{name}` are as you accepted them.",
            text::count(now.tools.len(), "tool")
        ));
    }
    let earlier = earlier.unwrap_or_default();
    for tool in earlier.differences(&now) {
        console::note(&format!(
            "{}\n{}",
            tool.replace('\n', " "),
            text::difference(&earlier.in_words(tool), &now.in_words(tool))
        ));
    }
    console::confirm("A model will be told this. Accept it?", yes)?;
    now.save(config, name, settings, By::owner("mcp accept"))?;
    console::line(&format!("Accepted {} of `{name}`.", text::count(now.tools.len(), "tool")))
}
