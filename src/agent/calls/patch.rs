//! The `apply_patch` tool.

use std::path::PathBuf;

use super::CallResult;
use crate::agent::Agent;
use crate::agent::events::{Change, Event};
use crate::agent::turn::Halt;
use crate::error::Result;
use crate::files::Failure;
use crate::files::patch::format::{self, Edit, Section};
use crate::files::patch::{Patch, Patched, Target};
use crate::gate::Ticket;
use crate::ledger::data;
use crate::paths;

impl Agent<'_> {
    pub(super) async fn patch(&mut self, ticket: &Ticket, text: &str) -> Result<CallResult, Halt> {
        let sections = match format::parse(text) {
            Ok(sections) => sections,
            Err(fault) => {
                return Ok(CallResult { refused: true, ..self.word_unpatched(ticket, "", &Failure::Malformed(fault)) });
            }
        };
        let target = |name: &str| {
            let path = self.resolve(name);
            (name.to_owned(), Target { seen: self.history.seen.get(&paths::real_path(&path)).cloned(), path })
        };
        let files = sections.iter().flat_map(Section::names).map(target).collect();
        let patch = Patch { patch: text.into(), files, size_limit: self.config.settings.limits.file_bytes };
        let failure = match self.admit(ticket, patch).await? {
            Err(denied) => denied,
            Ok(permit) => match self.sandbox.patch(&self.gate.policy, permit, self.time_limit()).await? {
                Ok(files) => return Ok(self.word_patched(&sections, files)?),
                Err((name, failure)) => self.word_unpatched(ticket, &name, &failure),
            },
        };
        let changes: Vec<_> = sections.iter().flat_map(|section| self.intended(section)).collect();
        self.listener.show(Event::Patched { changes: &changes, failed: true });
        Ok(failure)
    }

    fn intended(&self, section: &Section<'_>) -> Vec<(PathBuf, Change)> {
        let changes: &[Change] = match section.edit {
            Edit::Add(_) => &[Change::Add],
            Edit::Update { move_to: None, .. } => &[Change::Update],
            Edit::Delete | Edit::Update { .. } => &[Change::Delete, Change::Add],
        };
        section.names().map(|name| self.resolve(name)).zip(changes.iter().copied()).collect()
    }

    fn word_unpatched(&mut self, ticket: &Ticket, name: &str, failure: &Failure) -> CallResult {
        let result = self.word_failure(&ticket.tool, name, failure);
        match failure {
            Failure::NotUndone(_) => result,
            _ => CallResult { text: self.prompts.fill("patch-failed", &[("error", &result.text)]), ..result },
        }
    }

    /// Each file gets a `result` entry of its own, since an entry holds one path and one diff.
    fn word_patched(&mut self, sections: &[Section<'_>], files: Vec<Patched>) -> Result<CallResult> {
        let mut listed: Vec<(usize, &str)> = sections
            .iter()
            .map(|section| match section.edit {
                Edit::Add(_) => (0, section.name),
                Edit::Update { move_to, .. } => (1, move_to.unwrap_or(section.name)),
                Edit::Delete => (2, section.name),
            })
            .collect();
        listed.sort_by_key(|(group, _)| *group);
        let line = |(group, name): (usize, &str)| {
            self.prompts.fill(["patch-added", "patch-modified", "patch-deleted"][group], &[("path", &name)])
        };
        let listed = listed.into_iter().map(line).collect::<Vec<_>>().join("\n");
        let mut lines = vec![self.prompts.fill("patch-applied", &[("files", &listed)])];

        let mut changes = Vec::new();
        for Patched { path, existed, exists, broke_link, texts } in files {
            let (change, letter) = match (existed, exists) {
                (false, _) => (Change::Add, 'A'),
                (_, false) => (Change::Delete, 'D'),
                _ => (Change::Update, 'M'),
            };
            let shown = path.to_string_lossy().into_owned();
            lines.extend(broke_link.then(|| self.prompts.fill("file-link-broken", &[("path", &shown)])));
            if change == Change::Add && self.gate.policy.is_private_temp(&path) {
                let created = self.prompts.fill("file-created", &[("path", &shown)]);
                let notice = self.prompts.fill("file-temporary", &[("text", &created)]);
                self.listener.show(Event::Warning(&notice));
                lines.push(notice);
            }
            let (text, (diff, masked)) = (format!("{letter} {shown}"), self.masked_difference(texts)?);
            self.listener.show(Event::Difference { path: &path, diff: diff.as_deref().unwrap_or_default() });
            let masked = (masked > 0).then_some(masked);
            let details = data::Outcome { path: Some(shown), diff, masked, ..Default::default() };
            self.add_result(None, &mut CallResult { text, details, ..CallResult::default() })?;
            changes.push((path, change));
        }
        self.listener.show(Event::Patched { changes: &changes, failed: false });
        Ok(CallResult { text: lines.join("\n"), ..CallResult::default() })
    }
}
