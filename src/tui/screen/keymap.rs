//! What each key does.

use std::ops::ControlFlow::{Break, Continue};

use base64::Engine;

use super::pager::Pager;
use super::{Dialog, Menu, Screen};
use crate::error::{Error, Result};
use crate::ledger::data::Errand;
use crate::tui::draw::blocks::Block;
use crate::tui::draw::painter;
use crate::tui::draw::rows::Row;
use crate::tui::input::completion;
use crate::tui::input::keys::Key;
use crate::tui::slash::{self, Slash};
use crate::{gate, text};

const QUIT_HINT: &str = "ctrl+c again to quit";
const REWIND_HINT: &str = "esc again to edit an earlier message";

/// What only the pump can do.
pub enum Effect {
    Edit,
    Suspend,
    ListFiles,
}

impl Screen {
    pub(super) fn press(&mut self, key: &Key) -> Option<Effect> {
        let hint = self.hint.take();
        let closes = match (&mut self.dialog, key) {
            (_, Key::Ctrl('z')) => return Some(Effect::Suspend),
            (None, _) => return self.compose(key, hint),
            (Some(Dialog::Approval(_)), Key::Esc | Key::Ctrl('c')) => {
                self.interrupt();
                false
            }
            (Some(Dialog::Approval(approval)), _) => {
                approval.press(key, &mut self.draft);
                false
            }
            (Some(Dialog::Field(field)), _) => field.press(key).is_break(),
            (Some(Dialog::Pager(pager)), _) => pager.press(key, self.height).is_break(),
            (Some(Dialog::Menu(menu, _)), _) => {
                if let Break(choice) = menu.press(key) {
                    self.close_menu(choice);
                }
                false
            }
        };
        self.dialog.take_if(|_| closes);
        None
    }

    /// In the plain mode, where the terminal does the editing.
    pub(super) fn enter(&mut self, line: &str) {
        self.prompted = false;
        let line = &(std::mem::take(&mut self.half_line) + line);
        match &mut self.dialog {
            Some(Dialog::Approval(_)) if line.trim() == "esc" => self.interrupt(),
            Some(Dialog::Approval(approval)) => {
                if !approval.enter(line) && !line.trim().is_empty() {
                    self.give_back(line);
                }
            }
            Some(Dialog::Field(field)) => {
                field.enter(line);
                self.dialog = None;
            }
            Some(Dialog::Menu(menu, _)) => match menu.enter(line) {
                Break(choice) => self.close_menu(choice),
                Continue(()) => self.finished.extend(menu.plain_rows()),
            },
            Some(Dialog::Pager(_)) | None => {
                self.draft.set(line.into());
                self.send(true);
                self.draft.take();
            }
        }
    }

    fn close_menu(&mut self, choice: Option<usize>) {
        match (self.dialog.take(), choice) {
            (Some(Dialog::Menu(_, Some(answer))), Some(choice)) => drop(answer.send(choice)),
            (Some(Dialog::Menu(history, None)), Some(choice)) => {
                self.draft.clear();
                self.draft.set(history.label(choice).into());
            }
            _ => {}
        }
    }

    fn compose(&mut self, key: &Key, hint: Option<&str>) -> Option<Effect> {
        if self.complete(key) {
            return None;
        }
        let (busy, empty) = (self.activity.is_some(), self.draft.is_empty());
        self.completion.offers.clear();
        match key {
            Key::Enter => self.send(true),
            Key::Tab if busy => self.send(false),
            Key::Ctrl('c') if !empty => self.draft.clear(),
            Key::Esc | Key::Ctrl('c') if busy => self.interrupt(),
            Key::Ctrl('c') if hint != Some(QUIT_HINT) && !self.is_plain() => self.hint = Some(QUIT_HINT),
            Key::Ctrl('c' | 'd') if empty => self.quit(),
            Key::Esc if empty && hint == Some(REWIND_HINT) => self.queue.push_back("/rewind".into()),
            Key::Esc if empty => self.hint = Some(REWIND_HINT),
            Key::BackTab => self.queue.push_back("/plan".into()),
            Key::Ctrl('v') => self.queue.push_back("/paste".into()),
            Key::Ctrl('s') => self.queue.push_back("/voice".into()),
            Key::Alt(',') => self.queue.push_back("/effort less".into()),
            Key::Alt('.') => self.queue.push_back("/effort more".into()),
            Key::Char('?') if empty => self.show(Block::Rows(slash::keys())),
            Key::Ctrl('g') => return Some(Effect::Edit),
            Key::Ctrl('t') => self.open_transcript(),
            Key::Ctrl('o') => self.copy(),
            Key::Ctrl('l') => self.clear(),
            Key::Ctrl('r') => self.search_history(),
            key if self.draft.edit(key) => return self.refresh_offers(),
            Key::Up | Key::Down | Key::Ctrl('p' | 'n') => {
                let entry = self.history.step(matches!(key, Key::Up | Key::Ctrl('p')), self.draft.text());
                entry.into_iter().for_each(|entry| self.draft.set(entry));
            }
            _ => {}
        }
        None
    }

    pub(super) fn refresh_offers(&mut self) -> Option<Effect> {
        self.completion.offers =
            completion::offers(&self.draft, &self.home, self.completion.files.as_deref().unwrap_or_default());
        self.completion.selected = 0;
        let lacks_files = self.draft.word().1.starts_with('@') && self.completion.files.is_none();
        self.completion.files.get_or_insert_default();
        if !lacks_files && !self.draft.text().contains('@') {
            self.completion.files = None;
        }
        lacks_files.then_some(Effect::ListFiles)
    }

    /// Returns whether the list of offers took the key.
    fn complete(&mut self, key: &Key) -> bool {
        let (count, selected) = (self.completion.offers.len(), self.completion.selected);
        let Some(offer) = self.completion.offers.get(selected) else { return false };
        match key {
            Key::Up | Key::Ctrl('p') => self.completion.selected = (selected + count - 1) % count,
            Key::Down | Key::Ctrl('n') => self.completion.selected = (selected + 1) % count,
            Key::Esc => self.completion.offers.clear(),
            Key::Tab | Key::Enter => {
                let (range, word) = self.draft.word();
                let runs = *key == Key::Enter && word.starts_with('/');
                self.draft.replace(range, &format!("{} ", offer.text));
                self.completion.offers.clear();
                return !runs;
            }
            _ => return false,
        }
        true
    }

    /// With `now`, a message joins the turn that is running.
    fn send(&mut self, now: bool) {
        let text = self.draft.text().trim_end().to_owned();
        let command = match slash::parse(&text, &self.home).transpose() {
            _ if text.is_empty() => return,
            Ok(command) => command.map(|(slash, _)| slash),
            Err(error) => return self.fail(error),
        };
        self.draft.take();
        self.completion.files = None;
        if let Err(error) = self.history.add(self.redactor.text(text.clone())) {
            self.show(Block::Warning(error.to_string()));
        }
        let busy = self.activity.is_some();
        match command {
            Some(slash) if self.act_at_once(slash) => {}
            Some(Slash::Stop) if busy => {
                self.interrupt();
                self.queue.push_front(text);
            }
            None if busy && now && self.can_steer(&text) => self.steering.borrow_mut().push_back(text),
            _ => self.queue.push_back(text),
        }
    }

    /// Images and the limit on size are seen to at the start of a turn.
    fn can_steer(&self, text: &str) -> bool {
        !text.starts_with('!') && text.len() as u64 <= self.most_bytes && completion::images(text).next().is_none()
    }

    /// The commands that need nothing of the agent, and so need not wait for it. Returns whether this is one.
    pub fn act_at_once(&mut self, slash: Slash) -> bool {
        match slash {
            Slash::Quit => self.quit(),
            Slash::Copy => self.copy(),
            Slash::Transcript => self.open_transcript(),
            Slash::Help if self.is_plain() => self.show(Block::Rows(slash::commands())),
            Slash::Help => self.show(Block::Rows([slash::commands(), vec![Row::default()], slash::keys()].concat())),
            _ => return false,
        }
        true
    }

    pub fn clear(&mut self) {
        let _ = self.painter.as_mut().map(painter::Painter::clear);
    }

    fn search_history(&mut self) {
        let mut seen = std::collections::HashSet::new();
        let entries = self.history.entries().iter().rev().filter(|entry| seen.insert(*entry));
        self.dialog =
            Some(Dialog::Menu(Menu::new("Earlier messages", entries.map(|entry| (entry, ""))).searchable(), None));
    }

    fn open_transcript(&mut self) {
        let (mut rows, mut before) = (Vec::new(), None);
        for block in &self.transcript {
            rows.extend(block.wants_gap_after(before.replace(block)).then(Row::default));
            rows.extend(block.rows(self.width, false));
        }
        if self.is_plain() || self.settings.alternate_screen == "never" {
            self.finished.extend(rows);
        } else {
            self.dialog = Some(Dialog::Pager(Pager::new(rows)));
        }
    }

    fn copy(&mut self) {
        match self.hand_to_clipboard() {
            Ok(bytes) => self.show(Block::Note(format!(
                "Sent the last answer ({}) to your terminal's clipboard.",
                text::size(bytes)
            ))),
            Err(error) => self.fail(error),
        }
    }

    /// Through the terminal, which works over SSH too and starts no program.
    fn hand_to_clipboard(&self) -> Result<u64> {
        let answer = self
            .transcript
            .iter()
            .rev()
            .find_map(|block| if let Block::Answer(text) = block { Some(text) } else { None });
        // It may well be pasted into a shell.
        let answer = text::inert(answer.ok_or_else(|| Error::new("there is no answer to copy yet"))?);
        if self.is_plain() {
            return Err(Error::new("the plain mode cannot reach the clipboard").hint("Use /export."));
        }
        gate::admit_errand(&self.home, Errand::Copy { bytes: answer.len() })?.into_action();
        painter::write(&format!("\x1b]52;c;{}\x1b\\", base64::engine::general_purpose::STANDARD.encode(&*answer)))?;
        Ok(answer.len() as u64)
    }
}
