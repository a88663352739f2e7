//! A call that reads or changes one file, and its outcome in words.

use std::path::Path;

use super::CallResult;
use crate::agent::Agent;
use crate::agent::events::Event;
use crate::agent::turn::Halt;
use crate::config::secrets::MASK;
use crate::error::Result;
use crate::files::patch::format::Malformed;
use crate::files::{self, Failure, Operation, Outcome};
use crate::gate::Ticket;
use crate::ledger::data;
use crate::paths;
use crate::prompts::Values;
use crate::text;

impl Agent<'_> {
    pub(in crate::agent) async fn file(
        &mut self,
        ticket: &Ticket,
        name: &str,
        operation: Operation,
    ) -> Result<CallResult, Halt> {
        let path = self.resolve(name);
        let writes = operation.writes();
        let mut created = writes && !matches!(operation, Operation::Edit { .. }) && !path.exists();
        let limits = &self.config.settings.limits;
        let is_image = matches!(operation, Operation::View { .. } | Operation::Save { .. });
        let size_limit = if is_image { limits.media_bytes } else { limits.file_bytes };
        let request = files::Request { path: path.clone(), operation, size_limit };
        let result = match self.admit(ticket, request).await? {
            Ok(permit) => {
                let outcome = self.sandbox.file(&self.gate.policy, permit, self.time_limit(), &self.cancel).await?;
                let outcome = outcome.ok_or(Halt::Interrupted)?;
                if let Outcome::Written { before, .. } = &outcome {
                    created = before.is_none();
                }
                self.word_outcome(&ticket.tool, name, &paths::real_path(&path), outcome)?
            }
            Err(denied) => denied,
        };
        if writes {
            self.listener.show(Event::FileChanged { path: &path, created, failed: result.failed });
        } else if !result.failed {
            self.listener.show(Event::FileRead(&path));
        }
        Ok(result)
    }

    fn word_outcome(&mut self, tool: &str, name: &str, real: &Path, outcome: Outcome) -> Result<CallResult> {
        let (masker, mut diff) = (&self.config.masker, None);
        let masked;
        // The digest is kept only if the model now knows the whole file, and so may replace it.
        let (text, sha256) = match outcome {
            Outcome::Failed(failure) => return Ok(self.word_failure(tool, name, &failure)),
            Outcome::Viewed(image) => {
                let details = data::Outcome { images: vec![image], ..Default::default() };
                let text = self.prompts.fill("file-viewed", &[("path", &name)]);
                return Ok(CallResult { text, details, ..CallResult::default() });
            }
            Outcome::Found { lines, is_cut } => {
                let (lines, count) = masker.text(&lines)?;
                masked = count;
                match (lines.is_empty(), is_cut) {
                    (true, _) => (self.prompts.get("found-nothing").into(), None),
                    (_, true) => (self.prompts.fill("found-part", &[("text", &lines)]), None),
                    _ => (lines, None),
                }
            }
            Outcome::Written { before, broke_link, sha256, texts } => {
                (diff, masked) = self.masked_difference(texts)?;
                self.listener.show(Event::Difference { path: real, diff: diff.as_deref().unwrap_or_default() });
                let template = if before.is_none() {
                    "file-created"
                } else if broke_link {
                    "file-link-broken"
                } else {
                    "file-updated"
                };
                let mut text = self.prompts.fill(template, &[("path", &name)]);
                if self.gate.policy.is_private_temp(real) {
                    text = self.prompts.fill("file-temporary", &[("text", &text)]);
                    self.listener.show(Event::Warning(&text));
                }
                (text, (before.is_none() || before.as_ref() == self.history.seen.get(real)).then_some(sha256))
            }
            Outcome::Read { text, around: [before, after], first, last, total, cut_line, lossy, sha256 } => {
                let (text, count) = masker.part([&before, &text, &after])?;
                let text = if lossy { self.prompts.fill("result-lossy", &[("output", &text)]) } else { text };
                let values: Values<'_> =
                    &[("text", &text), ("first", &first), ("last", &last), ("total", &total), ("next", &(last + 1))];
                let template = [(total == 0, "file-empty"), (cut_line, "file-long-line"), (last < total, "file-part")];
                let template = template.into_iter().find(|(applies, _)| *applies);
                let text = template.map_or_else(|| text.clone(), |(_, template)| self.prompts.fill(template, values));
                masked = count;
                if masked > 0 {
                    (self.prompts.fill("file-masked", &[("text", &text)]), None)
                } else {
                    (text, Some(sha256))
                }
            }
        };
        let (path, masked) = (Some(real.to_string_lossy().into_owned()), (masked > 0).then_some(masked));
        let details = data::Outcome { path, sha256, diff, masked, ..Default::default() };
        Ok(CallResult { text, details, ..CallResult::default() })
    }

    /// The record's diff of a file, and how many secrets are masked in it.
    pub(super) fn masked_difference(&self, texts: Option<[String; 2]>) -> Result<(Option<String>, u64)> {
        let Some([old, new]) = texts else { return Ok((None, 0)) };
        let ((before, in_old), (after, in_new)) = (self.config.masker.text(&old)?, self.config.masker.text(&new)?);
        let changes = text::difference(&before, &after);
        // A change from one secret to another leaves no difference.
        let shows = changes.contains(MASK) || (changes.is_empty() && old != new);
        Ok((Some(changes), if shows { in_old.max(in_new) } else { 0 }))
    }

    pub(super) fn word_failure(&mut self, tool: &str, name: &str, failure: &Failure) -> CallResult {
        let (template, detail) = match failure {
            Failure::Missing { near: None } => ("file-missing", None),
            Failure::Missing { near: Some(near) } => ("file-missing-near", Some(("near", near.display().to_string()))),
            Failure::PastEnd { total } => ("file-past-end", Some(("total", total.to_string()))),
            Failure::Binary => ("file-binary", None),
            Failure::Exists => ("file-exists", None),
            Failure::Unread => ("file-unread", None),
            Failure::Changed => ("file-changed", None),
            Failure::NotUtf8 => ("file-not-utf8", None),
            Failure::OldEmpty => ("file-old-empty", None),
            Failure::OldAbsent => ("file-old-absent", None),
            Failure::OldRepeated { count } => ("file-old-repeated", Some(("count", count.to_string()))),
            Failure::Malformed(Malformed::NoBeginning) => ("patch-no-beginning", None),
            Failure::Malformed(Malformed::NoEnd) => ("patch-no-end", None),
            Failure::Malformed(Malformed::NoFiles) => ("patch-no-files", None),
            Failure::Malformed(Malformed::Name(line)) => ("patch-bad-name", Some(("line", line.to_string()))),
            Failure::Malformed(Malformed::Stray(line)) => ("patch-stray-line", Some(("line", line.to_string()))),
            Failure::Malformed(Malformed::NoChange(line)) => ("patch-no-change", Some(("line", line.to_string()))),
            Failure::LinesAbsent { lines } => ("patch-lines-absent", Some(("lines", lines.clone()))),
            Failure::Occupied => ("patch-occupied", None),
            Failure::Link => ("patch-link", None),
            Failure::NotUndone(files) => ("patch-not-undone", Some(("files", files.clone()))),
            Failure::Other(message) => ("result-error", Some(("message", message.clone()))),
        };
        let (slot, value) = detail.unwrap_or_default();
        self.failure(tool, template, &[("path", &name), (slot, &value)])
    }
}
