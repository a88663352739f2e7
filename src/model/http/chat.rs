//! The Chat Completions wire.

use serde_json::{Value, json};

use super::draft::{Draft, arguments, count, text};
use super::{Options, object};
use crate::config::settings::Quirk;
use crate::model::{Call, Item, Prompt, Reply, Usage};

pub fn fields(options: &Options, prompt: Prompt<'_>) -> Value {
    let settings = &options.settings;
    let tools = prompt.tools.iter().map(|tool| {
        json!({"type": "function", "function": {"name": tool.name, "description": tool.description, "parameters": tool.parameters}})
    });
    let format = prompt.expect.schema().map(
        |schema| json!({"type": "json_schema", "json_schema": {"name": "output", "strict": true, "schema": schema}}),
    );
    let renamed = options.has(Quirk::MaxCompletionTokens) && !options.has(Quirk::MaxTokens);
    object([
        ("model", options.model.as_str().into()),
        ("stream", true.into()),
        ("stream_options", (!options.has(Quirk::NoStreamOptions)).then(|| json!({"include_usage": true})).into()),
        (if renamed { "max_completion_tokens" } else { "max_tokens" }, settings.model_max_output_tokens.into()),
        ("temperature", options.temperature(prompt).into()),
        ("reasoning_effort", options.effort().into()),
        // Behind a router, only Claude has to be asked.
        ("cache_control", options.cache_control().filter(|_| options.model.contains("claude")).into()),
        ("service_tier", settings.service_tier.as_deref().into()),
        ("response_format", format.into()),
        ("tools", tools.collect()),
    ])
}

pub fn conversation(options: &Options, prompt: Prompt<'_>) -> Vec<Value> {
    let system = Some(prompt.system).filter(|system| !system.is_empty());
    let mut messages: Vec<Value> =
        system.map(|system| json!({"role": "system", "content": system})).into_iter().collect();
    // Strict chat templates refuse two user messages in a row.
    for run in prompt.items.chunk_by(|a, b| matches!((a, b), (Item::User { .. }, Item::User { .. }))) {
        messages.push(match &run[0] {
            Item::User { .. } => user(run),
            Item::Assistant(reply) => assistant(options, reply),
            Item::Result { call_id, text, .. } => json!({"role": "tool", "tool_call_id": call_id, "content": text}),
        });
    }
    messages
}

fn user(run: &[Item]) -> Value {
    let (mut texts, mut parts) = (Vec::new(), Vec::new());
    for item in run {
        if let Item::User { text, images } = item {
            texts.push(text.as_str());
            parts.extend(
                images.iter().map(|image| json!({"type": "image_url", "image_url": {"url": image.data_url()}})),
            );
        }
    }
    let text = texts.join("\n\n");
    if parts.is_empty() {
        return json!({"role": "user", "content": text});
    }
    parts.splice(..0, (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text})));
    json!({"role": "user", "content": parts})
}

fn assistant(options: &Options, reply: &Reply) -> Value {
    let extra = |call: &Call| match &call.extra {
        Value::Null if options.has(Quirk::SignatureOnEveryCall) => json!({"google": {"thought_signature": UNSIGNED}}),
        extra => extra.clone(),
    };
    let calls = reply.calls.iter().map(|call| {
        object([
            ("id", call.id.as_str().into()),
            ("type", "function".into()),
            ("function", json!({"name": call.replayed_name(), "arguments": call.replayed_arguments()})),
            ("extra_content", extra(call)),
        ])
    });
    let mut message = object([("role", "assistant".into()), ("tool_calls", calls.collect())]);
    message["content"] = Some(reply.text.as_str()).filter(|text| !text.trim().is_empty()).into();
    // A server that sends reasoning under this name beside a call wants it back.
    if !reply.calls.is_empty() && reply.sealed_reasoning.iter().any(|name| name == REASONING_FIELD) {
        message[REASONING_FIELD] = reply.reasoning.as_str().into();
    } else if !reply.calls.is_empty() && options.has(Quirk::ReasoningOnEveryCall) {
        // Some take an empty string for a missing one.
        message[REASONING_FIELD] = " ".into();
    }
    let details: Vec<&Value> = reply.sealed_reasoning.iter().filter(|detail| detail.is_object()).collect();
    if !details.is_empty() {
        message[DETAILS_FIELD] = json!(details);
    }
    message
}

const REASONING_FIELD: &str = "reasoning_content";
const DETAILS_FIELD: &str = "reasoning_details";
/// What Gemini takes in place of a signature, on a call that it did not make.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub fn read(draft: &mut Draft, event: &Value) {
    let usage = if event["usage"].is_object() { &event["usage"] } else { &event["choices"][0]["usage"] };
    if usage.is_object() {
        draft.reply.usage = Usage {
            input_tokens: count(&usage["prompt_tokens"]),
            cached_input_tokens: count(&usage["prompt_tokens_details"]["cached_tokens"])
                .max(count(&usage["prompt_cache_hit_tokens"])),
            cache_write_input_tokens: count(&usage["prompt_tokens_details"]["cache_write_tokens"]),
            output_tokens: count(&usage["completion_tokens"]),
            reasoning_output_tokens: count(&usage["completion_tokens_details"]["reasoning_tokens"]),
        };
    }
    let choice = &event["choices"][0];
    let delta = if choice["delta"].is_object() { &choice["delta"] } else { &choice["message"] };
    draft.reply.text.extend([text(&delta["content"]), text(&delta["refusal"])]);
    for part in delta["content"].as_array().into_iter().flatten() {
        draft.reply.text.push_str(text(&part["text"]));
        draft.reply.reasoning.extend(part["thinking"].as_array().into_iter().flatten().map(|part| text(&part["text"])));
    }
    match text(&delta[REASONING_FIELD]) {
        "" => draft.reply.reasoning.push_str(text(&delta["reasoning"])),
        reasoning => {
            draft.reply.reasoning.push_str(reasoning);
            if draft.reply.sealed_reasoning.first().is_none_or(|name| name != REASONING_FIELD) {
                draft.reply.sealed_reasoning.insert(0, REASONING_FIELD.into());
            }
        }
    }
    delta[DETAILS_FIELD].as_array().into_iter().flatten().for_each(|part| read_detail(draft, part));
    delta["tool_calls"].as_array().into_iter().flatten().for_each(|part| read_call(draft, part));
    // A signature may come after its call, in a delta of its own.
    if let Some(call) = draft.reply.calls.first_mut().filter(|call| call.extra.is_null()) {
        call.extra = delta["extra_content"].clone();
    }
    let reason = text(&choice["finish_reason"]);
    draft.complete |= !reason.is_empty();
    draft.reply.cut_off |= matches!(reason, "length" | "model_length" | "content_filter");
}

/// OpenRouter streams a block of reasoning in pieces, and wants it back whole.
fn read_detail(draft: &mut Draft, part: &Value) {
    let Some(fields) = part.as_object() else { return };
    let same = |block: &&mut Value| {
        block.is_object() && block["type"] == part["type"] && block["index"] == part["index"] && part["data"].is_null()
    };
    let Some(block) = draft.reply.sealed_reasoning.last_mut().filter(same) else {
        return draft.reply.sealed_reasoning.push(part.clone());
    };
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_null() && *value != "") {
        match &mut block[name] {
            Value::String(so_far) if name == "text" || name == "summary" => so_far.push_str(text(value)),
            other => *other = value.clone(),
        }
    }
}

/// Servers may leave out the index or the id, or give several calls the same index.
fn read_call(draft: &mut Draft, part: &Value) {
    let (slot, id, function) = (&part["index"], text(&part["id"]), &part["function"]);
    let name = text(&function["name"]);
    // A part with only a signature belongs to the latest call, even under a number that no call has.
    let is_bare = id.is_empty() && name.is_empty() && arguments(&function["arguments"]).is_empty();
    let slot = if is_bare && draft.call_in(slot).is_none() { &Value::Null } else { slot };
    if is_bare && draft.reply.calls.is_empty() && part["extra_content"].is_null() {
        return;
    }
    // Some servers send a finished call once more in their last event.
    let given = arguments(&function["arguments"]);
    let is_whole = || given.starts_with('{') && serde_json::from_str::<serde::de::IgnoredAny>(&given).is_ok();
    let same = |call: &crate::model::Call| call.id == id && call.name == name && call.arguments == given;
    if !id.is_empty() && draft.reply.calls.iter().any(same) && is_whole() {
        return;
    }
    let continues = draft.call_in(slot).is_some_and(|call| {
        let finished = || serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments).is_ok();
        let starts_afresh = !name.is_empty() && (name != call.name || !given.is_empty()) && finished();
        (id.is_empty() || call.id.is_empty() || id == call.id) && !starts_afresh
    });
    let Some(call) = (if continues { draft.call_in(slot) } else { draft.start_call(slot, id) }) else { return };
    if call.id.is_empty() {
        id.clone_into(&mut call.id);
    }
    if call.name != name {
        call.name.push_str(name);
    }
    call.arguments.push_str(&given);
    if !part["extra_content"].is_null() {
        call.extra = part["extra_content"].clone();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calls(parts: Value) -> Vec<(String, String)> {
        let mut draft = Draft::default();
        for part in parts.as_array().unwrap() {
            read(&mut draft, &json!({"choices": [{"delta": {"tool_calls": [part]}}]}));
        }
        let reply = draft.finish("", 0);
        assert!(reply.calls.iter().all(|call| !call.id.is_empty()));
        reply.calls.into_iter().map(|call| (call.name, call.arguments)).collect()
    }

    #[test]
    fn calls_are_told_apart_however_they_are_numbered() {
        let expected = [("a".to_owned(), "{}".to_owned()), ("b".to_owned(), r#"{"k":1}"#.to_owned())];
        let interleaved = json!([
            {"index": 0, "id": "1", "function": {"name": "a", "arguments": "{"}},
            {"index": 1, "id": "2", "function": {"name": "b", "arguments": "{\"k\""}},
            {"index": 0, "function": {"arguments": "}"}}, {"index": 1, "function": {"arguments": ":1}"}},
        ]);
        let no_index = json!([
            {"id": "1", "function": {"name": "a", "arguments": "{}"}},
            {"id": "2", "function": {"name": "b", "arguments": "{\"k\""}}, {"function": {"arguments": ":1}"}},
        ]);
        let same_index_no_id = json!([
            {"index": 0, "function": {"name": "a", "arguments": {}}},
            {"index": 0, "function": {"name": "b", "arguments": {"k": 1}}},
        ]);
        let repeated = json!([
            {"index": 0, "id": "1", "function": {"name": "a", "arguments": "{}"}},
            {"index": 1, "id": "2", "function": {"name": "b", "arguments": "{\"k\":1}"}},
            {"index": 0, "id": "1", "function": {"name": "a", "arguments": "{}"}},
        ]);
        for stream in [interleaved, no_index, same_index_no_id, repeated] {
            assert_eq!(calls(stream), expected);
        }
    }
}
