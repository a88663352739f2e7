//! `identity`: the owner's and the agent's keys, and signatures made with them.

use std::io;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use secrecy::SecretString;
use serde_json::json;

use super::args::Listing;
use super::console;
use crate::error::{Context, Error, Result};
use crate::home::Home;
use crate::identity::attest::{self, Attribution, Content};
use crate::identity::{self, AgentKey, OwnerKey, PRINCIPAL, folder};
use crate::ledger::catalog::{self, Writer};
use crate::ledger::{self, data, rotation};
use crate::os::Canonical;
use crate::{files, sandbox, text};

const SMALL_FILE_BYTES: u64 = 1 << 16;

#[derive(Subcommand)]
pub enum Command {
    /// Print the owner's key, and every key that the agent has had
    Show {
        /// Print the line that `ssh-keygen -Y verify -f FILE` needs
        #[arg(long, conflicts_with = "json")]
        allowed_signers: bool,
        /// Print the revoked keys, for `ssh-keygen -Y verify -r FILE`
        #[arg(long, conflicts_with_all = ["json", "allowed_signers"])]
        revoked: bool,
        #[command(flatten)]
        listing: Listing,
    },
    /// Sign a file or message as this agent, under this owner
    Sign {
        #[command(flatten)]
        subject: Subject,
        /// Where the signature goes, or - [default: FILE.sig; for a message, standard output]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Check who signed a file or message
    Verify {
        #[command(flatten)]
        subject: Subject,
        /// The signature [default: FILE.sig]
        #[arg(long, value_name = "FILE")]
        signature: Option<PathBuf>,
        /// Expect this owner, not this home's: a .pub file, its line, or a fingerprint
        #[arg(long, value_name = "KEY")]
        owner: Option<String>,
    },
    /// Give the agent a new key. What the old one sealed still verifies
    Rotate {
        /// Also make this SSH key the owner. If ssh-agent holds it, its .pub file is enough
        #[arg(long, value_name = "FILE")]
        owner: Option<PathBuf>,
        #[command(flatten)]
        authority: Authority,
    },
    /// Make an agent key void, and replace it if it is in use
    Revoke {
        /// Its fingerprint [default: the present one]
        agent: Option<String>,
        /// Void from this entry of `audit show catalog` on [default: from now]
        #[arg(long, value_name = "N")]
        from: Option<u64>,
        #[command(flatten)]
        authority: Authority,
    },
}

#[derive(Args)]
pub struct Subject {
    /// A file, or - for standard input
    #[arg(required_unless_present = "message", conflicts_with = "message")]
    file: Option<PathBuf>,
    /// These very words, with no newline added
    #[arg(long, value_name = "TEXT")]
    message: Option<String>,
    /// What the signature is for
    #[arg(short, long, default_value = "file", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespace: String,
    #[command(flatten)]
    listing: Listing,
}

#[derive(Args)]
pub struct Authority {
    /// The present owner's private key [default: the one in the home, or in ssh-agent]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Read a key's passphrase from this file, instead of asking
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    listing: Listing,
}

impl Subject {
    fn path(&self) -> Option<&Path> {
        self.file.as_deref().filter(|path| *path != Path::new("-"))
    }

    fn content(&self) -> Result<Content> {
        match (self.path(), &self.message) {
            (Some(path), _) => std::fs::File::open(path).and_then(Content::read).at("read", path),
            (None, Some(message)) => Ok(Content::read(message.as_bytes())?),
            (None, None) => Content::read(io::stdin().lock()).context("cannot read standard input"),
        }
    }

    fn signature_file(&self) -> Option<PathBuf> {
        self.path().map(|path| path.with_added_extension("sig"))
    }
}

impl Authority {
    fn passphrase(&self, key: &Path) -> Result<SecretString> {
        console::passphrase(key, self.passphrase_file.as_deref())
    }

    fn owner(&self, home: &Home) -> Result<OwnerKey> {
        OwnerKey::present(home, self.key.as_deref(), &|key| self.passphrase(key))
    }
}

pub fn run(command: Command) -> Result<u8> {
    match command {
        Command::Show { allowed_signers: true, .. } => {
            let home = Home::locate()?;
            if keys(&home)?.keys.agents.iter().any(|agent| agent.void_from.is_some()) {
                console::note("note: keys were revoked. Give ssh-keygen -r the output of `identity show --revoked`.");
            }
            console::line(&format!("{PRINCIPAL} cert-authority {}", identity::owner(&home)?.to_openssh()?))
        }
        Command::Show { revoked: true, .. } => {
            let agents = keys(&Home::locate()?)?.keys.agents;
            agents
                .iter()
                .filter(|agent| agent.void_from.is_some())
                .try_for_each(|agent| console::line(&agent.key.to_string()))
        }
        Command::Show { listing, .. } => show(&Home::locate()?, listing.json),
        Command::Sign { subject, output } => sign(&Home::locate()?, &subject, output),
        Command::Verify { subject, signature, owner } => verify(&subject, signature, owner.as_deref()),
        Command::Rotate { owner, authority } => rotate(&Home::locate()?, owner.as_deref(), &authority),
        Command::Revoke { agent, from, authority } => revoke(&Home::locate()?, agent.as_deref(), from, &authority),
    }
    .map(|()| 0)
}

/// Makes the first keys if there are none. A home that cannot be written can still be read.
fn keys(home: &Home) -> Result<ledger::listing::Listing> {
    if !home.catalog().exists() || folder::has_staged(home) {
        catalog::current_key(home)?;
    }
    ledger::listing::Listing::read_sound(home)
}

fn show(home: &Home, json: bool) -> Result<()> {
    let (agents, owner) = (keys(home)?.keys.agents, identity::owner(home)?);
    let (print, file) =
        (identity::fingerprint(&owner), Some(home.identity().join("owner")).filter(|file| file.exists()));
    if json {
        let owner = json!({"fingerprint": print, "key": owner.to_string(), "private_key_in_home": file.is_some()});
        return console::json(&json!({"owner": owner, "agent": agents.last(), "keys": agents}));
    }
    console::line(&format!("Owner  {print}\n       {}", owner.to_openssh()?))?;
    for (age, agent) in agents.iter().rev().enumerate() {
        let state = match agent.void_from {
            Some(entry) => format!("void from entry {entry}"),
            None => if age == 0 { "in use" } else { "retired" }.into(),
        };
        console::line(&format!("Agent  {}  since {}, {state}", agent.fingerprint, text::head(&agent.since, 10)))?;
    }
    if let Some(file) = file {
        console::note(&format!(
            "\nThe owner's private key is {}. No run needs it: keep it elsewhere, or use your own with `identity rotate --owner`.",
            file.display()
        ));
    }
    Ok(())
}

fn sign(home: &Home, subject: &Subject, output: Option<PathBuf>) -> Result<()> {
    let file = output.or(subject.signature_file()).filter(|file| file != Path::new("-"));
    let real = |path: &Path| path.canonical().ok();
    if subject.path().and_then(real).is_some_and(|input| file.as_deref().and_then(real) == Some(input)) {
        return Err(Error::new("the signature would replace the file").hint("Give -o another name."));
    }
    let (content, mut key) = (subject.content()?, AgentKey::open(home)?);
    let (sha256, namespace) = (hex::encode(content.sha256), subject.namespace.clone());
    let mut writer = Writer::open(home, &mut key)?;
    writer.add(&data::Signature { sha256: &sha256, namespace })?.commit()?;
    // Read under the lock, so that it is this key's.
    let certificate = identity::agent_certificate(home)?;
    drop(writer);
    let signature = attest::sign(&key, certificate, &subject.namespace, &content)?;
    if let Some(file) = &file {
        files::write_atomically(&std::path::absolute(file)?, signature.as_bytes())?;
    }
    match file {
        _ if subject.listing.json => {
            console::json(&json!({"agent": key.fingerprint(), "sha256": sha256, "signature": signature}))
        }
        Some(file) => console::line(&format!("Wrote {}.", file.display())),
        None => console::exact(&signature),
    }
}

fn verify(subject: &Subject, signature: Option<PathBuf>, expected: Option<&str>) -> Result<()> {
    let file = signature.or(subject.signature_file());
    let file =
        file.ok_or_else(|| Error::new("there is no signature to check").hint("Name its file with --signature."))?;
    let (armoured, content) = (text::read_named(&file, SMALL_FILE_BYTES)?, subject.content()?);
    let bad = |why: Error| why.within("the signature is not good");
    let Attribution { agent, owner } = attest::verify(&armoured, &subject.namespace, &content).map_err(bad)?;
    let expected = expected.map(identity::named_fingerprint).transpose()?;
    let home = Home::locate().ok().filter(|home| home.catalog().exists());
    let own = home.as_ref().map(keys).transpose()?.filter(|listing| listing.keys.had_owner(&owner));
    if expected.as_ref().map_or(own.is_none(), |expected| *expected != owner) {
        return Err(bad(
            Error::new(format!("its owner is {owner}")).hint("If you trust that key, pass it with --owner.")
        ));
    }
    let known = own.as_ref().and_then(|listing| Some((listing, listing.keys.agent(&agent)?)));
    // Whoever has an owner's key, even one that was replaced, can certify keys that this home never saw.
    if known.is_none() && expected.is_none() {
        let stranger = Error::new(format!("{agent} is not this home's key, though {owner} certified it"));
        return Err(bad(stranger.hint("If that owner has other agents, pass the key with --owner.")));
    }
    // A signature has no date, so only the catalog can say that it came before a revocation.
    if let Some((listing, key)) = known
        && let Some(from) = key.void_from
        && listing.signed.get(&(agent.clone(), hex::encode(content.sha256))).is_none_or(|entry| *entry >= from)
    {
        return Err(bad(Error::new(format!(
            "{agent} is revoked, and the catalog does not show it signing this before then"
        ))));
    }
    if subject.listing.json {
        return console::json(
            &json!({"ok": true, "agent": agent, "owner": owner, "revocations_checked": known.is_some()}),
        );
    }
    if known.is_none() {
        console::note("note: only that agent's own home can tell whether its key was revoked");
    }
    console::line(&format!("Good signature by agent {agent}, under owner {owner}"))
}

fn rotate(home: &Home, successor: Option<&Path>, authority: &Authority) -> Result<()> {
    let successor = successor.map(|file| OwnerKey::named(file, &|key| authority.passphrase(key))).transpose()?;
    match successor {
        Some(first) if !folder::exists(home)? => folder::create(home, &first)?,
        successor => {
            catalog::current_key(home)?;
            let owner = authority.owner(home)?;
            if let Some(successor) = &successor {
                let print = identity::fingerprint(successor.public());
                console::confirm(
                    &format!(
                        "From now on, only {print} can rotate or revoke keys, and any owner's key in the home is deleted. Go on?"
                    ),
                    authority.yes,
                )?;
            }
            rotation::rotate(home, &owner, successor.as_ref())?;
        }
    }
    show(home, authority.listing.json)
}

fn revoke(home: &Home, agent: Option<&str>, from: Option<u64>, authority: &Authority) -> Result<()> {
    let present = catalog::current_key(home)?;
    let revoked = agent.map_or_else(|| Ok(present.fingerprint().to_owned()), identity::named_fingerprint)?;
    if keys(home)?.keys.agent(&revoked).is_none() {
        return Err(
            Error::new(format!("{revoked} was never this agent's key")).hint("See `interpreter identity show`.")
        );
    }
    let owner = authority.owner(home)?;
    let effect = from.map_or("from now on".into(), |entry| {
        format!("from entry {entry} on, so that what it sealed since then fails")
    });
    console::confirm(&format!("Revoke {revoked} {effect}? This cannot be undone."), authority.yes)?;
    if sandbox::anything_runs(home) {
        return Err(
            Error::new("a run may still be sealing with that key").hint("End it with `interpreter stop` first.")
        );
    }
    rotation::revoke(home, &owner, &revoked, from)?;
    show(home, authority.listing.json)
}
