//! Finds the session that a name means.

use crate::agent::rollout;
use crate::config::Config;
use crate::config::tree::Layer;
use crate::error::Result;
use crate::home::Home;
use crate::ledger::index::{self, Summary};
use crate::ledger::is_session_id;
use crate::model::choice::ENGINE;
use crate::model::local;

pub fn title(session: &Summary) -> String {
    let first_request = Some(&session.title).filter(|title| !title.is_empty());
    session.name.as_ref().or(first_request).map_or("(no request)".into(), String::clone)
}

pub fn not_imported(home: &Home, ours: &[Summary]) -> Vec<rollout::Found> {
    let imported: std::collections::HashSet<_> =
        ours.iter().filter_map(|session| session.imported_from.as_ref()).collect();
    rollout::find(home).into_iter().filter(|found| !imported.contains(&found.thread)).collect()
}

/// By its name, its id or the start of that. One of upstream's is imported first, which may give warnings.
pub fn find(config: &Config, name: &str) -> Result<(Summary, Vec<String>)> {
    let (home, mut warnings) = (&config.home, Vec::new());
    if is_session_id(name)
        && let Some(session) = index::with_id(home, name)?
    {
        return Ok((session, warnings));
    }
    let mut ours = index::sessions(home)?;
    let is_it =
        |session: &&Summary| [&session.name, &session.imported_from].iter().any(|known| known.as_deref() == Some(name));
    let id = match ours.iter().find(is_it).map_or_else(|| index::find(home, name), |session| Ok(session.id.clone())) {
        Ok(id) => id,
        Err(unknown) => {
            let names = rollout::names(home);
            let is_it = |found: &rollout::Found| {
                found.thread == name || names.get(&found.thread).is_some_and(|known| known == name)
            };
            let found = not_imported(home, &ours).into_iter().rfind(is_it).ok_or(unknown)?;
            let id;
            (id, warnings) = rollout::import(config, &found.file, found.archived)?;
            ours = index::sessions(home)?;
            id
        }
    };
    // One too damaged to be listed is still opened, so that the damage is reported.
    let session = ours.into_iter().find(|session| session.id == id).unwrap_or(Summary { id, ..Summary::default() });
    Ok((session, warnings))
}

pub fn is_of_provider(config: &Config, session: &Summary) -> bool {
    config.settings.model_provider.as_ref().is_none_or(|provider| *provider == session.provider)
}

/// Uses the session's model unless another is configured. A conversation that has stayed on this machine leaves it
/// only when the command says so.
pub fn keep_model(config: &mut Config, session: &Summary) -> Result<()> {
    let from_command_line =
        |name: &&str| config.origin(name).layer >= Layer::Profile && config.origin(name).layer != Layer::Project;
    let chosen_now = ["model", "model_provider", "openai_base_url"].iter().any(from_command_line);
    let on_loopback = |provider: &str| local::is_on_this_machine(config, provider);
    let would_leave = || !config.settings.model_provider.as_deref().is_some_and(on_loopback);
    let is_local = !chosen_now && (session.provider == ENGINE || (on_loopback(&session.provider) && would_leave()));
    if !session.model.is_empty() && (is_local || (config.settings.model.is_none() && is_of_provider(config, session))) {
        config.settings.model = Some(session.model.clone());
        config.use_provider(&session.provider)?;
    }
    Ok(())
}
