//! Turns the loop's events into items, each of which starts once and ends once.

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use serde_json::Value;

use super::item::{Body, Edit, Item, Status};
use crate::agent::Ending;
use crate::agent::events::{Change, Command, Event, Measure};
use crate::gate::Inquiry;
use crate::gate::approval::{Answer, Question};
use crate::model::Usage;
use crate::paths::real_path;
use crate::sandbox::Exit;
use crate::sandbox::output::Output;
use crate::text::Utf8Stream;
use crate::tools::capabilities::Task;

/// Of one command: how much is streamed, and how much its item holds at the end.
const OUTPUT_BYTES: usize = 1 << 20;
/// What `timeout` and a shell would report.
const TIMED_OUT_CODE: i32 = 124;

pub enum Update<'a> {
    Started(&'a Item),
    /// It was approved, and now runs.
    Allowed(&'a Item),
    /// More of a message. All of its text comes this way before it ends.
    Text(&'a Item, &'a str),
    Output(&'a Item, &'a str),
    Ended(&'a Item),
    Retrying(&'a str),
    Warning(&'a str),
    Planned(&'a [Task]),
    /// With what had been used before the latest reply.
    Measured(Measure, Usage),
}

/// One turn, as a protocol shows it to its client.
pub trait View {
    fn show(&self, update: Update<'_>);

    /// The method and the parameters of the request that asks it.
    fn question(&self, item: &Item, question: &Question) -> (&'static str, Value);

    /// `None` if the client wants the turn stopped. Whatever is not a clear yes must be a no.
    fn answer(&self, result: Value) -> Option<Answer>;

    /// The request that puts the model's own questions to the user, where the protocol has one.
    fn inquiry(&self, _questions: &[Inquiry]) -> Option<(&'static str, Value)> {
        None
    }

    /// That request is no longer open.
    fn resolved(&self, _request: u64, _was_answered: bool) {}

    fn end(&self, ending: Ending);
}

struct Running {
    item: Item,
    decoder: Utf8Stream,
    streamed: usize,
}

#[derive(Default)]
pub struct Activity {
    cwd: PathBuf,
    /// That of the latest turn.
    view: Option<Rc<dyn View>>,
    /// From before there was one.
    warnings: Vec<String>,
    pub used: Usage,
    message: Option<Item>,
    /// What has been allowed or declined since the latest reply, until an event says what came of it.
    decided: Vec<Item>,
    commands: HashMap<u32, Running>,
    /// The command that output belongs to.
    speaking: u32,
    diffs: HashMap<PathBuf, String>,
    calling: Option<Item>,
}

impl Activity {
    pub fn new(cwd: PathBuf) -> Self {
        Self { cwd, ..Self::default() }
    }

    pub fn view(&self) -> Option<Rc<dyn View>> {
        self.view.clone()
    }

    pub fn begin_turn(&mut self, view: Rc<dyn View>) {
        self.warnings.drain(..).for_each(|text| view.show(Update::Warning(&text)));
        self.view = Some(view);
    }

    /// Ends all that is open, but for commands in the background.
    pub fn settle(&mut self) {
        self.end_message();
        std::mem::take(&mut self.decided).iter().for_each(|item| self.show(Update::Ended(item)));
        if let Some(item) = self.calling.take() {
            self.show(Update::Ended(&Item { status: Status::Failed, ..item }));
        }
    }

    /// A subagent may be the one who asks, so other items go on meanwhile.
    pub fn ask(&mut self, question: &Question) -> Option<(Item, Rc<dyn View>)> {
        let body = Body::asked(question, &self.cwd);
        // One call can take several approvals.
        let item = self.take_decided(Status::Done, &body).unwrap_or_else(|| self.start(Status::Asked, body));
        Some((Item { status: Status::Asked, ..item }, self.view.clone()?))
    }

    pub fn answered(&mut self, item: Item, answer: Answer) {
        let item = Item { status: if answer == Answer::No { Status::Declined } else { Status::Done }, ..item };
        match item.body {
            Body::Other { .. } => self.show(Update::Ended(&item)),
            _ => self.decided.push(item),
        }
    }

    pub fn hear(&mut self, event: Event<'_>) {
        match event {
            Event::Waiting => self.settle(),
            Event::Writing(more) => self.write(more),
            Event::Remark(text) => self.say(text, false),
            Event::TurnCompleted { answer, .. } => self.say(answer, true),
            Event::Reasoning(text) => self.whole(Body::Reasoning(text.into())),
            Event::Steered(text) => self.whole(Body::Request(text.into())),
            Event::Compacted(_) => self.whole(Body::Compaction),
            Event::FileRead(path) => self.whole(Body::Read(path.into())),
            Event::Browsed(browsing) => self.whole(Body::Browsed {
                title: browsing.line(),
                query: browsing.subject().into(),
                action: browsing.action("openPage"),
            }),
            Event::Planned(tasks) => self.show(Update::Planned(tasks)),
            Event::Step(text) => self.whole(Body::Other { title: text.into(), text: String::new() }),
            Event::Retrying { cause, attempt, of, .. } => {
                self.show(Update::Retrying(&format!("{}; retry {attempt} of {of}", cause.message())));
            }
            Event::Measured(measure) => {
                let before = std::mem::replace(&mut self.used, measure.usage);
                self.show(Update::Measured(measure, before));
            }
            Event::Note(text) | Event::Warning(text) => match &self.view {
                Some(view) => view.show(Update::Warning(text)),
                None => self.warnings.push(text.into()),
            },
            Event::CommandStarted(command) => {
                let item = self.begin(Body::command(&command.script, &command.cwd));
                self.commands.insert(command.number, Running { item, decoder: Utf8Stream::default(), streamed: 0 });
                self.speaking = command.number;
            }
            Event::CommandInput { command, .. } | Event::CommandEnding(command) => self.speaking = command.number,
            Event::CommandOutput(bytes) => self.stream(bytes),
            Event::CommandEnded { command, output, exit } => self.end_command(command, output, exit),
            Event::CommandRefused { command, reason } => {
                let body = Body::command(&command.script, &command.cwd);
                let item = self.take_decided(Status::Declined, &body).unwrap_or_else(|| self.begin(body));
                self.end_with_output(item, Status::Declined, reason.into(), None);
            }
            Event::Difference { path, diff } => drop(self.diffs.insert(real_path(path), diff.into())),
            Event::FileChanged { path, created, failed } => {
                self.edit(&[(path.into(), if created { Change::Add } else { Change::Update })], failed);
            }
            Event::Patched { changes, failed } => self.edit(changes, failed),
            Event::McpStarted(call) => {
                let body = Body::Mcp { call: call.clone(), text: String::new(), result: None };
                self.calling = Some(self.begin(body));
            }
            Event::McpEnded { call, text, result, failed } => {
                let body = Body::Mcp { call: call.clone(), text: text.into(), result: result.cloned() };
                let item = self.calling.take().unwrap_or_else(|| self.begin(body.clone()));
                self.show(Update::Ended(&Item { status: Status::ended(failed), body, ..item }));
            }
            _ => {}
        }
    }

    /// Shows something that takes no time.
    pub fn whole(&self, body: Body) {
        self.show(Update::Ended(&Item { status: Status::Done, ..self.start(Status::Running, body) }));
    }

    fn show(&self, update: Update<'_>) {
        if let Some(view) = &self.view {
            view.show(update);
        }
    }

    fn start(&self, status: Status, body: Body) -> Item {
        let item = Item::new(status, body);
        self.show(Update::Started(&item));
        item
    }

    /// Goes on with the item that was allowed, if this is the same call.
    fn begin(&mut self, body: Body) -> Item {
        self.end_message();
        let Some(allowed) = self.take_decided(Status::Done, &body) else { return self.start(Status::Running, body) };
        let item = Item { status: Status::Running, ..allowed };
        self.show(Update::Allowed(&item));
        item
    }

    fn take_decided(&mut self, status: Status, call: &Body) -> Option<Item> {
        let place = self.decided.iter().rposition(|item| item.status == status && item.body.is_same_call(call))?;
        Some(self.decided.remove(place))
    }

    fn write(&mut self, more: &str) {
        let empty = Body::Message { text: String::new(), is_answer: false };
        let mut item = self.message.take().unwrap_or_else(|| self.start(Status::Running, empty));
        if let Body::Message { text, .. } = &mut item.body {
            text.push_str(more);
        }
        (!more.is_empty()).then(|| self.show(Update::Text(&item, more)));
        self.message = Some(item);
    }

    /// `text` need not be what was streamed: a fence may have been taken off it, or a small model's work summed up.
    fn say(&mut self, text: &str, is_answer: bool) {
        let rest = match self.message.as_ref().map(|item| &item.body) {
            Some(Body::Message { text: streamed, .. }) if streamed.contains(text) => Some(""),
            Some(Body::Message { text: streamed, .. }) => text.strip_prefix(streamed.as_str()),
            _ => None,
        };
        if rest.is_none() {
            self.end_message();
        }
        self.write(rest.unwrap_or(text));
        self.message.iter_mut().for_each(|item| item.body = Body::Message { text: text.into(), is_answer });
        self.end_message();
    }

    fn end_message(&mut self) {
        if let Some(item) = self.message.take() {
            self.show(Update::Ended(&Item { status: Status::Done, ..item }));
        }
    }

    fn stream(&mut self, bytes: &[u8]) {
        let (Some(running), Some(view)) = (self.commands.get_mut(&self.speaking), &self.view) else { return };
        let bytes = &bytes[..bytes.len().min(OUTPUT_BYTES - running.streamed)];
        running.streamed += bytes.len();
        let more = running.decoder.push(bytes);
        (!more.is_empty()).then(|| view.show(Update::Output(&running.item, &more)));
    }

    fn end_command(&mut self, command: &Command, output: &Output, exit: &Exit) {
        let Some(Running { item, .. }) = self.commands.remove(&command.number) else { return };
        let code = match exit {
            Exit::Code(code) => Some(*code),
            Exit::TimedOut => Some(TIMED_OUT_CODE),
            Exit::Stopped | Exit::Exposed(_) => None,
        };
        let part = output.excerpt(OUTPUT_BYTES);
        let gap =
            if part.omitted > 0 { format!("\n[... {} bytes omitted ...]\n", part.omitted) } else { String::new() };
        self.end_with_output(item, Status::ended(code != Some(0)), [part.head, gap, part.tail].concat(), code);
    }

    fn end_with_output(&self, mut item: Item, status: Status, text: String, code: Option<i32>) {
        if let Body::Command { output, exit_code, .. } = &mut item.body {
            (*output, *exit_code) = (text, code);
        }
        self.show(Update::Ended(&Item { status, ..item }));
    }

    fn edit(&mut self, changes: &[(PathBuf, Change)], failed: bool) {
        let mut diffs = std::mem::take(&mut self.diffs);
        let edits = changes.iter().map(|(path, change)| {
            let path = real_path(path);
            Edit { diff: diffs.remove(&path).unwrap_or_default(), path, change: *change }
        });
        let body = Body::Edits(edits.collect());
        if failed && let Some(declined) = self.take_decided(Status::Declined, &body) {
            return self.show(Update::Ended(&declined));
        }
        let item = self.begin(body.clone());
        self.show(Update::Ended(&Item { status: Status::ended(failed), body, ..item }));
    }
}
