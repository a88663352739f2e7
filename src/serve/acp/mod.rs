//! `acp`: version 1 of the Agent Client Protocol, for editors.

mod options;
mod view;

use std::path::Path;
use std::rc::Rc;

use agent_client_protocol_schema::{ProtocolVersion, v1 as acp};
use serde::Deserialize;
use serde_json::{Value, json};

use self::view::{Drawer, TurnView};
use super::conversation::{Conversation, Conversations};
use super::prompt::Prompt;
use super::rpc::{Fault, Outcome, Service, answer, parse};
use super::wishes::Wishes;
use super::{VERSION, item, lists};
use crate::agent::session::Start;
use crate::error::{Error, Result};
use crate::front::{console, inspect, sessions};
use crate::paths::real_path;

const IGNORED_SERVERS: &str =
    "the editor's MCP servers are not used; add those that you want with `interpreter mcp add`";

pub struct Acp {
    conversations: Conversations,
    takes_notices: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SetModel {
    session_id: String,
    model_id: String,
}

impl Service for Acp {
    async fn call(&mut self, id: &Value, method: &str, params: Value) -> Outcome {
        if method == "initialize" {
            return self.initialize(params);
        }
        self.conversations.check_greeted()?;
        match method {
            // Keys come from the environment and from `interpreter login`.
            "authenticate" => answer(json!({})),
            "session/new" => self.start(parse(params)?).await,
            "session/load" => self.load(parse(params)?).await,
            "session/list" => self.list(parse(params)?),
            "session/prompt" => self.prompt(id, parse(params)?),
            "session/close" => {
                self.conversations.close(&parse::<acp::CloseSessionRequest>(params)?.session_id.0).await?;
                answer(json!({}))
            }
            "session/set_mode" => {
                let request: acp::SetSessionModeRequest = parse(params)?;
                self.set(&request.session_id.0, options::MODE, &request.mode_id.0).await?;
                answer(json!({}))
            }
            "session/set_model" => {
                let request: SetModel = parse(params)?;
                self.set(&request.session_id, options::MODEL, &request.model_id).await?;
                answer(json!({}))
            }
            "session/set_config_option" => {
                let request: acp::SetSessionConfigOptionRequest = parse(params)?;
                let value =
                    request.value.as_value_id().ok_or_else(|| Fault::bad_parameters("no option is a switch"))?;
                let changed = self.set(&request.session_id.0, &request.config_id.0, &value.0).await?;
                answer(acp::SetSessionConfigOptionResponse::new(options::all(&changed.setting).await?))
            }
            _ => Err(Fault::no_such_method(method)),
        }
    }

    fn hear(&mut self, notification: &str, params: Value) {
        if notification == "session/cancel"
            && let Ok(cancel) = parse::<acp::CancelNotification>(params)
            && let Ok(conversation) = self.conversations.get(&cancel.session_id.0)
        {
            conversation.interrupt();
        }
    }

    async fn close(self) {
        self.conversations.close_all().await;
    }
}

impl Acp {
    pub fn new(conversations: Conversations) -> Self {
        Self { conversations, takes_notices: false }
    }

    fn initialize(&mut self, params: Value) -> Outcome {
        let takes_notices = params["clientCapabilities"]["session"]["notices"].is_object();
        let request: acp::InitializeRequest = parse(params)?;
        self.conversations.greet(request.client_info.as_ref().map_or("unnamed", |client| &client.name), true)?;
        self.takes_notices = takes_notices;
        let sessions = acp::SessionCapabilities::new()
            .list(acp::SessionListCapabilities::new())
            .close(acp::SessionCloseCapabilities::new());
        let capabilities = acp::AgentCapabilities::new()
            .load_session(true)
            .prompt_capabilities(acp::PromptCapabilities::new().image(true).embedded_context(true))
            .session_capabilities(sessions);
        let us = acp::Implementation::new("interpreter", VERSION);
        answer(acp::InitializeResponse::new(ProtocolVersion::V1).agent_capabilities(capabilities).agent_info(us))
    }

    async fn start(&mut self, request: acp::NewSessionRequest) -> Outcome {
        let opened = self.conversations.open(Start::New, None, Wishes::in_folder(Some(request.cwd))).await?;
        note_ignored(opened, &request.mcp_servers);
        let response = acp::NewSessionResponse::new(opened.id.clone()).modes(options::modes(&opened.setting));
        answer(response.config_options(options::all(&opened.setting).await?))
    }

    async fn load(&mut self, request: acp::LoadSessionRequest) -> Outcome {
        let id = &*request.session_id.0;
        if self.conversations.get(id).is_err() {
            // The client will go on calling it by this name.
            let session = Some(self.conversations.find(id)?).filter(|session| session.id == id);
            let session = session.ok_or_else(|| Fault::bad_parameters("give the session's whole id"))?;
            let wishes = Wishes::in_folder(Some(request.cwd));
            self.conversations.open(Start::Resume(id.into()), Some(&session), wishes).await?;
        }
        let (opened, drawer) = (self.conversations.get(id)?, self.drawer(id));
        note_ignored(opened, &request.mcp_servers);
        let config = &opened.setting.config;
        item::recorded(&config.home, id, &config.cwd)?.iter().flatten().for_each(|item| drawer.replay(item));
        let response = acp::LoadSessionResponse::new().modes(options::modes(&opened.setting));
        answer(response.config_options(options::all(&opened.setting).await?))
    }

    fn list(&self, request: acp::ListSessionsRequest) -> Outcome {
        let (mut all, folder) =
            (inspect::conversations(&self.conversations.server.home)?, request.cwd.as_deref().map(real_path));
        all.retain(|session| !session.archived && folder.as_ref().is_none_or(|it| it == Path::new(&session.cwd)));
        let (page, next) = lists::page(all, request.cursor.as_deref(), lists::PAGE)?;
        let described = page.into_iter().map(|session| {
            let title = sessions::title(&session);
            acp::SessionInfo::new(session.id, session.cwd).title(title).updated_at(session.updated)
        });
        answer(acp::ListSessionsResponse::new(described.collect()).next_cursor(next))
    }

    fn prompt(&self, id: &Value, request: acp::PromptRequest) -> Outcome {
        let conversation = self.conversations.get(&request.session_id.0)?;
        let mut prompt = Prompt::new(&conversation.setting);
        request.prompt.into_iter().try_for_each(|block| add(&mut prompt, block))?;
        let view = TurnView { drawer: self.drawer(&conversation.id), request: id.clone() };
        conversation.begin(prompt.finish(None)?, Rc::new(view))?;
        Ok(None)
    }

    async fn set(&mut self, id: &str, option: &str, value: &str) -> Result<&Conversation> {
        let wishes = options::choose(&self.conversations.get(id)?.setting, option, value)?;
        self.conversations.change(id, wishes).await
    }

    fn drawer(&self, session: &str) -> Drawer {
        Drawer { peer: self.conversations.peer.clone(), session: session.into(), takes_notices: self.takes_notices }
    }
}

fn note_ignored(conversation: &Conversation, servers: &[acp::McpServer]) {
    if !servers.is_empty() {
        console::warning(IGNORED_SERVERS);
        conversation.warn(IGNORED_SERVERS);
    }
}

fn add(prompt: &mut Prompt<'_>, block: acp::ContentBlock) -> Result<()> {
    use acp::EmbeddedResourceResource::{BlobResourceContents, TextResourceContents};
    match block {
        acp::ContentBlock::Text(text) => prompt.text(text.text),
        acp::ContentBlock::Image(image) => prompt.image(&image.data),
        // The model reads it through the gate, if it may.
        acp::ContentBlock::ResourceLink(link) => prompt.text(link.uri),
        acp::ContentBlock::Resource(acp::EmbeddedResource { resource: TextResourceContents(file), .. }) => {
            prompt.attachment(&file.uri, &file.text)
        }
        acp::ContentBlock::Resource(acp::EmbeddedResource { resource: BlobResourceContents(file), .. }) => {
            prompt.image(&file.blob)
        }
        _ => Err(Error::new("a prompt can hold only text, images and files").hint("Leave the rest out.")),
    }
}
