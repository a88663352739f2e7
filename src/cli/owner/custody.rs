//! `export`, `import`, `delete` and `erase`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use super::{Asking, config_even_if_broken};
use crate::cli::args::{Listing, Shared};
use crate::cli::{console, load_config};
use crate::config::Config;
use crate::custody::delete::Deletion;
use crate::custody::erase::Erasure;
use crate::custody::export;
use crate::custody::import::{Plan, Staged};
use crate::error::{Context, Error, Result};
use crate::front;
use crate::ledger::index;
use crate::model::keyring;
use crate::{identity, text};

const LISTED_FILES: usize = 60;

#[derive(clap::Args)]
pub struct Export {
    /// A new file
    file: PathBuf,
    /// Take the passphrase from this file's first line [default: ask]
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
    /// Write a plain tar, without the private keys and credentials
    #[arg(long, conflicts_with = "passphrase_file")]
    unencrypted: bool,
    /// Add the local models
    #[arg(long)]
    models: bool,
    #[command(flatten)]
    listing: Listing,
}

#[derive(clap::Args)]
pub struct Import {
    /// What `export` wrote
    file: PathBuf,
    /// Take the passphrase from this file's first line [default: ask]
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
    /// Require this owner: a .pub file, its line, or a fingerprint
    #[arg(long, value_name = "KEY")]
    owner: Vec<String>,
    /// With --yes, also replace what is in the way. It is kept in `replaced/` in the home
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    asking: Asking,
}

#[derive(clap::Args)]
pub struct Delete {
    /// Its name, its id or the start of that
    session: String,
    /// Same as --yes
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    asking: Asking,
}

#[derive(clap::Args)]
pub struct Erase {
    #[command(flatten)]
    asking: Asking,
}

fn passphrase(file: Option<&Path>, of: &Path, is_new: bool) -> Result<SecretString> {
    if file.is_none() && !io::stderr().is_terminal() {
        let way_out = if is_new { ", or --unencrypted to leave out the keys" } else { "" };
        return Err(Error::new("a passphrase is needed").hint(format!("Pass --passphrase-file{way_out}.")));
    }
    let typed = console::passphrase(of, file)?;
    if typed.expose_secret().is_empty() {
        return Err(Error::new("the passphrase is empty").hint("Give one. In a file, it is the first line."));
    }
    let again = (is_new && file.is_none()).then(|| rpassword::prompt_password("The same again: ")).transpose()?;
    match again.is_none_or(|again| again == typed.expose_secret()) {
        true => Ok(typed),
        false => Err(Error::new("the two passphrases differ").hint("Try again.")),
    }
}

pub fn export(mut shared: Shared, request: Export) -> Result<()> {
    let config = load_config(&mut shared, request.listing.settings)?;
    let file = std::path::absolute(&request.file).at("use", &request.file)?;
    export::check_place(&config, &file)?;
    let passphrase =
        (!request.unencrypted).then(|| passphrase(request.passphrase_file.as_deref(), &request.file, true));
    let summary = export::write(&config, &file, passphrase.transpose()?, request.models)?;
    if !summary.record_ok {
        console::warning("the record does not verify, and is exported as it is; see `interpreter audit verify`");
    }
    summary.left_out.iter().for_each(|what| console::note(&format!("Left out: {what}.")));
    if request.listing.json {
        return console::json(&summary);
    }
    let (files, size) = (text::count(summary.files, "file"), text::size(summary.bytes));
    let how = if summary.encrypted { "encrypted" } else { "not encrypted, so anyone can read the record in it" };
    console::line(&format!("Wrote {} ({files}, {size}), {how}.\nOwner: {}", file.display(), summary.owner))
}

pub fn import(mut shared: Shared, request: Import) -> Result<()> {
    let Asking { yes, json, settings } = request.asking;
    let config = config_even_if_broken(&mut shared, settings)?;
    let owners = request.owner.iter().map(|name| identity::named_fingerprint(name)).collect::<Result<Vec<_>>>()?;
    let ask = || passphrase(request.passphrase_file.as_deref(), &request.file, false);
    let staged = Staged::new(&config, &request.file, &owners, ask).at("import", &request.file)?;
    console::note(&describe(&staged.plan).join("\n"));
    let replaces = !staged.plan.replaced.is_empty();
    if replaces && yes && !request.replace {
        return Err(Error::new("it would replace what this home has, so nothing was done")
            .hint("Add --replace, or set INTERPRETER_HOME to a new folder."));
    }
    console::confirm(if replaces { "Import it, replacing those?" } else { "Import it?" }, yes)?;
    let (plan, keys) = staged.carry_out()?;
    for (provider, key) in keys {
        if let Err(error) = keyring::store(&config, &provider, &key) {
            console::warning(&format!("{}; run `interpreter login --provider {provider}`", error.message()));
        }
    }
    if json { console::json(&plan) } else { console::line(&format!("Imported into {}.", config.home.root().display())) }
}

fn describe(plan: &Plan) -> Vec<String> {
    let mut lines =
        vec![format!("An export of {}, signed for the owner {}", text::head(&plan.created, 19), plan.owner)];
    let (sessions, verdict) =
        (text::count(plan.sessions, "session"), if plan.record_ok { "verified" } else { "DAMAGED" });
    lines.push(match &plan.record_kept_in {
        None => format!("  {:8} the keys and the record: {sessions}, {verdict}", "add"),
        Some(folder) => format!(
            "  {:8} the record, to read only, since it came without keys: {sessions}, {verdict}, in {}",
            "add",
            folder.display()
        ),
    });
    // What steers the agent comes first, so that a long list cannot hide it.
    let mut added: Vec<&String> = plan.added.iter().collect();
    added.sort_by_key(|name| (name.contains('/') && !name.starts_with("rules/") && !name.starts_with("hooks/"), *name));
    let more = added.split_off(added.len().min(LISTED_FILES)).len();
    lines.extend(added.into_iter().map(|name| format!("  {:8} {}", "add", name.replace('\n', "\\n"))));
    lines.extend((more > 0).then(|| format!("  and {more} more")));
    lines.extend(plan.keyring.iter().map(|provider| format!("  {:8} the key for {provider}, in the keyring", "add")));
    lines.extend(plan.replaced.iter().map(|name| format!("  {:8} {}", "replace", name.replace('\n', "\\n"))));
    lines
        .extend(plan.replaced_kept_in.iter().map(|folder| format!("What is replaced is kept in {}", folder.display())));
    lines
}

pub fn delete(mut shared: Shared, Delete { session, force, asking }: Delete) -> Result<()> {
    let config = load_config(&mut shared, asking.settings)?;
    let (id, title) = find(&config, &session)?;
    let deletion = Deletion::plan(&config, &id)?;
    console::note(&format!(
        "Session {id}: {title}\nIts record, snapshots and lines in the prompt history go for good."
    ));
    deletion.made.iter().for_each(|file| console::note(&format!("So does {}, which it made.", file.display())));
    deletion.copies.iter().for_each(|copy| console::warning(&format!("some of its text stays in {copy}")));
    console::confirm("Delete it?", asking.yes || force)?;
    let report = json!({"session": id, "removed": deletion.made, "copies": deletion.copies});
    deletion.carry_out()?;
    if asking.json { console::json(&report) } else { console::line(&format!("Deleted {id}")) }
}

/// Unlike resuming, this imports none of upstream's.
fn find(config: &Config, name: &str) -> Result<(String, String)> {
    let all = index::sessions(&config.home)?;
    let mut named = all.iter().filter(|session| session.name.as_deref() == Some(name));
    let id = match (named.next(), named.next()) {
        (Some(only), None) => only.id.clone(),
        (Some(_), Some(_)) => {
            return Err(Error::new(format!("several sessions are called `{name}`")).hint("Give its id."));
        }
        (None, _) => index::find(&config.home, name)?,
    };
    Ok((id.clone(), all.iter().find(|session| session.id == id).map(front::sessions::title).unwrap_or_default()))
}

pub fn erase(mut shared: Shared, Erase { asking }: Erase) -> Result<()> {
    let config = config_even_if_broken(&mut shared, asking.settings)?;
    let erasure = Erasure::plan(&config)?;
    if erasure.destroyed.is_empty() {
        let none = format!("There is no agent in {}.", erasure.home.display());
        return if asking.json { console::json(&erasure) } else { console::line(&none) };
    }
    let sessions = text::count(erasure.sessions, "session");
    console::note(&format!("This destroys the agent in {}, with its keys and {sessions}:", erasure.home.display()));
    erasure
        .destroyed
        .iter()
        .for_each(|item| console::note(&format!("  {:>10}  {}", text::size(item.bytes), item.name)));
    erasure.keyring.iter().for_each(|provider| console::note(&format!("  {:>10}  the key for {provider}", "keyring")));
    erasure.kept.iter().for_each(|path| console::note(&format!("It leaves {}", path.display())));
    console::confirm("Nothing can bring it back but an export. Erase it?", asking.yes)?;
    erasure.carry_out(&config)?;
    if asking.json { console::json(&erasure) } else { console::line("Erased. The program itself is still installed.") }
}
