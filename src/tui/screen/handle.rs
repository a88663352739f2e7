//! How the desk and the agent reach the screen: they change it, or wait for what the user does with it.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::approval::{self, Approval};
use super::dialogs::Field;
use super::{Activity, Dialog, Menu, Screen};
use crate::agent::Steering;
use crate::agent::events::{Event, Listener};
use crate::cancel::Cancel;
use crate::config::Config;
use crate::config::settings::Persistence;
use crate::error::Error;
use crate::gate::Inquiry;
use crate::gate::approval::{Answer, Approver, Question};
use crate::gate::hooks::{APPROVAL_REQUESTED, TURN_COMPLETE};
use crate::home::Home;
use crate::os;
use crate::tui::draw::blocks::Block;
use crate::tui::draw::painter::Painter;
use crate::tui::draw::rows::{Row, wrap_all};

/// Someone who has only just asked is still looking, and needs no bell.
const QUICK_TURN: Duration = Duration::from_secs(3);
/// How many blocks of an earlier conversation are shown again.
const RECALLED_BLOCKS: usize = 30;

#[derive(Clone)]
pub struct Ui(pub(super) Rc<Shared>);

pub(super) struct Shared {
    pub screen: RefCell<Screen>,
    /// Wakes the pump.
    pub changed: Notify,
    /// Wakes the desk.
    pub typed: Notify,
}

impl Ui {
    pub fn new(painter: Option<Painter>, home: Home) -> Self {
        let screen = RefCell::new(Screen::new(painter, home));
        Self(Rc::new(Shared { screen, changed: Notify::new(), typed: Notify::new() }))
    }

    pub fn with<T>(&self, change: impl FnOnce(&mut Screen) -> T) -> T {
        self.0.changed.notify_one();
        change(&mut self.0.screen.borrow_mut())
    }

    pub fn show(&self, block: Block) {
        self.with(|screen| screen.show(block));
    }

    pub fn note(&self, text: impl Into<String>) {
        self.show(Block::Note(text.into()));
    }

    pub fn fail(&self, error: Error) {
        self.with(|screen| screen.fail(error));
    }

    pub fn configure(&self, config: &Config) {
        self.with(|screen| {
            (screen.settings, screen.redactor) = (config.settings.tui.clone(), config.redactor.clone());
            screen.workspace.clone_from(&config.cwd);
            screen.most_bytes = config.settings.limits.prompt_bytes;
            screen.history.saves = config.settings.history.persistence == Persistence::SaveAll;
        });
    }

    /// The transcript becomes another session's, and the end of that is shown.
    pub fn recall(&self, mut blocks: Vec<Block>) {
        self.with(|screen| {
            let recent = blocks.split_off(blocks.len().saturating_sub(RECALLED_BLOCKS));
            if !blocks.is_empty() {
                screen.show(Block::Step("Earlier messages are in the transcript (ctrl+t).".into()));
            }
            screen.transcript = blocks;
            recent.into_iter().for_each(|block| screen.show(block));
        });
    }

    /// The transcript changes, and what is on the screen stays.
    pub fn set_transcript(&self, blocks: Vec<Block>) {
        self.with(|screen| screen.transcript = blocks);
    }

    pub fn markdown(&self) -> String {
        self.with(|screen| screen.transcript.iter().filter_map(Block::to_markdown).map(|part| part + "\n\n").collect())
    }

    pub fn cancel(&self) -> Cancel {
        self.with(|screen| screen.cancel.clone())
    }

    pub fn steering(&self) -> Steering {
        self.with(|screen| screen.steering.clone())
    }

    /// As if the user had typed it, ahead of what they have.
    pub fn submit(&self, text: String) {
        self.with(|screen| screen.queue.push_front(text));
    }

    pub fn has_queued(&self) -> bool {
        self.with(|screen| !screen.queue.is_empty())
    }

    pub fn quit(&self) {
        self.with(Screen::quit);
        self.0.typed.notify_one();
    }

    /// At once, so that typing can begin while the rest is made ready.
    pub fn show_composer(&self) {
        self.with(|screen| screen.ready = true);
        self.draw_now();
    }

    /// The user's next message or command. `None` once they have quit.
    pub async fn next(&self) -> Option<String> {
        loop {
            let next = self.with(|screen| {
                let steered = screen.steering.borrow_mut().pop_front();
                // A space marks it as a message, whatever it starts with.
                let next = steered.map(|text| format!(" {text}")).or_else(|| screen.queue.pop_front());
                screen.awaited = next.is_none();
                (!screen.quitting).then_some(next)
            });
            match next? {
                Some(text) => return Some(text),
                None => self.0.typed.notified().await,
            }
        }
    }

    /// Shows that work is going on, which Esc can stop, until `work` ends.
    pub async fn busy<T>(&self, label: &str, work: impl Future<Output = T>) -> T {
        self.with(|screen| {
            if !screen.quitting {
                screen.cancel.reset();
            }
            screen.activity = Some(Activity { label: label.into(), since: Instant::now() });
        });
        let outcome = work.await;
        self.with(|screen| {
            screen.keep_partial_reply();
            std::mem::take(&mut screen.after_turn).into_iter().for_each(|block| screen.show(block));
            let was_slow = screen.activity.take().is_some_and(|activity| activity.since.elapsed() > QUICK_TURN);
            screen.bell |=
                was_slow && !screen.cancel.is_requested() && screen.settings.notifications.include(TURN_COMPLETE);
        });
        outcome
    }

    pub fn relabel(&self, label: String) {
        self.with(|screen| screen.set_label(label));
    }

    /// What was to follow a turn that did not finish is not sent unasked.
    pub fn return_unsent(&self) {
        self.with(|screen| {
            let mut unsent: Vec<String> = screen.steering.take().into_iter().map(|text| format!(" {text}")).collect();
            // It was `/stop` that ended the turn, and it has the rest to do.
            let stop = screen.queue.pop_front_if(|text| text.starts_with("/stop"));
            unsent.extend(std::mem::replace(&mut screen.queue, stop.into_iter().collect()));
            unsent.iter().rev().for_each(|text| screen.give_back(text));
        });
    }

    /// The place of the chosen item. `None` if the user backs out.
    pub async fn choose(&self, menu: Menu) -> Option<usize> {
        self.converse(|screen, answer| {
            screen.finished.extend(if screen.is_plain() { menu.plain_rows() } else { Vec::new() });
            Dialog::Menu(menu, Some(answer))
        })
        .await
    }

    /// One line of text that is not blank.
    pub async fn ask_for(&self, question: &str, start: &str) -> Option<String> {
        self.converse(|_, answer| Dialog::Field(Field::new(question, start, answer))).await
    }

    /// Takes away a question whose answer is no longer awaited.
    pub fn dismiss(&self) {
        self.with(|screen| screen.dialog = None);
    }

    async fn answer_to(&self, inquiry: &Inquiry) -> Option<String> {
        self.with(Screen::drop_reply);
        self.note(format!("The model asks: {}", inquiry.question));
        if !inquiry.options.is_empty() {
            let options = inquiry.options.iter().map(|it| (it.label.as_str(), it.description.as_str()));
            let menu = Menu::new("Your answer", options.chain([("Something else", "type it")]));
            if let Some(option) = inquiry.options.get(self.choose(menu).await?) {
                return Some(option.label.clone());
            }
        }
        self.ask_for("Your answer", "").await.filter(|typed| !typed.trim().is_empty())
    }

    async fn converse<T>(&self, dialog: impl FnOnce(&mut Screen, oneshot::Sender<T>) -> Dialog) -> Option<T> {
        let (sender, answer) = oneshot::channel();
        self.with(|screen| {
            screen.dialog = (!screen.quitting).then(|| dialog(screen, sender));
            screen.prompted = false;
        });
        answer.await.ok()
    }
}

impl Listener for Ui {
    fn show(&mut self, event: Event<'_>) {
        self.with(|screen| screen.hear(event));
    }
}

impl Approver for Ui {
    fn who(&self) -> String {
        format!("the user at the terminal ({})", os::user())
    }

    fn ask<'a>(&'a mut self, question: &'a Question) -> Pin<Box<dyn Future<Output = Answer> + 'a>> {
        Box::pin(async move {
            let asked = self.converse(|screen, answer| {
                screen.drop_reply();
                let rows: Vec<Row> = approval::describe(question);
                let height = wrap_all(&rows, screen.width).len();
                screen.show(Block::Rows(rows));
                screen.bell |= screen.settings.notifications.include(APPROVAL_REQUESTED);
                Dialog::Approval(Approval::new(question, height, screen.settings.approval_pause_ms, answer))
            });
            let mut pending = Pending(self, Answer::No);
            pending.1 = self.cancel().or(asked).await.flatten().unwrap_or(Answer::No);
            pending.1
        })
    }

    fn inquire<'a>(&'a mut self, questions: &'a [Inquiry]) -> Pin<Box<dyn Future<Output = Vec<String>> + 'a>> {
        Box::pin(async move {
            let mut answers = Vec::new();
            for inquiry in questions {
                let Some(answer) = self.answer_to(inquiry).await else { break };
                Ui::show(self, Block::Step(format!("You answered: {answer}")));
                answers.push(answer);
            }
            answers
        })
    }
}

/// Closes a question with its answer, also when whoever asked is stopped first.
struct Pending<'a>(&'a Ui, Answer);

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.0.with(|screen| {
            (screen.dialog, screen.refused) = (None, self.1 == Answer::No);
            screen.show(Block::Sequel(vec![approval::outcome(self.1)]));
        });
    }
}
