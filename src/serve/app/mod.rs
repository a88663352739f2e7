//! `app-server`: the core of upstream's protocol of threads, turns and items.

mod params;
mod settings;
mod shapes;
mod view;

use std::collections::HashMap;
use std::env::consts;
use std::path::Path;
use std::rc::Rc;

use serde_json::{Value, json};

use self::params::{Folders, ThreadSettings};
use self::view::TurnView;
use super::conversation::{Conversation, Conversations};
use super::rpc::{Fault, Outcome, Service, answer, parse};
use super::wishes::Wishes;
use super::{VERSION, lists};
use crate::agent::session::Start;
use crate::error::{Error, Result};
use crate::front::{inspect, sessions};
use crate::paths::real_path;

const LONGEST_PAGE: usize = 1000;

pub struct App {
    conversations: Conversations,
    /// What this client's new threads start from.
    defaults: Wishes,
    /// The id of each open thread's latest turn.
    turns: HashMap<String, String>,
}

impl Service for App {
    async fn call(&mut self, id: &Value, method: &str, params: Value) -> Outcome {
        if method == "initialize" {
            return self.initialize(parse(params)?);
        }
        self.conversations.check_greeted()?;
        match method {
            "thread/start" => self.start(id, parse(params)?).await,
            "thread/resume" => self.resume(parse(params.clone())?, parse(params)?).await,
            "thread/fork" => self.fork(id, parse(params.clone())?, parse(params)?).await,
            "thread/list" => self.list(parse(params)?),
            "thread/read" => {
                let which: params::Thread = parse(params)?;
                answer(json!({"thread": self.describe(&which.thread_id, which.include_turns)?}))
            }
            "thread/unsubscribe" => self.unsubscribe(parse(params)?).await,
            "turn/start" => self.start_turn(id, parse(params)?).await,
            "turn/steer" => self.steer(parse(params)?),
            "turn/interrupt" => {
                let params::Interrupt { thread_id, turn_id } = parse(params)?;
                // One that has just ended by itself is no error, since the client could not know.
                self.at_turn(&thread_id, &turn_id)?.interrupt();
                answer(json!({}))
            }
            _ => self.settings(method, params).await,
        }
    }

    async fn close(self) {
        self.conversations.close_all().await;
    }
}

impl App {
    pub fn new(conversations: Conversations) -> Self {
        Self { conversations, defaults: Wishes::default(), turns: HashMap::new() }
    }

    fn initialize(&mut self, request: params::Initialize) -> Outcome {
        self.conversations.greet(&request.client_info.name, true)?;
        answer(json!({
            "userAgent": format!("interpreter/{VERSION}"), "platformFamily": consts::FAMILY, "platformOs": consts::OS,
            "codexHome": self.conversations.server.home.root().to_string_lossy(),
        }))
    }

    async fn start(&mut self, id: &Value, settings: ThreadSettings) -> Outcome {
        let wishes = self.for_new_thread(settings)?;
        let thread = self.conversations.open(Start::New, None, wishes).await?.id.clone();
        self.announce(id, &thread, false)
    }

    async fn resume(&mut self, which: params::Thread, settings: ThreadSettings) -> Outcome {
        let session = self.conversations.find(&which.thread_id)?;
        if let Ok(open) = self.conversations.get(&session.id) {
            let wishes = settings.over(open.setting.wishes.clone())?;
            self.conversations.change(&session.id, wishes).await?;
        } else {
            let wishes = settings.over(self.defaults.clone())?;
            self.conversations.open(Start::Resume(session.id.clone()), Some(&session), wishes).await?;
        }
        let thread = self.describe(&session.id, !which.exclude_turns)?;
        answer(shapes::opened(self.conversations.get(&session.id)?, thread))
    }

    async fn fork(&mut self, id: &Value, which: params::Thread, settings: ThreadSettings) -> Outcome {
        let session = self.conversations.find(&which.thread_id)?;
        let start = match which.last_turn_id {
            None => Start::Fork(session.id.clone()),
            Some(turn) => {
                let kept = turn.strip_prefix(shapes::RECORDED_TURN).and_then(|number| number.parse().ok());
                let kept = kept.ok_or_else(|| Fault::bad_parameters("take `lastTurnId` from `thread/read`"))?;
                Start::Rewind(session.id.clone(), kept)
            }
        };
        let wishes = self.for_new_thread(settings)?;
        let thread = self.conversations.open(start, Some(&session), wishes).await?.id.clone();
        self.announce(id, &thread, !which.exclude_turns)
    }

    fn for_new_thread(&self, settings: ThreadSettings) -> Result<Wishes> {
        let ephemeral = settings.ephemeral == Some(true);
        settings.over(Wishes { ephemeral, ..self.defaults.clone() })
    }

    /// The reply comes first, so that the client knows the thread that it is then told of.
    fn announce(&self, id: &Value, thread: &str, with_turns: bool) -> Outcome {
        let (peer, described) = (&self.conversations.peer, self.describe(thread, with_turns)?);
        peer.reply(id, Ok(shapes::opened(self.conversations.get(thread)?, described.clone())));
        peer.notify("thread/started", json!({"thread": described}));
        Ok(None)
    }

    fn describe(&self, thread: &str, with_turns: bool) -> Result<Value> {
        let session = self.conversations.find(thread)?;
        let turns =
            with_turns.then(|| shapes::recorded_turns(&self.conversations.server.home, &session)).transpose()?;
        Ok(shapes::thread(&session, self.conversations.get(&session.id).ok(), turns.unwrap_or_default()))
    }

    fn list(&self, filter: params::ListThreads) -> Outcome {
        let folders = match filter.cwd {
            None => Vec::new(),
            Some(Folders::One(folder)) => vec![folder],
            Some(Folders::Any(folders)) => folders,
        };
        let folders: Vec<_> = folders.iter().map(|folder| real_path(folder)).collect();
        let (providers, term) = (filter.model_providers.unwrap_or_default(), filter.search_term.unwrap_or_default());
        let mut all = inspect::conversations(&self.conversations.server.home)?;
        all.retain(|session| {
            session.archived == (filter.archived == Some(true))
                && (folders.is_empty() || folders.iter().any(|folder| folder == Path::new(&session.cwd)))
                && (providers.is_empty() || providers.contains(&session.provider))
                && sessions::title(session).contains(&term)
        });
        let size = filter.limit.unwrap_or(lists::PAGE).clamp(1, LONGEST_PAGE);
        let (page, next) = lists::page(all, filter.cursor.as_deref(), size)?;
        let threads = page.iter().map(|it| shapes::thread(it, self.conversations.get(&it.id).ok(), Vec::new()));
        answer(json!({"data": threads.collect::<Value>(), "nextCursor": next}))
    }

    /// A thread has one client, so this closes it.
    async fn unsubscribe(&mut self, which: params::Thread) -> Outcome {
        if self.conversations.get(&which.thread_id).is_err() {
            return answer(json!({"status": "notLoaded"}));
        }
        self.turns.remove(&which.thread_id);
        self.conversations.close(&which.thread_id).await?;
        answer(json!({"status": "unsubscribed"}))
    }

    async fn start_turn(&mut self, id: &Value, start: params::StartTurn) -> Outcome {
        let (peer, turn) = (self.conversations.peer.clone(), uuid::Uuid::now_v7().to_string());
        let wishes = start.over(self.conversations.get(&start.thread_id)?.setting.wishes.clone());
        let params::StartTurn { thread_id: thread, input, output_schema, .. } = start;
        let conversation = self.conversations.change(&thread, wishes).await?;
        let request = params::request(&conversation.setting, input, output_schema)?;
        conversation
            .begin(request, Rc::new(TurnView { peer: peer.clone(), thread: thread.clone(), turn: turn.clone() }))?;
        let described = shapes::turn(&turn, "inProgress", None);
        peer.reply(id, Ok(json!({"turn": described})));
        peer.notify("turn/started", json!({"threadId": thread, "turn": described}));
        self.turns.insert(thread, turn);
        Ok(None)
    }

    fn steer(&self, steer: params::Steer) -> Outcome {
        let conversation = self.at_turn(&steer.thread_id, &steer.expected_turn_id)?;
        let request = params::request(&conversation.setting, steer.input, None)?;
        if !conversation.is_busy() || !request.images.is_empty() {
            return Err(Error::new("only text can join a turn, and only while it runs").hint("Start a turn.").into());
        }
        conversation.steer(request.text)?;
        answer(json!({"turnId": steer.expected_turn_id}))
    }

    fn at_turn(&self, thread: &str, turn: &str) -> Result<&Conversation> {
        let conversation = self.conversations.get(thread)?;
        match self.turns.get(thread).is_some_and(|latest| latest == turn) {
            true => Ok(conversation),
            false => Err(Error::new("that is not the thread's latest turn").hint("Give the id from `turn/start`.")),
        }
    }
}
