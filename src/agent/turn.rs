//! One turn, from the user's request to the answer.

use std::time::{Duration, Instant};

use serde_json::json;

use super::events::Event;
use super::history::role;
use super::schema::OutputSchema;
use super::{Agent, context, small};
use crate::config::hooks::Event as HookEvent;
use crate::config::settings::ToolStyle;
use crate::error::{Error, Result};
use crate::extend::skills::{self, Skill};
use crate::gate::hooks::TURN_COMPLETE;
use crate::ledger::data;
use crate::model::{Call, Expect, Image};

/// How the `verify` prompt has the model own up.
const NOT_DONE: &str = "NOT DONE";
pub const COMPACT: &str = "/compact";
/// Two such texts, however they are escaped, fit in one argument of a program.
const NOTIFY_BYTES: usize = 8 * 1024;
/// The same failing call this many times running ends the turn.
const MAX_REPEATS: u32 = 5;

pub struct Request {
    pub text: String,
    pub images: Vec<Image>,
    pub schema: Option<OutputSchema>,
    /// Has the model check its work once before the answer counts.
    pub verify: bool,
    /// The model is reminded as this runs out.
    pub time: Option<Duration>,
}

pub enum Ending {
    Answer(String),
    Failed(Error),
    Interrupted,
}

/// Why a turn stops short.
pub enum Halt {
    Interrupted,
    Failed(Error),
}

impl Halt {
    pub fn into_error(self) -> Error {
        match self {
            Self::Interrupted => Error::new("interrupted"),
            Self::Failed(error) => error,
        }
    }

    pub fn by_hook(reason: &str) -> Self {
        Self::Failed(Error::new(format!("a hook stopped the turn: {reason}")))
    }
}

impl<E: Into<Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// What a turn has used up.
pub(super) struct Budget {
    steps: u32,
    deadline: Option<Instant>,
    /// The next reminder comes when this little time is left.
    remind_at: Duration,
}

impl Agent<'_> {
    pub async fn turn(&mut self, request: &Request) -> Ending {
        self.listener.show(Event::TurnStarted);
        self.gate.begin_turn();
        let earlier_commands = self.commands_started;
        let outcome = self.work_in_time(request).await;
        let sealed = self.seal_turn(request, &outcome, earlier_commands).await;
        match (outcome, sealed) {
            (Err(Halt::Failed(error)), _) | (_, Err(error)) => {
                self.listener.show(Event::TurnFailed(&error));
                Ending::Failed(error)
            }
            (Err(Halt::Interrupted), Ok(())) => Ending::Interrupted,
            (Ok(answer), Ok(())) => {
                self.listener.show(Event::TurnCompleted { answer: &answer, usage: self.history.usage });
                Ending::Answer(answer)
            }
        }
    }

    /// At the limit it is ended as by Ctrl-C, so that commands are stopped and the record is whole.
    async fn work_in_time(&mut self, request: &Request) -> Result<String, Halt> {
        let cancel = self.cancel.clone();
        let mut work = Box::pin(self.work(request));
        let Some(time) = request.time else { return work.await };
        if let Ok(outcome) = tokio::time::timeout(time, &mut work).await {
            return outcome;
        }
        cancel.request();
        work.await.map_err(|halt| if matches!(halt, Halt::Interrupted) { out_of_time().into() } else { halt })
    }

    /// However the turn went, every call has a result. Only someone who is there to stop it is left a command.
    async fn seal_turn(&mut self, request: &Request, outcome: &Result<String, Halt>, earlier: u32) -> Result<()> {
        let (attended, interrupted) = (self.steering.is_some(), matches!(outcome, Err(Halt::Interrupted)));
        self.close_subagents().await?;
        self.end_background_commands(|number| !attended || (interrupted && number > earlier)).await?;
        // An engine that was cut off in the middle of a reply is gone, so the next turn starts it again.
        self.code_blocks.take_if(|_| outcome.is_err());
        self.summary_failed = false;
        self.answer_open_calls()?;
        self.end_keeping().await?;
        self.learn()?;
        self.gate.record.append(&match outcome {
            Ok(answer) => data::Turn::Completed { answer },
            Err(Halt::Interrupted) => data::Turn::Interrupted,
            Err(Halt::Failed(error)) => data::Turn::Failed { error: error.message() },
        })?;
        if let (Ok(answer), None) = (outcome, &self.family.parent) {
            let [asked, answer] = [&request.text, answer].map(|text| self.config.redactor.text(text.clone()));
            let [asked, answer] = [&asked, &answer].map(|text| crate::text::head(text, NOTIFY_BYTES));
            self.gate
                .notify(TURN_COMPLETE, json!({"input-messages": [asked], "last-assistant-message": answer}))
                .await?;
        }
        self.gate.record.checkpoint()
    }

    fn learn(&mut self) -> Result<()> {
        let Some(learner) = self.learner.as_mut().map(std::mem::take) else { return Ok(()) };
        let learnt = match learner.conclude(self.config, self.gate.record.id()) {
            Ok(learnt) => learnt,
            Err(error) => return self.warn(&format!("no shortcut could be learnt: {}", error.message())),
        };
        let how = if self.steering.is_some() { "/" } else { "interpreter shortcuts run " };
        for (usage, script) in learnt.iter().map(|it| (it.usage(), crate::text::summary(&it.script, 100))) {
            self.listener.show(Event::Note(&format!("New shortcut: `{how}{usage}` runs `{script}` with no model.")));
        }
        Ok(())
    }

    async fn work(&mut self, request: &Request) -> Result<String, Halt> {
        self.keeper.notice_outside_edits()?;
        self.answer_open_calls()?;
        self.tell_hooks_of(request).await?;
        let code_blocks = self.start_model().await?;
        if request.text.trim() == COMPACT {
            return self.compact().await;
        }
        self.open_servers(code_blocks).await?;
        self.check_fit(code_blocks)?;
        self.open_display(code_blocks).await?;
        let mut job = self.add_request(request, code_blocks).await?;
        let deadline = request.time.and_then(|time| Instant::now().checked_add(time));
        let mut budget = Budget { steps: 0, deadline, remind_at: Duration::MAX };
        self.doubt = None;
        let schema = request.schema.as_ref();
        let mut answer = self.answer(job.as_ref(), schema, &mut budget).await?;
        // A small model would take the request to check as a request to do it all again.
        if request.verify && !code_blocks {
            self.listener.show(Event::Remark(&answer));
            self.tell(role::HARNESS, self.prompts.get("verify").into())?;
            answer = self.with_calls(schema, &mut budget).await?;
            self.doubt = answer.trim_start_matches(['*', '#', ' ', '\n']).starts_with(NOT_DONE).then(|| answer.clone());
        }
        if let Some(doubt) = self.doubt.take().filter(|_| request.verify) {
            let error = Error::new(format!("the work did not pass its check: {}", crate::text::summary(&doubt, 2000)));
            return Err(error.hint("See what was changed with `diff`, then go on with `exec resume --last`.").into());
        }
        for again in std::iter::successors(Some(false), |_| Some(true)) {
            let details = json!({"stop_hook_active": again, "last_assistant_message": answer});
            let outcome = match self.family.parent.clone() {
                Some(parent) => self.hook(HookEvent::SubagentStop, &[&parent.role], details).await?,
                None => self.hook(HookEvent::Stop, &[], details).await?,
            };
            let Some(reason) = outcome.blocked.filter(|_| outcome.stops.is_none()) else { break };
            self.listener.show(Event::Remark(&answer));
            self.tell(role::HOOK, reason)?;
            job = job.map(small::Job::for_follow_up);
            answer = self.answer(job.as_ref(), schema, &mut budget).await?;
        }
        let Some(schema) = schema else { return Ok(answer) };
        if let Err(problem) = schema.check(&answer) {
            self.tell(role::HARNESS, self.prompts.fill("schema-mismatch", &[("problem", &problem)]))?;
            answer = self.with_calls(Some(schema), &mut budget).await?;
        }
        let refusal = |problem| Error::new(format!("the answer does not match the output schema: {problem}"));
        Ok(schema
            .check(&answer)
            .map_err(|problem| refusal(problem).hint("Try a simpler schema or a stronger model."))?
            .to_owned())
    }

    async fn tell_hooks_of(&mut self, request: &Request) -> Result<(), Halt> {
        match (self.hook_source.take(), self.family.parent.clone()) {
            (Some(_), Some(parent)) => {
                return self.consult(HookEvent::SubagentStart, &[&parent.role], json!({})).await.map(drop);
            }
            (None, Some(_)) => return Ok(()),
            (Some(source), None) => {
                drop(self.consult(HookEvent::SessionStart, &[source], json!({"source": source})).await?)
            }
            (None, None) => {}
        }
        let prompt = self.config.redactor.text(request.text.clone());
        match self.consult(HookEvent::UserPromptSubmit, &[], json!({"prompt": prompt})).await? {
            Some(reason) => Err(Error::new(format!("a hook blocked the prompt: {reason}"))
                .hint("Nothing was sent to the model.")
                .into()),
            None => Ok(()),
        }
    }

    /// Gives the model whatever context the hooks add, and returns their reason if they block.
    pub(super) async fn consult(
        &mut self,
        event: HookEvent,
        subjects: &[&str],
        details: serde_json::Value,
    ) -> Result<Option<String>, Halt> {
        let outcome = self.hook(event, subjects, details).await?;
        match outcome.stops.filter(|_| outcome.blocked.is_none()) {
            _ if self.cancel.is_requested() => Err(Halt::Interrupted),
            Some(reason) => Err(Halt::by_hook(&reason)),
            None if outcome.blocked.is_some() => Ok(outcome.blocked),
            None => Ok(outcome.context.into_iter().try_for_each(|text| self.tell(role::HOOK, text)).map(|()| None)?),
        }
    }

    async fn answer(
        &mut self,
        job: Option<&small::Job>,
        schema: Option<&OutputSchema>,
        budget: &mut Budget,
    ) -> Result<String, Halt> {
        match job {
            Some(job) => self.with_code_blocks(job, schema, budget).await,
            None => self.with_calls(schema, budget).await,
        }
    }

    async fn start_model(&mut self) -> Result<bool, Halt> {
        if let Some(code_blocks) = self.code_blocks {
            return Ok(code_blocks);
        }
        self.listener.show(Event::Waiting);
        let small = self.cancel.or(self.model.start(&mut self.gate)).await.ok_or(Halt::Interrupted)??;
        let style = self.config.settings.tool_style;
        Ok(*self.code_blocks.insert(style == ToolStyle::CodeBlocks || (style == ToolStyle::Auto && small)))
    }

    async fn add_request(&mut self, request: &Request, code_blocks: bool) -> Result<Option<small::Job>, Halt> {
        let images = self.fit_images(&request.images)?;
        let (instructions, warnings) = context::instructions(self.config, &self.gate.policy, &self.prompts);
        warnings.iter().try_for_each(|warning| self.warn(warning))?;
        let (skills, mut warnings) = skills::all(self.config, &self.gate.policy);
        // A small model would only be distracted.
        let (listed, left_out) = context::skills(self.config, if code_blocks { &[] } else { &skills }, &self.prompts);
        warnings
            .extend((left_out > 0).then(|| format!("{left_out} of your skills did not fit `limits.skill_list_bytes`")));
        warnings.iter().try_for_each(|warning| self.warn_once(warning))?;
        let instructions = format!("{instructions}\n\n{listed}").trim().to_owned();
        let environment = if code_blocks {
            String::new()
        } else {
            context::environment(&self.gate.policy, &self.platform.describe(), &self.prompts)
        };
        for (role, text) in [(role::ENVIRONMENT, environment), (role::INSTRUCTIONS, instructions)] {
            let text = self.config.redactor.text(text);
            if self.history.context.get(role) != Some(&text) {
                self.tell(role, text)?;
            }
        }
        for Skill { name, path, body, .. } in skills::named_in(&skills, &request.text) {
            self.tell(
                role::SKILL,
                self.prompts.fill("skill", &[("name", name), ("path", &path.display()), ("text", body)]),
            )?;
        }
        if self.config.redactor.finds(&request.text) {
            self.warn("the request holds one of your API keys, which was masked before it went anywhere")?;
        }
        let text = self.config.redactor.text(request.text.clone());
        let job = if code_blocks { Some(self.lay_out(&text).await?) } else { None };
        let framed = job.as_ref().map(|job| job.framed.as_str());
        let examples = job.as_ref().map(|job| job.examples(&self.prompts)).filter(|examples| !examples.is_empty());
        let images = Some(images.as_slice()).filter(|images| !images.is_empty());
        self.keeper.begin_turn();
        self.note(&data::Message { role: role::USER, text: &text, framed, examples: examples.as_deref(), images })?;
        Ok(job)
    }

    /// Runs a model's calls until it replies with none.
    async fn with_calls(&mut self, schema: Option<&OutputSchema>, budget: &mut Budget) -> Result<String, Halt> {
        let expect = schema.map_or(Expect::Text, |schema| Expect::Json(&schema.source));
        let (mut last_failure, mut repeats) = (None::<Call>, 0);
        loop {
            self.spend(budget)?;
            self.take_steering().await?;
            let reply = self.ask(expect, true).await?;
            if reply.calls.is_empty() {
                return Ok(reply.text);
            }
            if !reply.text.trim().is_empty() {
                self.listener.show(Event::Remark(&reply.text));
            }
            for call in reply.calls {
                let failed = self.run_call(&call).await?.failed;
                let same = last_failure
                    .as_ref()
                    .is_some_and(|last| (&last.name, &last.arguments) == (&call.name, &call.arguments));
                repeats = if failed && same { repeats + 1 } else { 1 };
                if repeats == MAX_REPEATS {
                    let message = format!(
                        "the model made the same failing `{}` call {MAX_REPEATS} times in a row",
                        call.replayed_name()
                    );
                    return Err(Error::new(message).hint("Resume with a hint, or try a stronger model.").into());
                }
                last_failure = failed.then_some(call);
            }
        }
    }

    pub(super) fn spend(&mut self, budget: &mut Budget) -> Result<()> {
        let limit = self.config.settings.limits.steps;
        if budget.steps >= limit {
            return Err(Error::new(format!("the turn reached its limit of {limit} steps"))
                .hint("Go on with `interpreter exec resume --last`, or raise `limits.steps`."));
        }
        budget.steps += 1;
        let left = budget.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if let Some(left) = left.filter(|left| *left < budget.remind_at && self.code_blocks == Some(false)) {
            budget.remind_at = left / 2;
            self.tell(role::HARNESS, self.prompts.fill("time-left", &[("seconds", &left.as_secs_f64().round())]))?;
        }
        Ok(())
    }
}

pub fn out_of_time() -> Error {
    Error::new("the time limit ran out, so everything was ended")
        .hint("Go on with `exec resume --last`, or allow more with `--timeout`.")
}
