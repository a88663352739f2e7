//! `bundle create|verify|install`.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};

use super::{pin, verify};
use crate::cli::args::{Listing, Settings, Shared};
use crate::cli::{console, load_config};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::identity::{AgentKey, OwnerKey};
use crate::supply::bundle::{self, Choices, Opened, Plan, Signer, Summary};
use crate::{home, text};

#[derive(Subcommand)]
pub enum Bundle {
    /// Pack this program with its proofs, a model, policy, prompts, config and a pin, and sign it
    Create {
        /// The file to write
        file: PathBuf,
        /// The model to pack [default: the one that a run would use]
        #[arg(short, long)]
        model: Option<String>,
        /// Managed policy for the site [default: this machine's]
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
        /// The SSH key to sign with [default: the owner's]
        #[arg(long, value_name = "FILE")]
        key: Option<PathBuf>,
        /// Read that key's passphrase from this file
        #[arg(long, value_name = "FILE")]
        passphrase_file: Option<PathBuf>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Check a bundle's signature, every file in it, and its binary's proofs
    Verify {
        #[command(flatten)]
        signed: Signed,
        #[command(flatten)]
        listing: Listing,
    },
    /// Verify a bundle, then install and pin what it holds
    Install {
        #[command(flatten)]
        signed: Signed,
        /// Where the program goes [default: ~/.local/bin]
        #[arg(long)]
        dir: Option<PathBuf>,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
        #[command(flatten)]
        settings: Settings,
    },
}

#[derive(Args)]
pub struct Signed {
    /// The bundle
    file: PathBuf,
    /// Its maker's SSH public key, or a file that holds it. Get it apart from the bundle
    #[arg(long, value_name = "KEY")]
    signer: String,
}

pub fn run(mut shared: Shared, command: Bundle) -> Result<()> {
    match command {
        Bundle::Create { file, model, policy, key, passphrase_file, listing } => {
            shared.model = model.or(shared.model);
            let config = load_config(&mut shared, listing.settings)?;
            let unlock = |key: &Path| console::passphrase(key, passphrase_file.as_deref());
            let key = match key {
                Some(file) => OwnerKey::named(&file, &unlock)?,
                None => AgentKey::open(&config.home).and_then(|_| OwnerKey::present(&config.home, None, &unlock))?,
            };
            let public = Signer::of(&key).to_openssh()?;
            let summary = bundle::create(&config, Choices { out: &file, policy: policy.as_deref(), key })?;
            let last = format!("Wrote {}. Send this key for --signer by another way:\n{public}", file.display());
            show(&summary, listing.json, &public, &last)
        }
        Bundle::Verify { signed, listing } => {
            let (config, signer) = (load_config(&mut shared, listing.settings)?, Signer::given(&signed.signer)?);
            let bundle = Opened::verify(&config, &signed.file, &signer)?;
            show(&bundle.summary, listing.json, &signer.to_openssh()?, "Verified.")
        }
        Bundle::Install { signed, dir, yes, settings } => {
            install(&load_config(&mut shared, settings)?, signed, dir, yes)
        }
    }
}

fn lines(summary: &Summary) -> Vec<String> {
    let Summary { version, target, created, signer, .. } = summary;
    let size = text::size(summary.bytes);
    let mut lines = vec![format!("Version {version} for {target}, {size}, signed at {created} by {signer}")];
    let rows = pin::rows(&summary.pin).into_iter().map(|[part, digest, name]| format!("  {part:7}  {digest}  {name}"));
    lines.extend(rows.map(|row| row.trim_end().to_owned()));
    match &summary.report {
        Some(report) => lines.extend(std::iter::once("The binary:".into()).chain(verify::lines(report))),
        None => lines.push("The binary is from no signed release, so only the bundle's signer vouches for it.".into()),
    }
    lines
}

fn show(summary: &Summary, json: bool, signer_key: &str, last: &str) -> Result<()> {
    if json {
        let mut value = serde_json::to_value(summary)?;
        value["signer_key"] = signer_key.into();
        return console::json(&value);
    }
    lines(summary).iter().try_for_each(|line| console::line(line))?;
    console::line(last)
}

fn install(config: &Config, signed: Signed, folder: Option<PathBuf>, yes: bool) -> Result<()> {
    let folder = folder.or_else(|| Some(home::user_home()?.join(".local").join("bin")));
    let folder = folder.ok_or_else(|| Error::new("cannot find your home folder").hint("Pass --dir."))?;
    let bundle = Opened::unpack(config, &signed.file, &Signer::given(&signed.signer)?)?;
    let plan = Plan::new(config, bundle, &signed.file, &folder)?;
    lines(&plan.bundle.summary).iter().for_each(|line| console::note(line));
    for path in &plan.new_system_files {
        console::note(&format!("This creates {}, which binds every user here.", path.display()));
    }
    for path in &plan.displaced {
        console::note(&format!("This moves {} to {}.", path.display(), plan.attic.display()));
    }
    let program = plan.install.program.display().to_string();
    console::confirm(&format!("Install it as {program}, and pin it?"), yes)?;
    let next_step = match &plan.bundle.summary.pin.model {
        Some(model) if model.sha256.is_some() => format!("Start with: {program} exec -m {} \"…\"", model.name),
        Some(model) => {
            format!("Start with: {program} exec -c model_provider={} -m {} \"…\"", model.provider, model.name)
        }
        None => "It has no model: add one with `interpreter models add`, then run `interpreter pin`.".into(),
    };
    plan.carry_out(config)?;
    console::line(&format!("Installed and pinned. {next_step}"))
}
