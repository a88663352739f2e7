//! A client's conversations. Each is a task that owns one agent and gives it one turn at a time.
//!
//! An agent keeps its settings for as long as it lives. So a change ends it, and opens another on the same record.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use super::activity::{Activity, View};
use super::asker::Asker;
use super::item::Body;
use super::rpc::{Fault, Peer};
use super::server::{FrontEnd, Server, Setting};
use super::wishes::Wishes;
use crate::agent::events::{Event, Listener};
use crate::agent::session::Start;
use crate::agent::{Agent, Ending, Request, Setup, Steering};
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::front::{console, forward, sessions};
use crate::ledger::index::Summary;
use crate::text;

/// For one client.
const MOST_OPEN: usize = 32;
const MOST_STEERING: usize = 32;

type Turn = (Request, Rc<dyn View>);

pub struct Conversations {
    pub server: Rc<Server>,
    pub peer: Rc<Peer>,
    /// For the record. `None` until the client has introduced itself.
    client: Option<String>,
    /// Whether it can put a question to someone.
    asks: bool,
    /// The oldest first.
    open: Vec<Conversation>,
}

pub struct Conversation {
    pub id: String,
    pub setting: Rc<Setting>,
    state: Rc<State>,
    turns: mpsc::UnboundedSender<Turn>,
    task: JoinHandle<Result<()>>,
}

/// What a conversation's task shares with those who speak to it.
pub struct State {
    pub activity: RefCell<Activity>,
    pub cancel: Cancel,
    pub is_busy: Cell<bool>,
    steering: Steering,
}

impl Conversations {
    pub fn new(server: Rc<Server>, peer: Rc<Peer>) -> Self {
        Self { server, peer, client: None, asks: false, open: Vec::new() }
    }

    pub fn greet(&mut self, name: &str, asks: bool) -> Result<(), Fault> {
        if self.is_greeted() {
            return Err(Fault::out_of_turn("`initialize` was sent already"));
        }
        let (front_end, name) = (self.server.front_end.name(), text::summary(name, 100));
        (self.client, self.asks) = (Some(format!("the {front_end} client {name:?}")), asks);
        Ok(())
    }

    fn is_greeted(&self) -> bool {
        self.client.is_some()
    }

    pub fn check_greeted(&self) -> Result<(), Fault> {
        self.is_greeted().then_some(()).ok_or_else(|| Fault::out_of_turn("send `initialize` first"))
    }

    pub fn get(&self, id: &str) -> Result<&Conversation> {
        self.open.iter().find(|open| open.id == id).ok_or_else(|| {
            Error::new(format!("the session `{}` is not open here", text::summary(id, 100))).hint("Start or resume it.")
        })
    }

    /// A session on record.
    pub fn find(&self, id: &str) -> Result<Summary> {
        let (session, warnings) = match self.get(id) {
            Ok(open) => sessions::find(&open.setting.config, id)?,
            Err(_) => sessions::find(&self.server.load(&Wishes::default())?, id)?,
        };
        warnings.iter().for_each(|warning| console::warning(warning));
        Ok(session)
    }

    /// `earlier` is the session that `start` names. Its folder is used unless the wishes have another.
    pub async fn open(&mut self, start: Start, earlier: Option<&Summary>, mut wishes: Wishes) -> Result<&Conversation> {
        if self.open.len() >= MOST_OPEN {
            return Err(Error::new(format!("this client has {MOST_OPEN} sessions open")).hint("Close one first."));
        }
        wishes.cwd = wishes.cwd.or_else(|| Some(earlier?.cwd.as_str().into()));
        let setting = self.server.settle(wishes, earlier, self.asks).await?;
        self.run(start, setting).await
    }

    /// If the new settings cannot be had, the conversation stays as it was.
    pub async fn change(&mut self, id: &str, wishes: Wishes) -> Result<&Conversation> {
        let open = self.get(id)?;
        if open.setting.wishes == wishes {
            return self.get(id);
        }
        open.check_idle()?;
        if open.setting.wishes.ephemeral {
            return Err(Error::new("an ephemeral thread keeps the settings that it began with").hint("Start another."));
        }
        let choice = open.setting.choice.clone();
        let so_far = Summary { provider: choice.provider, model: choice.model, ..Summary::default() };
        let setting = self.server.settle(wishes, Some(&so_far), self.asks).await?;
        self.close(id).await?;
        self.run(Start::Resume(id.into()), setting).await
    }

    pub async fn close(&mut self, id: &str) -> Result<()> {
        match self.open.iter().position(|open| open.id == id) {
            Some(place) => self.open.remove(place).close().await,
            None => self.get(id).map(drop),
        }
    }

    /// For a protocol with no way to close one.
    pub async fn make_room(&mut self) -> Result<()> {
        match self.open.iter().position(|open| !open.is_busy()).filter(|_| self.open.len() >= MOST_OPEN) {
            Some(place) => self.open.remove(place).close().await,
            None => Ok(()),
        }
    }

    pub async fn close_all(self) {
        for open in self.open.iter().filter(|open| open.is_busy() && !self.server.stop.is_requested()) {
            console::warning(&format!("the client is gone, so its turn in session {} was stopped", open.id));
        }
        let outcomes = futures::future::join_all(self.open.into_iter().map(Conversation::close)).await;
        outcomes.into_iter().filter_map(Result::err).for_each(|error| console::error(&error));
    }

    async fn run(&mut self, start: Start, setting: Setting) -> Result<&Conversation> {
        let state = Rc::new(State {
            activity: RefCell::new(Activity::new(setting.config.cwd.clone())),
            cancel: Cancel::default(),
            steering: Steering::default(),
            is_busy: Cell::new(false),
        });
        let (setting, (turns, waiting), (opened, id)) =
            (Rc::new(setting), mpsc::unbounded_channel(), oneshot::channel());
        let approver = self.client.clone().filter(|_| self.asks);
        let approver = approver.map(|who| Asker { who, peer: self.peer.clone(), state: state.clone() });
        let task = Task { server: self.server.clone(), setting: setting.clone(), state: state.clone() };
        let task = tokio::task::spawn_local(task.run(start, approver, opened, waiting));
        let Ok(id) = id.await else {
            return Err(task.await.ok().and_then(Result::err).unwrap_or_else(broke_off));
        };
        self.open.push(Conversation { id: id.clone(), setting, state, turns, task });
        self.get(&id)
    }
}

fn broke_off() -> Error {
    Error::new("the session broke off").hint("Resume it. All that it did is on record.")
}

impl Conversation {
    pub fn is_busy(&self) -> bool {
        self.state.is_busy.get()
    }

    fn check_idle(&self) -> Result<()> {
        match self.is_busy() {
            true => Err(Error::new("a turn is running in this session").hint("Wait for it to end, or stop it.")),
            false => Ok(()),
        }
    }

    /// The view hears nothing until the caller next waits.
    pub fn begin(&self, request: Request, view: Rc<dyn View>) -> Result<()> {
        self.check_idle()?;
        self.turns.send((request, view)).map_err(|_| broke_off())?;
        self.state.cancel.reset();
        self.state.is_busy.set(true);
        Ok(())
    }

    pub fn steer(&self, text: String) -> Result<()> {
        let mut waiting = self.state.steering.borrow_mut();
        if waiting.len() >= MOST_STEERING {
            return Err(Error::new(format!("{MOST_STEERING} messages wait for the model already")).hint("Try later."));
        }
        waiting.push_back(text);
        Ok(())
    }

    pub fn warn(&self, text: &str) {
        self.state.activity.borrow_mut().hear(Event::Warning(text));
    }

    pub fn interrupt(&self) {
        self.is_busy().then(|| self.state.cancel.request());
    }

    async fn close(self) -> Result<()> {
        self.interrupt();
        drop(self.turns);
        self.task.await.unwrap_or_else(|_| Err(broke_off()))
    }
}

struct Task {
    server: Rc<Server>,
    setting: Rc<Setting>,
    state: Rc<State>,
}

impl Task {
    async fn run(
        self,
        start: Start,
        approver: Option<Asker>,
        opened: oneshot::Sender<String>,
        mut turns: mpsc::UnboundedReceiver<Turn>,
    ) -> Result<()> {
        let Setting { config, choice, prompts, wishes, .. } = &*self.setting;
        let setup = Setup {
            source: self.server.front_end.name(),
            choice,
            protection: self.server.protection(config, wishes, approver.is_some()),
            start: &start,
            approver: approver.map(|asker| Box::new(asker) as _),
            // Nobody stays after a tool call who could stop a command that it left running.
            steering: (self.server.front_end != FrontEnd::Mcp).then(|| self.state.steering.clone()),
            ephemeral: wishes.ephemeral,
        };
        let work = async {
            let mut listener = &self;
            let mut agent = Agent::open(config, prompts.clone(), setup, &mut listener, self.state.cancel.clone())?;
            agent.sync()?;
            self.state.activity.borrow_mut().used = agent.measure().usage;
            let _ = opened.send(agent.id().into());
            while let Some((request, view)) = turns.recv().await {
                self.state.activity.borrow_mut().begin_turn(view.clone());
                let ending = self.turn(&mut agent, request).await;
                self.state.activity.borrow_mut().settle();
                // Or the hooks for the session's end would be cut off too.
                self.state.cancel.reset();
                self.state.is_busy.set(false);
                view.end(ending);
            }
            agent.close(wishes.ephemeral).await
        };
        forward::during(config, work).await
    }

    /// What the client said too late for the model's last step is answered within the same turn.
    async fn turn(&self, agent: &mut Agent<'_>, mut request: Request) -> Ending {
        loop {
            let shown = self.setting.config.redactor.text(request.text.clone());
            self.state.activity.borrow().whole(Body::Request(shown));
            let ending = agent.turn(&request).await;
            let late = Vec::from(self.state.steering.take());
            if late.is_empty() || !matches!(ending, Ending::Answer(_)) {
                return ending;
            }
            request = Request { text: late.join("\n\n"), images: Vec::new(), ..request };
        }
    }
}

impl Listener for &Task {
    fn show(&mut self, event: Event<'_>) {
        self.state.activity.borrow_mut().hear(event);
    }
}
