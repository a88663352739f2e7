//! Has the owner change a text in their own editor.

use crate::error::{Context, Error, Result};
use crate::home::{Home, durable};
use crate::ledger::data::Errand;
use crate::sandbox::attached;
use crate::{gate, text};

const DRAFT_BYTES: u64 = 16 << 20;

/// The draft lies in the home, so that no command can read it or swap it. `programs` is where the editor is looked for.
pub async fn edit(home: &Home, programs: &str, name: &str, draft: &str) -> Result<String> {
    let named = ["VISUAL", "EDITOR"]
        .into_iter()
        .find_map(|name| shlex::split(&std::env::var(name).ok()?).filter(|words| !words.is_empty()));
    let mut argv = named.ok_or_else(|| Error::new("no editor is set").hint("Set VISUAL or EDITOR."))?;
    durable::create_dir(&home.cache())?;
    let folder = tempfile::Builder::new().prefix("draft-").tempdir_in(home.cache()).at("write in", &home.cache())?;
    let file = folder.path().join(name);
    durable::write(&file, draft.as_bytes())?;
    argv.push(file.to_string_lossy().into_owned());
    match attached::on_our_terminal(gate::admit_errand(home, Errand::Edit { argv })?, folder.path(), programs).await? {
        true => text::read_named(&file, DRAFT_BYTES),
        false => Err(Error::new("the editor failed")),
    }
}
