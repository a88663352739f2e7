//! A conversation as the plain messages that any chat template takes, with calls written out as text.

use serde_json::json;

use super::protocol::Message;
use crate::error::{Error, Result};
use crate::model::{Call, Item, Prompt, Reply};
use crate::prompts::Prompts;

pub const CALL_START: &str = "<tool_call>";
pub const CALL_END: &str = "</tool_call>";

/// Also returns how many of the messages are the same in every run.
pub fn messages(prompt: Prompt<'_>, prompts: &Prompts) -> Result<(Vec<Message>, usize)> {
    let mut messages: Vec<Message> = Vec::new();
    let mut add = |role: &str, content: &str| {
        match messages.last_mut() {
            _ if content.is_empty() => {}
            Some(last) if last.role == role => last.content.extend(["\n\n", content]),
            _ => messages.push(Message { role: role.into(), content: content.into() }),
        }
        messages.len()
    };
    // Before the system prompt, which ends with the folder's name, so that more of the cache is reused.
    if !prompt.tools.is_empty() {
        let tools = prompt.tools.iter().map(|tool| {
            json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters}).to_string()
        });
        add("system", &prompts.fill("engine-tools", &[("tools", &tools.collect::<Vec<_>>().join("\n"))]));
    }
    let mut fixed = add("system", prompt.system);
    for (position, item) in prompt.items.iter().enumerate() {
        let count = match item {
            Item::User { images, .. } if !images.is_empty() => {
                return Err(Error::new("the embedded engine cannot see images").hint("Use a model on a server."));
            }
            Item::User { text, .. } => add("user", text),
            Item::Assistant(reply) => add("assistant", &written_out(reply)),
            Item::Result { text, .. } => add("user", &prompts.fill("engine-result", &[("text", text)])),
        };
        if position < prompt.examples {
            fixed = count;
        }
    }
    Ok((messages, fixed))
}

fn written_out(reply: &Reply) -> String {
    let calls = reply.calls.iter().map(|call| {
        let (name, arguments) = (call.replayed_name(), call.replayed_arguments());
        format!("{CALL_START}\n{{\"name\": \"{name}\", \"arguments\": {arguments}}}\n{CALL_END}")
    });
    Some(reply.text.clone()).filter(|text| !text.is_empty()).into_iter().chain(calls).collect::<Vec<_>>().join("\n")
}

/// Moves a call that was written under the grammar out of the text. One that was cut off stays invalid.
pub fn extract_call(reply: &mut Reply) {
    let Some((text, call)) = reply.text.split_once(&format!("{CALL_START}\n{{\"name\": \"")) else { return };
    let Some((name, rest)) = call.split_once("\", \"arguments\": ") else { return };
    let arguments = rest.strip_suffix(&format!("}}\n{CALL_END}")).unwrap_or(rest);
    reply.calls = vec![Call { id: Call::new_id(), name: name.into(), arguments: arguments.into(), ..Call::default() }];
    reply.text = text.trim_end().to_owned();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_replayed_as_it_was_written() {
        let text = "Looking.\n<tool_call>\n{\"name\": \"shell\", \"arguments\": {\"command\": \"echo '</tool_call>'\"}}\n</tool_call>";
        let mut reply = Reply { text: text.into(), ..Reply::default() };
        extract_call(&mut reply);
        assert_eq!((reply.text.as_str(), reply.calls[0].name.as_str()), ("Looking.", "shell"));
        assert_eq!(written_out(&reply), text);
    }
}
