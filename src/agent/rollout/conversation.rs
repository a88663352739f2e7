//! Turns a rollout's lines into entries that make a valid conversation, whatever order or state they were in.

use serde_json::{Value, json};

use crate::agent::history::role;
use crate::error::Result;
use crate::ledger::{Kind, data};
use crate::model::Image;
use crate::model::{Call, Reply};
use crate::prompts::Prompts;

/// Upstream put these in the user's mouth. Ours take their place.
const INJECTED: [&str; 4] =
    ["<environment_context>", "# AGENTS.md instructions", "<user_instructions>", "<turn_aborted>"];

pub fn first_request(lines: &[Value]) -> Option<String> {
    lines.iter().filter(|line| line["type"] == "response_item").find_map(|line| request(&line["payload"]))
}

fn request(item: &Value) -> Option<String> {
    let text = words(&item["content"]);
    (item["type"] == "message" && item["role"] == "user" && !text.trim().is_empty()).then_some(text)
}

/// A string, or the text in a list of parts.
fn words(content: &Value) -> String {
    let parts = content.as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
    let parts = parts.filter(|text| !INJECTED.iter().any(|start| text.trim_start().starts_with(start)));
    content.as_str().into_iter().chain(parts).collect::<Vec<_>>().join("\n")
}

pub fn entries(lines: &[Value], prompts: &Prompts) -> Result<Vec<(Kind, Value)>> {
    let mut builder = Builder { prompts, entries: Vec::new(), reply: Reply::default(), open: Vec::new() };
    for line in lines {
        let payload = &line["payload"];
        match (line["type"].as_str(), payload["type"].as_str()) {
            (Some("response_item"), _) => builder.add(payload)?,
            (Some("compacted"), _) => builder.compact(payload)?,
            (Some("event_msg"), Some("thread_rolled_back")) => {
                builder.roll_back(payload["num_turns"].as_u64().unwrap_or(0))?;
            }
            _ => {}
        }
    }
    builder.settle().map(|()| builder.entries)
}

struct Builder<'a> {
    prompts: &'a Prompts,
    entries: Vec<(Kind, Value)>,
    /// The reply that is being gathered.
    reply: Reply,
    /// Upstream's id and ours, for each call with no result yet.
    open: Vec<(Value, String)>,
}

impl Builder<'_> {
    fn add(&mut self, item: &Value) -> Result<()> {
        if let Some(text) = request(item) {
            self.settle()?;
            let urls = item["content"].as_array().into_iter().flatten().filter_map(|part| part["image_url"].as_str());
            let images = urls.filter_map(|url| url.strip_prefix("data:")?.split_once(";base64,"));
            let images: Vec<_> = images
                .map(|(kind, data)| Image { media_type: kind.into(), base64: data.into(), is_screen: false })
                .collect();
            let images = Some(&images[..]).filter(|images| !images.is_empty());
            return self.push(&data::Message { role: role::USER, text: &text, images, ..Default::default() });
        }
        let (name, arguments) = match item["type"].as_str().unwrap_or_default() {
            "message" if item["role"] == "assistant" => {
                let gap = if self.reply.text.is_empty() { "" } else { "\n\n" };
                self.reply.text.extend([gap, &words(&item["content"])]);
                return Ok(());
            }
            "function_call_output" | "custom_tool_call_output" => {
                self.end_reply()?;
                let Some(place) = self.open.iter().position(|(theirs, _)| *theirs == item["call_id"]) else {
                    return Ok(());
                };
                let (_, id) = self.open.remove(place);
                return self.result(id, words(&item["output"]), false);
            }
            "function_call" => (item["name"].as_str(), item["arguments"].as_str().unwrap_or("{}").to_owned()),
            "custom_tool_call" => (item["name"].as_str(), json!({"input": item["input"]}).to_string()),
            "local_shell_call" => (Some("shell"), json!({"command": item["action"]["command"]}).to_string()),
            _ => return Ok(()),
        };
        let call = Call { id: Call::new_id(), name: name.unwrap_or_default().into(), arguments, extra: Value::Null };
        // Upstream's id is kept here until the reply ends.
        self.reply.calls.push(Call { extra: item["call_id"].clone(), ..call });
        Ok(())
    }

    fn end_reply(&mut self) -> Result<()> {
        let mut reply = std::mem::take(&mut self.reply);
        if reply.text.trim().is_empty() && reply.calls.is_empty() {
            return Ok(());
        }
        self.close_calls()?;
        self.open = reply.calls.iter_mut().map(|call| (call.extra.take(), call.id.clone())).collect();
        self.push(&Reply { author: super::SOURCE.into(), ..reply })
    }

    fn close_calls(&mut self) -> Result<()> {
        let unknown = self.prompts.get("result-unknown");
        std::mem::take(&mut self.open).into_iter().try_for_each(|(_, id)| self.result(id, unknown.into(), true))
    }

    fn settle(&mut self) -> Result<()> {
        self.end_reply().and_then(|()| self.close_calls())
    }

    fn result(&mut self, id: String, text: String, failed: bool) -> Result<()> {
        // Providers refuse an empty result.
        let text = if text.trim().is_empty() { format!("{text:?}") } else { text };
        self.push(&data::Outcome { call_id: Some(id), failed, text, ..Default::default() })
    }

    /// What came before stays in the record, as it does after a compaction of ours.
    fn compact(&mut self, payload: &Value) -> Result<()> {
        self.settle()?;
        let kept = payload["replacement_history"].as_array().into_iter().flatten();
        let mut parts: Vec<String> = kept.map(|item| words(&item["content"])).collect();
        let summary = payload["message"].as_str().unwrap_or_default();
        if !parts.iter().any(|part| part.contains(summary)) {
            parts.push(summary.into());
        }
        parts.extend(summary.trim().is_empty().then(|| self.prompts.get("imported-gap").into()));
        parts.retain(|part| !part.trim().is_empty());
        let text = self.prompts.fill("compacted", &[("summary", &parts.join("\n\n"))]);
        self.push(&data::Compaction { text: &text, mid_turn: false })
    }

    fn roll_back(&mut self, turns: u64) -> Result<()> {
        self.settle()?;
        let requests = self.entries.iter().enumerate().filter(|(_, (kind, _))| *kind == Kind::Message).rev();
        if let Some((start, _)) = requests.take(turns.try_into().unwrap_or(usize::MAX)).last() {
            self.entries.truncate(start);
        }
        Ok(())
    }

    fn push<D: data::Data>(&mut self, data: &D) -> Result<()> {
        self.entries.push((D::KIND, serde_json::to_value(data)?));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::agent::history::History;

    fn line((kind, id): (u8, u8)) -> Value {
        let (id, content) = (format!("c{id}"), json!([{"text": "words"}]));
        let item = |payload| json!({"type": "response_item", "payload": payload});
        match kind {
            0 => item(json!({"type": "message", "role": "user", "content": content})),
            1 => item(json!({"type": "message", "role": "assistant", "content": content})),
            2 | 3 => item(json!({"type": "function_call", "name": "shell", "call_id": id})),
            4 | 5 => item(json!({"type": "function_call_output", "call_id": id})),
            6 => json!({"type": "compacted", "payload": {}}),
            7 => json!({"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}}),
            _ => json!(id),
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_call_is_answered_at_once_whatever_the_order(kinds in prop::collection::vec((0u8..9, 0u8..3), 0..30)) {
            let (lines, mut history) = (kinds.into_iter().map(line).collect::<Vec<_>>(), History::default());
            for (kind, data) in entries(&lines, &Prompts::built_in().unwrap()).unwrap() {
                prop_assert_eq!(kind == Kind::Result, !history.open_calls.is_empty());
                history.apply(kind, &data).unwrap();
            }
            prop_assert!(history.open_calls.is_empty());
        }
    }
}
