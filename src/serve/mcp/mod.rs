//! `mcp-server`: this agent as a tool of another.

pub mod ceiling;
mod tools;
mod view;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use rmcp::model::{
    CallToolRequestParams, Implementation, InitializeRequestParams, InitializeResult, ListToolsResult, ProgressToken,
    ProtocolVersion, ServerCapabilities,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::view::CallView;
use super::VERSION;
use super::conversation::Conversations;
use super::prompt::Prompt;
use super::rpc::{Fault, Outcome, Service, answer, parse};
use super::server::FrontEnd;
use super::wishes::Wishes;
use crate::agent::session::Start;
use crate::error::{Error, Result};
use crate::text;

/// The id of the request that each busy thread is to answer.
type Calls = Rc<RefCell<HashMap<String, Value>>>;

pub struct Mcp {
    conversations: Conversations,
    calls: Calls,
}

impl Service for Mcp {
    async fn call(&mut self, id: &Value, method: &str, params: Value) -> Outcome {
        match method {
            "initialize" => self.initialize(parse(params)?),
            "ping" => answer(json!({})),
            "tools/list" => {
                answer(ListToolsResult { result_type: None, ..ListToolsResult::with_all_items(tools::offered()) })
            }
            "tools/call" => {
                self.conversations.check_greeted()?;
                let progress_token = serde_json::from_value(params["_meta"]["progressToken"].clone()).ok();
                self.call_tool(id, parse(params)?, progress_token).await
            }
            _ => Err(Fault::no_such_method(method)),
        }
    }

    fn hear(&mut self, notification: &str, params: Value) {
        if notification == "notifications/cancelled" {
            let mut calls = self.calls.borrow_mut();
            for (thread, _) in calls.extract_if(|_, request| *request == params["requestId"]) {
                self.conversations.get(&thread).into_iter().for_each(|conversation| conversation.interrupt());
            }
        }
    }

    async fn close(self) {
        self.conversations.close_all().await;
    }
}

impl Mcp {
    pub fn new(conversations: Conversations) -> Self {
        Self { conversations, calls: Calls::default() }
    }

    fn initialize(&mut self, request: InitializeRequestParams) -> Outcome {
        let asks = request.capabilities.elicitation.is_some_and(|elicitation| elicitation.supports_form());
        self.conversations.greet(&request.client_info.name, asks)?;
        let version = Some(request.protocol_version)
            .filter(|version| version.has_initialize() && ProtocolVersion::KNOWN_VERSIONS.contains(version));
        let mut capabilities = ServerCapabilities::default();
        capabilities.tools = Some(Default::default());
        let result = InitializeResult::new(capabilities).with_server_info(Implementation::new("interpreter", VERSION));
        answer(result.with_protocol_version(version.unwrap_or(ProtocolVersion::LATEST_WITH_INITIALIZE)))
    }

    async fn call_tool(&mut self, id: &Value, call: CallToolRequestParams, token: Option<ProgressToken>) -> Outcome {
        let arguments = Value::Object(call.arguments.unwrap_or_default());
        let found = match &*call.name {
            tools::START => self.start(arguments).await,
            tools::REPLY => self.go_on(arguments).await,
            other => return Err(Fault::bad_parameters(format!("there is no tool `{}`", text::summary(other, 100)))),
        };
        match found.and_then(|(thread, text)| self.begin(id, thread, text, token)) {
            Ok(()) => Ok(None),
            Err(error) => answer(tools::result(None, Err(error))),
        }
    }

    /// Returns the thread and the prompt for it.
    async fn start(&mut self, arguments: Value) -> Result<(String, String)> {
        let (wishes, text) = checked::<tools::Start>(arguments)?.into_wishes()?;
        self.conversations.make_room().await?;
        Ok((self.conversations.open(Start::New, None, wishes).await?.id.clone(), text))
    }

    /// The owner's other sessions are not a calling model's to read.
    async fn go_on(&mut self, arguments: Value) -> Result<(String, String)> {
        let tools::Reply { thread_id, prompt } = checked(arguments)?;
        if self.conversations.get(&thread_id).is_err() {
            let sessions = crate::front::inspect::conversations(&self.conversations.server.home)?;
            let session = sessions.into_iter().find(|it| it.id == thread_id && it.source == FrontEnd::Mcp.name());
            let session = session.ok_or_else(|| {
                Error::new(format!("`{}` is not a thread that `codex` began", text::summary(&thread_id, 100)))
                    .hint("Give the `threadId` from its result.")
            })?;
            self.conversations.make_room().await?;
            self.conversations.open(Start::Resume(session.id.clone()), Some(&session), Wishes::default()).await?;
        }
        Ok((thread_id, prompt))
    }

    fn begin(&self, id: &Value, thread: String, text: String, progress_token: Option<ProgressToken>) -> Result<()> {
        let conversation = self.conversations.get(&thread)?;
        let mut prompt = Prompt::new(&conversation.setting);
        prompt.text(text)?;
        let view = Rc::new(CallView {
            peer: self.conversations.peer.clone(),
            calls: self.calls.clone(),
            thread: thread.clone(),
            request: id.clone(),
            progress_token,
            steps: Cell::new(0),
        });
        conversation.begin(prompt.finish(None)?, view.clone())?;
        self.calls.borrow_mut().insert(thread.clone(), id.clone());
        let model = &conversation.setting.choice.model;
        view.event(json!({"type": "session_configured", "session_id": thread, "model": model}));
        Ok(())
    }
}

fn checked<T: DeserializeOwned>(arguments: Value) -> Result<T> {
    serde_path_to_error::deserialize(arguments).map_err(|cause| {
        Error::new(format!("bad arguments: {}", text::summary(&cause.to_string(), 400))).hint("Correct them.")
    })
}
