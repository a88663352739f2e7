//! The tools of MCP servers: offering them, searching them, and calling one through the gate.

use serde_json::{Value, json};

use super::Agent;
use super::calls::CallResult;
use super::events::{Event, McpCall};
use super::turn::Halt;
use crate::error::{Error, Result};
use crate::extend::mcp::{CALL, Servers};
use crate::gate::Ticket;
use crate::ledger::data;
use crate::tools::{self, Invalid, Resource, Search};

const USUAL_TOOL_BYTES: usize = 2048;
const FOUND: (usize, usize) = (5, 20);
/// A larger result reaches a front end only as the text that the model got.
const SHOWN_BYTES: u64 = 1 << 20;

impl Agent<'_> {
    pub(super) fn only_looks(&self) -> bool {
        self.rights.only_look || self.gate.policy.preview
    }

    pub(super) async fn open_servers(&mut self, code_blocks: bool) -> Result<(), Halt> {
        if self.servers.is_some() || !self.config.settings.mcp_servers.values().any(|server| server.enabled) {
            return Ok(());
        }
        if code_blocks {
            return Ok(self.warn_once("this model writes code blocks, so it cannot use MCP servers; see `tool_style`")?);
        }
        let only_look = self.only_looks();
        let opened = self.cancel.or(Servers::open(self.config, &mut self.gate, only_look)).await;
        let (servers, notices) = opened.ok_or(Halt::Interrupted)??;
        notices.iter().try_for_each(|notice| self.warn(notice))?;
        let settings = &self.config.settings;
        let bytes: usize =
            servers.offers.iter().map(|it| it.spec.description.len() + it.spec.parameters.to_string().len()).sum();
        let most = settings.limits.listed_tools;
        let is_many = (servers.offers.len() > most || bytes > most.saturating_mul(USUAL_TOOL_BYTES))
            && settings.tools.allows(tools::SEARCH);
        let names =
            |wanted: &dyn Fn(&str) -> bool| servers.all.keys().copied().filter(|it| wanted(it)).collect::<Vec<_>>();
        let (searched, with_resources) = (names(&|_| is_many), names(&|name| servers.all[name].has_resources()));
        self.tools.extend(tools::for_servers(settings, &self.prompts, &searched, &with_resources));
        self.tools.extend(servers.offers.iter().filter(|_| !is_many).map(|offer| offer.spec.clone()));
        self.servers = Some(servers);
        Ok(())
    }

    /// Takes the snapshots for all that a subagent could change through a server.
    pub(super) async fn cover_servers(&mut self) -> Result<()> {
        let policies = self.servers.iter().flat_map(|it| it.all.values()).filter_map(|server| server.policy.clone());
        for policy in policies.collect::<Vec<_>>() {
            self.cover(Some(&policy)).await?;
        }
        Ok(())
    }

    /// Adds one of the servers' tools to those that are sent, unless it is among them.
    pub(super) fn load_tool(&mut self, name: &str) {
        let offer = self.servers.iter().flat_map(|it| &it.offers).find(|offer| offer.spec.name == name);
        let is_sent = self.tools.iter().any(|tool| tool.name == name);
        self.tools.extend(offer.filter(|_| !is_sent).map(|offer| offer.spec.clone()));
    }

    fn drop_tools(&mut self, is_dropped: impl Fn(&crate::extend::mcp::Offer) -> bool) -> Vec<String> {
        let dropped =
            self.servers.iter_mut().flat_map(|it| it.offers.extract_if(.., |it| is_dropped(it)).collect::<Vec<_>>());
        let names: Vec<String> = dropped.map(|offer| offer.spec.name).collect();
        self.tools.retain(|tool| !names.contains(&tool.name));
        names
    }

    /// Drops the tool that a provider's refusal names or points at. Returns whether there was one.
    pub(super) fn drop_rejected_tool(&mut self, refusal: &Error) -> Result<bool> {
        let words: Vec<&str> = refusal
            .message()
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .filter(|it| !it.is_empty())
            .collect();
        let lists = ["tools", "function_declarations", "functions"];
        let place = words
            .windows(2)
            .rev()
            .filter(|pair| lists.contains(&pair[0]))
            .find_map(|pair| pair[1].parse::<usize>().ok());
        let named =
            self.tools.iter().find(|tool| tool.name.starts_with("mcp__") && words.contains(&tool.name.as_str()));
        let name = named.or(place.and_then(|place| self.tools.get(place))).map(|tool| tool.name.clone());
        let Some(name) = self.drop_tools(|offer| Some(&offer.spec.name) == name.as_ref()).pop() else {
            return Ok(false);
        };
        self.warn(&format!("`{name}` is left out, since the provider rejects it: {}", refusal.message())).map(|()| true)
    }

    pub(super) fn search_tools(&mut self, ticket: &Ticket, Search { query, limit }: Search) -> CallResult {
        if let Some(reason) = ticket.objection() {
            return CallResult { refused: true, ..self.failure(&ticket.tool, "result-denied", &[("reason", &reason)]) };
        }
        let most = limit.unwrap_or(FOUND.0).clamp(1, FOUND.1);
        let found = self.servers.iter().flat_map(|servers| servers.search(&query, most));
        let names: Vec<String> = found.map(|offer| offer.spec.name.clone()).collect();
        names.iter().for_each(|name| self.load_tool(name));
        let template = if names.is_empty() { "mcp-none-found" } else { "mcp-found" };
        CallResult { text: self.prompts.fill(template, &[("names", &names.join(", "))]), ..CallResult::default() }
    }

    pub(super) async fn use_resource(
        &mut self,
        ticket: &Ticket,
        method: &'static str,
        given: Resource,
    ) -> Result<CallResult, Halt> {
        let fields = [("uri", given.uri), ("cursor", given.cursor)];
        let params: serde_json::Map<_, _> =
            fields.into_iter().filter_map(|(name, it)| Some((name.into(), it?.into()))).collect();
        let call = McpCall { server: given.server, tool: ticket.tool.clone(), arguments: ticket.arguments.clone() };
        self.ask_server(ticket, call, method, params.into()).await
    }

    pub(super) async fn use_server(&mut self, ticket: &Ticket) -> Result<CallResult, Halt> {
        let Some(offer) = self.servers.iter().flat_map(|it| &it.offers).find(|offer| offer.spec.name == ticket.tool)
        else {
            return Ok(self.invalid(&ticket.tool, Invalid::UnknownTool));
        };
        let call =
            McpCall { server: offer.server.clone(), tool: offer.tool.clone(), arguments: ticket.arguments.clone() };
        let params = json!({"name": call.tool, "arguments": call.arguments});
        self.ask_server(ticket, call, CALL, params).await
    }

    async fn ask_server(
        &mut self,
        ticket: &Ticket,
        call: McpCall,
        method: &'static str,
        params: Value,
    ) -> Result<CallResult, Halt> {
        let Some(server) = self.servers.as_ref().and_then(|it| it.all.get(call.server.as_str())) else {
            return Ok(self.invalid(&ticket.tool, Invalid::Arguments(format!("`server`: {}", call.server))));
        };
        let (request, own_policy) =
            (server.request(method, params, &self.gate.policy, self.only_looks()), server.policy.clone());
        let verdict = self.admit(ticket, request).await?;
        self.listener.show(Event::McpStarted(&call));
        let (result, shown) = match verdict {
            Err(denied) => (denied, None),
            Ok(permit) => {
                if let Some(policy) = own_policy.filter(|policy| policy.writable().next().is_some()) {
                    self.cover(Some(&policy)).await?;
                }
                let answer = match self.wake(&call).await? {
                    Ok(()) => match self.servers.as_ref().and_then(|it| it.all.get(call.server.as_str())) {
                        Some(server) => server.ask(permit, &self.cancel).await.ok_or(Halt::Interrupted)?,
                        None => Err(Error::new("it is gone")),
                    },
                    Err(error) => Err(error),
                };
                self.word_answer(&call, answer)?
            }
        };
        self.listener.show(Event::McpEnded {
            call: &call,
            text: &result.text,
            result: shown.as_ref(),
            failed: result.failed,
        });
        Ok(result)
    }

    /// The inner error is the server's.
    async fn wake(&mut self, call: &McpCall) -> Result<Result<()>, Halt> {
        let Some(server) = self.servers.as_mut().and_then(|it| it.all.get_mut(call.server.as_str())) else {
            return Ok(Ok(()));
        };
        let changed = match self.cancel.or(server.wake(&mut self.gate)).await.ok_or(Halt::Interrupted)? {
            Ok(changed) if changed.is_empty() => return Ok(Ok(())),
            Ok(changed) => changed,
            Err(error) => return Ok(Err(error)),
        };
        let notice = server.withheld(&changed);
        self.warn_once(&notice)?;
        self.drop_tools(|offer| offer.server == call.server && changed.contains(&offer.tool));
        Ok(if changed.contains(&call.tool) { Err(Error::new(self.prompts.get("mcp-withheld"))) } else { Ok(()) })
    }

    /// Also returns the answer for a front end.
    fn word_answer(&mut self, call: &McpCall, answer: Result<Value>) -> Result<(CallResult, Option<Value>)> {
        let mut images = Vec::new();
        let text = match &answer {
            Ok(answer) => self.answer_in_words(&self.take_images(answer.clone(), &mut images)),
            Err(error) => self.prompts.fill("mcp-failed", &[("server", &call.server), ("problem", error)]),
        };
        let ((text, masked), mut output) = (self.config.masker.text(&text)?, self.new_output());
        output.push(text.as_bytes());
        let failed = answer.as_ref().map_or(true, |answer| answer["isError"] == true);
        let mut text = self.excerpt(&output, self.result_bytes());
        if failed && answer.is_ok() {
            text = self.prompts.fill("result-error", &[("message", &text)]);
        }
        if masked > 0 {
            text = self.prompts.fill("result-masked", &[("text", &text)]);
        }
        let is_fit = |answer: &Value| {
            let whole = answer.to_string();
            masked == 0
                && whole.len() as u64 <= SHOWN_BYTES
                && self.config.masker.text(&whole).is_ok_and(|it| it.1 == 0)
        };
        let details = data::Outcome {
            images,
            output_bytes: Some(output.total()),
            masked: (masked > 0).then_some(masked),
            ..Default::default()
        };
        Ok((
            CallResult { text, failed, details, output: Some(output), ..CallResult::default() },
            answer.ok().filter(is_fit),
        ))
    }

    fn answer_in_words(&self, answer: &Value) -> String {
        let word = |part: &Value| {
            let part = part.get("resource").unwrap_or(part);
            match (part["text"].as_str(), part["data"].as_str().or(part["blob"].as_str())) {
                (Some(text), _) => text.to_owned(),
                (None, Some(base64)) => {
                    let (kind, bytes) =
                        (part["mimeType"].as_str().unwrap_or_default(), base64.trim_end_matches('=').len() * 3 / 4);
                    self.prompts.fill("mcp-binary", &[("kind", &kind), ("bytes", &bytes)])
                }
                (None, None) => part.to_string(),
            }
        };
        let Some(parts) = answer["content"].as_array().or(answer["contents"].as_array()) else {
            return answer.get("structuredContent").unwrap_or(answer).to_string();
        };
        // Servers are asked to repeat it as text, and most do.
        let is_repeated = |data: &&Value| {
            parts.iter().any(|part| {
                serde_json::from_str::<Value>(&word(part)).is_ok_and(|it| it == **data)
                    || (part["text"].is_string() && **data == json!({"content": part["text"]}))
            })
        };
        let structured = answer.get("structuredContent").filter(|data| !data.is_null() && !is_repeated(data));
        parts.iter().map(word).chain(structured.map(Value::to_string)).collect::<Vec<_>>().join("\n")
    }
}
