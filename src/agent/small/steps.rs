//! The loop for code blocks. The answer is a command's real output, which a small model would only garble.

use serde_json::Value;

use super::book::Recipe;
use super::job::{self, Job};
use super::need::Need;
use super::vet;
use super::wording::Words;
use crate::agent::Agent;
use crate::agent::calls::CallResult;
use crate::agent::events::Event;
use crate::agent::history::role;
use crate::agent::schema::OutputSchema;
use crate::agent::turn::{Budget, Halt};
use crate::error::{Error, Result};
use crate::model::{Block, Call, Expect, Leaning, Model};
use crate::rules;
use crate::tools::SHELL;

/// How hard the engine leans toward the recipes in each draft, in logits. Shown its mistake, a small model mostly
/// repeats it, so these are all written to the bare request.
const LEANS: [f32; 2] = [2.0, 0.0];
/// Toward finishing a word as the request spells it.
const SPELLING_LEAN: f32 = 3.0;
/// Replies in a row that may come to nothing. Those after the drafts are shown what went wrong.
const FAILURES: usize = 3;
/// Commands that a small model may get right for one request.
const GUIDED_STEPS: usize = 4;
/// A pipeline hides the failure of all but its last program.
const COMPLAINTS: [&str; 5] =
    ["No such file or directory", "command not found", "invalid option", "syntax error", "--help'"];

/// How far a request has got.
#[derive(Default)]
struct Progress {
    /// The commands since the last that worked.
    failed: Vec<String>,
    /// Replies since then.
    misses: usize,
    worked: Vec<String>,
    /// What the last command that ran printed, or why none did.
    answer: Option<String>,
}

impl Agent<'_> {
    pub(in crate::agent) async fn with_code_blocks(
        &mut self,
        job: &Job,
        schema: Option<&OutputSchema>,
        budget: &mut Budget,
    ) -> Result<String, Halt> {
        let answer = if job.need == Need::Words {
            self.spend(budget)?;
            self.ask(Expect::Text, false).await?.text
        } else {
            self.run_blocks(job, budget).await?
        };
        self.answer_open_calls()?;
        let Some(schema) = schema else { return Ok(answer) };
        self.tell(role::HARNESS, self.prompts.fill("small-answer", &[("schema", &schema.source)]))?;
        Ok(self.ask(Expect::Json(&schema.source), false).await?.text)
    }

    async fn run_blocks(&mut self, job: &Job, budget: &mut Budget) -> Result<String, Halt> {
        let drafts = if matches!(self.model, Model::Engine(_)) && !job.recipes.is_empty() { LEANS.len() } else { 1 };
        let mut so_far = Progress::default();
        loop {
            self.answer_open_calls()?;
            // To such a model the user's words are a new request, which the front end sends next.
            if so_far.answer.is_some() && self.steering.as_ref().is_some_and(|waiting| !waiting.borrow().is_empty()) {
                break;
            }
            self.spend(budget)?;
            let afresh = so_far.worked.is_empty() && so_far.misses < drafts;
            let leanings = if afresh { leanings(job, so_far.misses) } else { Vec::new() };
            let optional = job.need == Need::Unknown || (!so_far.worked.is_empty() && so_far.misses == 0);
            let reply = self.ask(Expect::CodeBlock(Block { optional, afresh, leanings: &leanings }), false).await?;
            let gives_up = so_far.misses + 1 >= FAILURES;
            let Some(call) = reply.calls.first() else {
                if !reply.cut_off || !reply.text.contains("```") {
                    return self.in_words(reply.text, job, so_far);
                }
                so_far.misses += 1;
                if afresh && so_far.misses < drafts {
                    continue;
                }
                // What has already run must still be reported.
                if so_far.answer.is_some() {
                    break;
                }
                let error = Error::new("the model's command was cut off, so it did not run");
                return Err(error.hint("Ask for less at once, or try a stronger model.").into());
            };
            let script = script_of(call);
            if so_far.worked.contains(&script) {
                break;
            }
            let is_repeat = so_far.failed.contains(&script);
            let is_first_draft = afresh && so_far.misses + 1 < drafts;
            if let Some(flaw) = vet::ignored_number(&script, &job.numbers).filter(|_| is_first_draft) {
                self.hold_back(call, &flaw)?;
                so_far.misses += 1;
                continue;
            }
            let result = if is_repeat { None } else { Some(self.vet_and_run(call, &script, job).await?) };
            let blocked = result.as_ref().is_some_and(|result| result.blocked);
            let works = result.as_ref().is_some_and(|result| !result.failed && !is_doubtful(&result.for_user, job));
            if let Some(result) = result.filter(|result| !result.refused || blocked || so_far.answer.is_none()) {
                so_far.answer = Some(result.for_user);
            }
            if works {
                let goes_on = !job.guided || (job.need == Need::Change && rules::only_looks(&script)?);
                so_far.worked.push(script);
                (so_far.failed, so_far.misses) = (Vec::new(), 0);
                if !goes_on || (job.guided && so_far.worked.len() == GUIDED_STEPS) {
                    break;
                }
            } else {
                so_far.failed.push(script);
                so_far.misses += 1;
                if blocked || gives_up || (is_repeat && !afresh) {
                    break;
                }
            }
        }
        self.real_output(job, so_far)
    }

    async fn vet_and_run(&mut self, call: &Call, script: &str, job: &Job) -> Result<CallResult, Halt> {
        let words = Words::load()?;
        let is_checked = job.guided && call.name == SHELL && !cfg!(windows);
        let against = vet::Against { only_asks: job.need == Need::Answer, foreign: &job.foreign, spaced: &job.spaced };
        match is_checked.then(|| vet::flaw(script, against, words)).flatten() {
            Some(flaw) => Ok(self.hold_back(call, &flaw)?),
            None => self.run_call(call).await,
        }
    }

    fn hold_back(&mut self, call: &Call, flaw: &vet::Flaw) -> Result<CallResult> {
        let (template, name) = flaw.explanation();
        let mut result = CallResult { refused: true, ..self.failure(SHELL, template, &[("name", &name)]) };
        self.add_result(Some(&call.id), &mut result)?;
        Ok(result)
    }

    /// Words stand as the answer only where no command was tried. Otherwise they might claim what did not happen.
    fn in_words(&mut self, words: String, job: &Job, so_far: Progress) -> Result<String, Halt> {
        if so_far.answer.is_some() {
            if !job.guided {
                self.listener.show(Event::Remark(&words));
            }
            return self.real_output(job, so_far);
        }
        if job.need != Need::Unknown {
            self.cast_doubt("the model ran no command, so nothing was checked or changed")?;
        }
        Ok(words)
    }

    fn real_output(&mut self, job: &Job, so_far: Progress) -> Result<String, Halt> {
        let looks = so_far.worked.iter().map(|script| rules::only_looks(script)).collect::<Result<Vec<_>>>()?;
        if so_far.misses > 0 {
            self.cast_doubt("the model's last command failed, so the job may not be done")?;
        } else if job.need == Need::Change && !looks.contains(&false) {
            self.cast_doubt("the model only looked, so nothing was changed")?;
        }
        let answer = so_far.answer.filter(|answer| !answer.trim().is_empty());
        Ok(answer.map_or_else(|| self.prompts.get("small-done").into(), |answer| answer.trim_end().into()))
    }

    fn cast_doubt(&mut self, doubt: &str) -> crate::error::Result<()> {
        self.doubt = Some(doubt.into());
        self.warn(doubt)
    }
}

fn leanings(job: &Job, draft: usize) -> Vec<Leaning> {
    let lean = |recipe: &Recipe| Leaning { toward: job::block(&recipe.skeleton), by: recipe.fit * LEANS[draft] };
    let spelling = Leaning { toward: job.spellings.clone(), by: SPELLING_LEAN };
    job.recipes.iter().map(lean).chain(job.recipes.first().map(|_| spelling)).collect()
}

fn script_of(call: &Call) -> String {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    arguments["command"].as_str().unwrap_or(&call.arguments).to_owned()
}

/// Whether output that came with exit code 0 is still no answer. Only a question is safe to try again on a doubt.
fn is_doubtful(output: &str, job: &Job) -> bool {
    let complains =
        output.lines().take(2).any(|line| line.contains(": ") && COMPLAINTS.iter().any(|it| line.contains(it)));
    job.guided && job.need == Need::Answer && (complains || output.trim().is_empty())
}
