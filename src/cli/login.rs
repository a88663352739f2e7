//! `login` and `logout`.

use std::io::{self, IsTerminal, Read};

use serde_json::json;

use super::args::{Login, LoginCommand, Shared};
use super::{FAILURE, console, load_config};
use crate::config::Config;
use crate::config::settings::CredentialStore;
use crate::error::{Context, Error, Result};
use crate::front::login::Place;
use crate::model::keyring;
use crate::text;

const KEY_BYTES: u64 = 4000;

pub fn run(mut shared: Shared, request: Login) -> Result<u8> {
    let config = load_config(&mut shared, request.settings)?;
    let place = Place::of(&config, &request.provider)?;
    if let Some(LoginCommand::Status { json }) = request.command {
        return status(&config, &place, json);
    }
    if request.device_auth || request.with_access_token {
        return Err(Error::new("only API keys are supported").hint("Run `interpreter login --with-api-key`."));
    }
    let store = config.settings.cli_auth_credentials_store;
    if store == CredentialStore::Ephemeral {
        return Err(Error::new("`cli_auth_credentials_store` is `ephemeral`, so no key is kept")
            .hint(format!("Set {} instead.", place.variable)));
    }
    let key = read_key(&place.provider)?;
    place.record(&config, "saved")?;
    let kept_in = match keyring::is_chosen(&config).then(|| keyring::store(&config, &place.provider, &key)) {
        // An older key in the file would win.
        Some(Ok(())) => place.holds_a_key()?.then(|| place.write(None)).transpose().map(|_| "the keyring".into())?,
        Some(Err(error)) if store == CredentialStore::Keyring => {
            return Err(error.hint("Unlock the keyring, or set `cli_auth_credentials_store` to \"file\"."));
        }
        _ => place.write(Some(&key)).map(|()| place.file.display().to_string())?,
    };
    console::note(&format!("Saved the key for {} in {kept_in}.", place.provider));
    Ok(0)
}

fn read_key(provider: &str) -> Result<String> {
    let typed = if io::stdin().is_terminal() {
        rpassword::prompt_password(format!("API key for {}: ", text::inert(provider)))
            .context("cannot ask for the key")?
    } else {
        let mut bytes = Vec::new();
        io::stdin().take(2 * KEY_BYTES + 2).read_to_end(&mut bytes).context("cannot read standard input")?;
        text::decode(&bytes).context("cannot use standard input")?
    };
    let key = typed.trim();
    if !(1..KEY_BYTES).contains(&(key.len() as u64))
        || !key.bytes().all(|byte| byte.is_ascii_graphic() && !b"'\"\\".contains(&byte))
    {
        return Err(Error::new("that is not an API key, so nothing was saved")
            .hint("Give the key alone, on one line, with no quotes."));
    }
    Ok(key.into())
}

fn status(config: &Config, place: &Place, json: bool) -> Result<u8> {
    let is_set = |name: &str| std::env::var(name).is_ok_and(|value| !value.trim().is_empty());
    // In the order in which a run looks.
    let first = if place.is_json { "CODEX_API_KEY" } else { &place.variable };
    let source = match () {
        () if is_set(first) => Some(format!("the variable {first}")),
        () if place.holds_a_key()? => Some(place.file.display().to_string()),
        () if keyring::find(config, &place.provider).is_some() => Some("the keyring".into()),
        () => config.variables.get(&place.variable).map(|_| format!("the variable {}", place.variable)),
    };
    match &source {
        _ if json => {
            console::json(&json!({"provider": place.provider, "logged_in": source.is_some(), "source": source}))?
        }
        Some(source) => console::note(&format!("Logged in to {} with an API key from {source}.", place.provider)),
        None => console::note(&format!("Not logged in to {}.", place.provider)),
    }
    Ok(if source.is_some() { 0 } else { FAILURE })
}
