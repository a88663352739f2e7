//! Reads what a hook answered. Anything that is not plainly in the format counts as a failure.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::config::hooks::Event;
use crate::sandbox::Exit;
use crate::text;

const BLOCKING_STATUS: i32 = 2;

#[derive(Debug, Default, PartialEq)]
pub struct Answer {
    pub blocked: Option<String>,
    /// It wants the owner asked.
    pub asks: Option<String>,
    /// It says yes to a permission request.
    pub approves: bool,
    /// It ends the turn.
    pub stops: Option<String>,
    pub updated_input: Option<Map<String, Value>>,
    /// For the model.
    pub context: Option<String>,
    /// For the user.
    pub message: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Output {
    r#continue: Option<bool>,
    stop_reason: Option<String>,
    #[serde(rename = "suppressOutput")]
    _suppress_output: Option<bool>,
    system_message: Option<String>,
    decision: Option<Word>,
    reason: Option<String>,
    hook_specific_output: Specific,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Specific {
    hook_event_name: Option<Event>,
    additional_context: Option<String>,
    permission_decision: Option<Word>,
    permission_decision_reason: Option<String>,
    updated_input: Option<Map<String, Value>>,
    decision: Option<Behaviour>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Behaviour {
    behavior: Word,
    message: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Word {
    #[serde(alias = "approve")]
    Allow,
    Ask,
    #[serde(alias = "block")]
    Deny,
}

/// An error says how the hook failed.
pub fn read(event: Event, exit: &Exit, output: &str, errors: &str) -> Result<Answer, String> {
    let or_silent = |reason: Option<&str>| {
        reason.map(str::trim).filter(|reason| !reason.is_empty()).unwrap_or("it gave no reason").to_owned()
    };
    match exit {
        Exit::Code(0) => {}
        Exit::Code(BLOCKING_STATUS) => {
            return Ok(Answer { blocked: Some(or_silent(Some(errors))), ..Answer::default() });
        }
        Exit::Code(code) => {
            return Err(format!("it exited with status {code}: {}", text::summary(&or_silent(Some(errors)), 300)));
        }
        Exit::TimedOut => return Err("it timed out".into()),
        Exit::Stopped | Exit::Exposed(_) => return Err("it was stopped".into()),
    }
    let output = output.trim();
    let takes_plain_text = matches!(event, Event::SessionStart | Event::SubagentStart | Event::UserPromptSubmit);
    if output.is_empty() || (takes_plain_text && !output.starts_with('{')) {
        return Ok(Answer { context: Some(output.to_owned()).filter(|text| !text.is_empty()), ..Answer::default() });
    }
    let nonsense = |cause: &dyn std::fmt::Display| {
        format!("its output is not a hook's answer ({})", text::summary(&cause.to_string(), 200))
    };
    let parsed: Output = serde_json::from_str(output).map_err(|cause| nonsense(&cause))?;
    let specific = parsed.hook_specific_output;
    if !output.starts_with('{') || specific.hook_event_name.is_some_and(|named| named != event) {
        return Err(nonsense(&"it is not an object for this event"));
    }
    let (behaviour, message) =
        specific.decision.map_or((None, None), |decision| (Some(decision.behavior), decision.message));
    let words = [
        (parsed.decision, parsed.reason),
        (specific.permission_decision, specific.permission_decision_reason),
        (behaviour, message),
    ];
    let said = |word: Word| {
        words.iter().find(|(found, _)| *found == Some(word)).map(|(_, reason)| or_silent(reason.as_deref()))
    };
    let stops = (parsed.r#continue == Some(false)).then(|| or_silent(parsed.stop_reason.as_deref()));
    Ok(Answer {
        blocked: said(Word::Deny).or(stops.clone().filter(|_| event.is_gating())),
        asks: said(Word::Ask),
        approves: behaviour == Some(Word::Allow),
        stops,
        updated_input: specific.updated_input.filter(|_| event == Event::PreToolUse),
        context: specific.additional_context,
        message: parsed.system_message,
    })
}
