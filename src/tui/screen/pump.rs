//! Reads the keyboard and draws. It sleeps until a key, a signal or a change, so an idle terminal uses no CPU.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::keymap::Effect;
use super::{Dialog, Screen, Ui};
use crate::error::{Context, Result};
use crate::front::editor;
use crate::os::TerminalSignal;
use crate::os::terminal::{self, Keyboard, Signals};
use crate::tui::input::completion;
use crate::tui::input::keys::{self, Key};

/// What the agent changes is drawn no more often than this. A key is drawn at once.
const FRAME: Duration = Duration::from_millis(25);

pub struct Pump {
    ui: Ui,
    keyboard: Keyboard,
    signals: Signals,
}

impl Pump {
    pub fn open(ui: Ui) -> Result<Self> {
        let pump = Self { keyboard: Keyboard::open()?, signals: Signals::listen()?, ui };
        pump.take_terminal().map(|()| pump)
    }

    fn screen(&self) -> std::cell::RefMut<'_, Screen> {
        self.ui.0.screen.borrow_mut()
    }

    /// Returns only when the terminal is gone.
    pub async fn run(mut self) -> Result<()> {
        let mut buffer = vec![0; 16 * 1024];
        loop {
            let (due, drawn) = (self.screen().draw()?, Instant::now());
            let changed = async {
                self.ui.0.changed.notified().await;
                sleep_until(drawn + FRAME).await;
            };
            tokio::select! {
                biased;
                length = self.keyboard.read(&mut buffer) => match length? {
                    0 => return Ok(()),
                    length => self.take(keys::read_rest(&self.keyboard, buffer[..length].into()).await?).await?,
                },
                signal = self.signals.next() => match signal {
                    TerminalSignal::Resized => {}
                    TerminalSignal::Suspend => self.carry_out(Some(Effect::Suspend)).await?,
                    TerminalSignal::Interrupt => drop(self.screen().press(&Key::Ctrl('c'))),
                },
                () = sleep_until(due.unwrap_or(drawn)), if due.is_some() => {
                    if let Some(Dialog::Approval(approval)) = &mut self.screen().dialog {
                        approval.keyboard_is_still();
                    }
                }
                () = changed => continue,
            }
            self.ui.0.typed.notify_one();
            // What the key set going shows in the same frame.
            tokio::task::yield_now().await;
        }
    }

    async fn take(&mut self, bytes: Vec<u8>) -> Result<()> {
        if self.screen().is_plain() {
            self.screen().enter(String::from_utf8_lossy(&bytes).replace("\r\n", "\n").trim_end_matches('\n'));
            return Ok(());
        }
        for key in keys::decode(&bytes) {
            let effect = self.screen().press(&key);
            self.carry_out(effect).await?;
        }
        Ok(())
    }

    async fn carry_out(&mut self, effect: Option<Effect>) -> Result<()> {
        match effect {
            None => return Ok(()),
            Some(Effect::ListFiles) => {
                self.list_files();
                return Ok(());
            }
            Some(Effect::Suspend) => {
                self.ui.lend_terminal();
                terminal::suspend();
            }
            Some(Effect::Edit) => {
                self.ui.lend_terminal();
                match self.edit().await {
                    Ok(text) => self.screen().draft.set(text),
                    Err(error) => self.ui.fail(error.within("the draft is unchanged")),
                }
            }
        }
        self.take_terminal()
    }

    fn take_terminal(&self) -> Result<()> {
        let screen = &mut *self.screen();
        if let Some(Dialog::Approval(approval)) = &mut screen.dialog {
            approval.start_again();
        }
        screen.lent = false;
        screen.painter.as_mut().map_or(Ok(()), |painter| painter.take_terminal()).context("cannot use the terminal")
    }

    fn list_files(&self) {
        let (ui, folder) = (self.ui.clone(), self.screen().workspace.clone());
        tokio::task::spawn_local(async move {
            let files = tokio::task::spawn_blocking(move || completion::files(&folder)).await;
            ui.with(|screen| {
                screen.completion.files = files.ok();
                screen.refresh_offers();
            });
        });
    }

    async fn edit(&mut self) -> Result<String> {
        let (home, programs, draft) =
            self.ui.with(|screen| (screen.home.clone(), screen.programs.clone(), screen.draft.text().to_owned()));
        let mut editor = std::pin::pin!(editor::edit(&home, &programs, "message.md", &draft));
        loop {
            tokio::select! {
                outcome = &mut editor => return outcome.map(|text| text.trim_end().into()),
                // The editor shares our job, so its Ctrl-Z and Ctrl-C come here too.
                signal = self.signals.next() => if signal == TerminalSignal::Suspend {
                    terminal::suspend();
                },
            }
        }
    }
}

impl Ui {
    /// Draws what is finished, takes away what is live, and leaves the terminal as it was found.
    pub fn lend_terminal(&self) {
        self.with(|screen| {
            screen.dialog.take_if(|dialog| matches!(dialog, Dialog::Pager(_)));
            let _ = screen.draw();
            if !std::mem::replace(&mut screen.lent, true) {
                screen.painter.iter_mut().for_each(|painter| painter.give_back());
            }
        });
    }

    /// For before work that does not pause.
    pub fn draw_now(&self) {
        let _ = self.with(Screen::draw);
    }
}
