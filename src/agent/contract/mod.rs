//! Tries a model against `docs/model-contract.md`. The requests are on record, and nothing that it asks for runs.

mod picture;

use serde::Serialize;

use super::session::{self, Opened, Start};
use super::small;
use crate::config::Config;
use crate::config::settings::Settings;
use crate::error::Result;
use crate::gate::Gate;
use crate::ledger::data;
use crate::model::choice::Choice;
use crate::model::{Block, Expect, Item, Model, NoReply, Progress, Prompt, Reply};
use crate::prompts::Prompts;
use crate::sandbox::policy::{Choices, Policy};
use crate::text;
use crate::tools::{self, Spec};

/// Marks these sessions, which hold no conversation to go on with.
pub const SOURCE: &str = "check";
/// The least window of each tier, in tokens.
const AGENT_WINDOW: u64 = 8192;
const BLOCK_WINDOW: u64 = 2048;
/// Enough filler to take about two thirds of a window, which leaves room for the reply.
const FILLER_BYTES_PER_TOKEN: f64 = 2.4;

#[derive(Serialize)]
pub struct Trial {
    pub name: &'static str,
    pub passed: bool,
    pub detail: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tier {
    Agent,
    CodeBlocks,
    None,
}

#[derive(Serialize)]
pub struct Report {
    pub provider: String,
    pub model: String,
    pub session: String,
    pub trials: Vec<Trial>,
    pub tier: Tier,
    /// The window that the server or the settings name.
    pub window: Option<u64>,
    /// For `config.toml`.
    pub settings: serde_json::Map<String, serde_json::Value>,
}

/// What to say of a trial that passed, or of one that did not.
type Verdict = Result<String, String>;

pub struct Examiner<'a> {
    config: &'a Config,
    choice: &'a Choice,
    prompts: Prompts,
    tools: Vec<Spec>,
    model: Model,
    gate: Gate,
    trials: Vec<Trial>,
    /// How many pieces the last reply came in.
    pieces: usize,
}

impl<'a> Examiner<'a> {
    pub fn open(config: &'a Config, choice: &'a Choice) -> Result<Self> {
        let (prompts, protection) = (Prompts::load(config)?, Choices { only_look: true, ..Choices::default() });
        let (policy, model) = (Policy::new(config, protection)?, Model::new(config, choice, &prompts)?);
        let header = data::Session {
            provider: Some(choice.provider.clone()),
            model: Some(choice.model.clone()),
            model_details: Some(model.describe()),
            ..session::header(config, &policy, SOURCE)?
        };
        let Opened { record, warning, .. } = session::open(config, &Start::New, header, false)?;
        let mut gate = Gate::new(config, policy, record, None)?;
        gate.add_token_command(config, &choice.provider, protection)?;
        gate.notices.extend(warning);
        let tools = tools::offered(&Settings::default(), &prompts);
        Ok(Self { config, choice, prompts, tools, model, gate, trials: Vec::new(), pieces: 0 })
    }

    /// Seals the record, and returns what the user should know.
    pub fn close(self) -> Result<Vec<String>> {
        self.gate.notices.iter().try_for_each(|text| self.gate.record.append(&data::Notice { text }))?;
        self.gate.record.checkpoint().map(|()| self.gate.notices)
    }

    /// A model that cannot be reached is an error, not a tier.
    pub async fn examine(&mut self, show: &mut dyn FnMut(&Trial)) -> Result<Report> {
        self.model.start(&mut self.gate).await?;
        let streaming = self.streaming().await?;
        self.conclude("streaming", streaming, show);
        let (calling, following) = self.calls().await?;
        let calls = self.conclude("tool calls", calling, show) & self.conclude("following a result", following, show);
        let writing = self.code_block().await?;
        let blocks = self.conclude("code blocks", writing, show);
        let (held, holding) = self.window().await?;
        self.conclude("window", holding, show);
        let seeing = self.vision().await?;
        self.conclude("vision", seeing, show);

        let (tier, style) = match held {
            AGENT_WINDOW.. if calls => (Tier::Agent, Some("native")),
            BLOCK_WINDOW.. if blocks => (Tier::CodeBlocks, Some("code-blocks")),
            _ => (Tier::None, None),
        };
        let (Choice { provider, model, .. }, mut settings) = (self.choice.clone(), serde_json::Map::new());
        if let Some(style) = style {
            let chosen = [("model_provider", provider.as_str()), ("model", &model), ("tool_style", style)];
            settings.extend(chosen.map(|(name, value)| (name.to_owned(), value.into())));
        }
        if tier == Tier::CodeBlocks && held < AGENT_WINDOW && self.model.window().is_none() {
            settings.insert("model_context_window".into(), held.into());
        }
        let (session, trials) = (self.gate.record.id().into(), std::mem::take(&mut self.trials));
        Ok(Report { provider, model, session, trials, tier, window: self.model.window(), settings })
    }

    fn conclude(&mut self, name: &'static str, verdict: Verdict, show: &mut dyn FnMut(&Trial)) -> bool {
        let passed = verdict.is_ok();
        let (Ok(detail) | Err(detail)) = verdict;
        let trial = Trial { name, passed, detail: text::summary(&self.config.redactor.text(detail), 200) };
        show(&trial);
        self.trials.push(trial);
        passed
    }

    /// The outer error is the record's. The inner one is the model's.
    async fn ask(&mut self, items: &[Item], style: Style) -> Result<Result<Reply>> {
        let (system, tools, expect) = match style {
            Style::Plain => ("", &[][..], Expect::Text),
            Style::Calls => (self.prompts.get("system"), &self.tools[..], Expect::Text),
            Style::Blocks => (self.prompts.get("small-system"), &[][..], Expect::CodeBlock(Block::default())),
        };
        let examples = if matches!(style, Style::Blocks) { items.len() - 1 } else { 0 };
        self.pieces = 0;
        let mut count = |progress: Progress<'_>| self.pieces += usize::from(matches!(progress, Progress::Text(_)));
        let outcome = self.model.reply(Prompt { system, items, examples, tools, expect }, &mut self.gate, &mut count);
        let mut outcome = outcome.await.map_err(NoReply::into_error);
        match &mut outcome {
            Ok(reply) => {
                reply.redact(&self.config.redactor);
                self.gate.record.append(&*reply)?;
            }
            Err(error) => {
                self.gate.record.append(&data::Notice { text: error.message() })?;
                // The engine's worker ends with a failed reply.
                if self.choice.file.is_some() {
                    self.model.start(&mut self.gate).await?;
                }
            }
        }
        Ok(outcome)
    }

    async fn streaming(&mut self) -> Result<Verdict> {
        self.ask(&[Item::user(self.prompts.get("check-stream"))], Style::Plain).await??;
        Ok(match self.pieces {
            0 | 1 => Err("the reply came all at once".into()),
            pieces => Ok(format!("the reply came in {pieces} pieces")),
        })
    }

    async fn calls(&mut self) -> Result<(Verdict, Verdict)> {
        let (file, code) = (format!("note-{}.txt", number(100)), number(100_000).to_string());
        let mut items = vec![Item::user(self.prompts.fill("check-call", &[("file", &file)]))];
        let untried = || Err("not tried, since there was no call".into());
        let mut reply = match self.ask(&items, Style::Calls).await? {
            Ok(reply) => reply,
            Err(error) => return Ok((Err(error.message().into()), untried())),
        };
        let is_valid = |call: &crate::model::Call| {
            tools::arguments(&self.tools, &call.name, &call.arguments)
                .and_then(|it| tools::parse(&call.name, it))
                .is_ok()
        };
        let calling = match reply.calls.first() {
            None => return Ok((Err(format!("it made no call, and said: {}", reply.text)), untried())),
            Some(call) if !reply.calls.iter().all(is_valid) => {
                return Ok((Err(format!("it made an invalid call: {} {}", call.name, call.arguments)), untried()));
            }
            Some(call) => Ok(format!("it called {} {}", call.name, call.arguments)),
        };
        // A careful model may look twice before it answers.
        let text = self.prompts.fill("check-result", &[("code", &code)]);
        for _ in 0..3 {
            let ids: Vec<String> = reply.calls.iter().map(|call| call.id.clone()).collect();
            items.push(Item::Assistant(reply));
            items.extend(ids.into_iter().map(|call_id| Item::Result { call_id, text: text.clone(), failed: false }));
            match self.ask(&items, Style::Calls).await? {
                Ok(next) if !next.calls.is_empty() => reply = next,
                outcome => {
                    return Ok((calling, judge(outcome, "its answer held the result", |text| text.contains(&code))));
                }
            }
        }
        Ok((calling, Err("it went on calling, and gave no answer".into())))
    }

    async fn code_block(&mut self) -> Result<Verdict> {
        let file = format!("note-{}.txt", number(100));
        let task = self.prompts.fill("check-block", &[("file", &file)]);
        let mut items = small::examples(&self.prompts);
        items.push(Item::user(self.prompts.fill("small-task", &[("files", &file), ("shown", &""), ("prompt", &task)])));
        let outcome = self.ask(&items, Style::Blocks).await?;
        Ok(judge(outcome, "it wrote a command for the file", |text| {
            let mut reply = Reply { text: text.into(), ..Reply::default() };
            small::add_call(&mut reply);
            reply.calls.iter().any(|call| call.arguments.contains(&file))
        }))
    }

    /// Also returns the larger of the two tiers' windows that it holds, or 0.
    async fn window(&mut self) -> Result<(u64, Verdict)> {
        let named = self.model.window();
        let shortfall = match named.filter(|named| *named < AGENT_WINDOW) {
            Some(named) => format!("it is loaded with {named} tokens"),
            None => match self.recall(AGENT_WINDOW).await? {
                Ok(detail) => return Ok((AGENT_WINDOW, Ok(detail))),
                Err(problem) => problem,
            },
        };
        let small_enough = match named {
            Some(named) => named >= BLOCK_WINDOW,
            None => self.recall(BLOCK_WINDOW).await?.is_ok(),
        };
        let (held, needed) = if small_enough { (BLOCK_WINDOW, AGENT_WINDOW) } else { (0, BLOCK_WINDOW) };
        Ok((held, Err(format!("short of {needed} tokens: {shortfall}"))))
    }

    async fn recall(&mut self, window: u64) -> Result<Verdict> {
        let (code, line) = (number(100_000).to_string(), self.prompts.get("check-filler"));
        let filler = line.repeat((window as f64 * FILLER_BYTES_PER_TOKEN) as usize / line.len().max(1));
        let items = [Item::user(self.prompts.fill("check-window", &[("code", &code), ("filler", &filler)]))];
        let outcome = self.ask(&items, Style::Plain).await?;
        let read = outcome.as_ref().map_or(0, |reply| reply.usage.input_tokens);
        Ok(judge(outcome, &format!("it recalled the start of {read} tokens"), |text| text.contains(&code)))
    }

    async fn vision(&mut self) -> Result<Verdict> {
        let (image, [left, right]) = picture::two_colours(number(1000))?;
        let items = [Item::User { text: self.prompts.get("check-vision").into(), images: vec![image] }];
        let outcome = self.ask(&items, Style::Plain).await?;
        Ok(judge(outcome, "it named both colours", |text| picture::colours_in(text) == [left, right]))
    }
}

#[derive(Clone, Copy)]
enum Style {
    Plain,
    Calls,
    Blocks,
}

fn judge(outcome: Result<Reply>, success: &str, is_right: impl Fn(&str) -> bool) -> Verdict {
    match outcome {
        Ok(reply) if is_right(&reply.text) => Ok(success.into()),
        Ok(reply) => Err(format!("it said: {}", reply.text)),
        Err(error) => Err(error.message().into()),
    }
}

/// A number with as many digits as `least`, new each time so that it cannot be learnt or cached.
fn number(least: u32) -> u32 {
    least + uuid::Uuid::now_v7().as_u128() as u32 % (9 * least)
}
