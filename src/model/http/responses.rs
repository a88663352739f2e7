//! The Responses wire. Nothing is stored on the server, so each request carries the whole conversation.

use serde_json::{Value, json};

use super::draft::{Draft, arguments, count, text};
use super::{Options, object};
use crate::config::settings::Quirk;
use crate::model::{Item, Prompt, Usage};

pub fn fields(options: &Options, prompt: Prompt<'_>) -> Value {
    let settings = &options.settings;
    let tools = prompt.tools.iter().map(|tool| {
        json!({"type": "function", "name": tool.name, "description": tool.description, "strict": false, "parameters": tool.parameters})
    });
    let summary = settings
        .model_reasoning_summary
        .as_deref()
        .filter(|summary| *summary != "none" && !options.has(Quirk::NoReasoningEffort));
    let reasoning = object([("effort", options.effort().into()), ("summary", summary.into())]);
    let reasons =
        (options.effort().is_some() || options.model.starts_with("gpt-5")) && !options.has(Quirk::NoReasoningReplay);
    let format = prompt
        .expect
        .schema()
        .map(|schema| json!({"type": "json_schema", "name": "output", "strict": true, "schema": schema}));
    object([
        ("model", options.model.as_str().into()),
        ("stream", true.into()),
        ("store", false.into()),
        ("max_output_tokens", settings.model_max_output_tokens.into()),
        ("temperature", options.temperature(prompt).into()),
        ("reasoning", reasoning),
        ("include", reasons.then_some(["reasoning.encrypted_content"]).into()),
        ("service_tier", settings.service_tier.as_deref().into()),
        ("text", object([("verbosity", settings.model_verbosity.as_deref().into()), ("format", format.into())])),
        ("instructions", prompt.system.into()),
        ("tools", tools.collect()),
    ])
}

pub fn conversation(_: &Options, prompt: Prompt<'_>) -> Vec<Value> {
    prompt.items.iter().flat_map(input).collect()
}

fn input(item: &Item) -> Vec<Value> {
    let message = |role: &str, content: Value| json!({"type": "message", "role": role, "content": content});
    match item {
        Item::User { text, images } => {
            let images = images.iter().map(|image| json!({"type": "input_image", "image_url": image.data_url()}));
            let text = (!text.trim().is_empty()).then(|| json!({"type": "input_text", "text": text}));
            vec![message("user", text.into_iter().chain(images).collect())]
        }
        Item::Assistant(reply) => {
            let mut items =
                reply.sealed_reasoning.iter().filter(|item| item["type"] == "reasoning").cloned().collect::<Vec<_>>();
            if !reply.text.trim().is_empty() {
                items.push(message("assistant", json!([{"type": "output_text", "text": reply.text}])));
            }
            items.extend(reply.calls.iter().map(|call| {
                json!({"type": "function_call", "call_id": call.id, "name": call.replayed_name(), "arguments": call.replayed_arguments()})
            }));
            items
        }
        Item::Result { call_id, text, .. } => {
            vec![json!({"type": "function_call_output", "call_id": call_id, "output": text})]
        }
    }
}

pub fn read(draft: &mut Draft, event: &Value) {
    let slot = &event["output_index"];
    match text(&event["type"]) {
        "response.output_text.delta" | "response.refusal.delta" => draft.reply.text.push_str(text(&event["delta"])),
        "response.reasoning_text.delta" | "response.reasoning_summary_text.delta" => {
            draft.reply.reasoning.push_str(text(&event["delta"]))
        }
        "response.output_item.added" if event["item"]["type"] == "function_call" => {
            read_item(draft, slot, &event["item"])
        }
        "response.function_call_arguments.delta" => {
            if let Some(call) = draft.call_in(slot) {
                call.arguments.push_str(text(&event["delta"]));
            }
        }
        "response.output_item.done" => read_item(draft, slot, &event["item"]),
        "response.completed" | "response.incomplete" | "response.done" => read_end(draft, &event["response"]),
        _ if event["object"] == "response" => read_end(draft, event),
        _ => {}
    }
}

/// A finished item has the last word over the deltas that led up to it.
fn read_item(draft: &mut Draft, slot: &Value, item: &Value) {
    let joined = |parts: &Value, gap: &str| {
        let texts =
            parts.as_array().into_iter().flatten().map(|part| part["text"].as_str().unwrap_or(text(&part["refusal"])));
        texts.collect::<Vec<_>>().join(gap)
    };
    match text(&item["type"]) {
        "message" => {
            let whole = joined(&item["content"], "");
            if !whole.is_empty() {
                draft.reply.text.truncate(draft.settled_text);
                draft.reply.text.extend([if draft.settled_text > 0 { "\n\n" } else { "" }, &whole]);
            }
            draft.settled_text = draft.reply.text.len();
        }
        "function_call" => {
            let id = text(&item["call_id"]);
            let known = draft
                .reply
                .calls
                .iter()
                .rposition(|call| call.id == id)
                .filter(|_| !id.is_empty() || draft.call_in(slot).is_some());
            let call = match known {
                Some(position) => draft.reply.calls.get_mut(position),
                None => draft.start_call(slot, id),
            };
            let Some(call) = call else { return };
            text(&item["name"]).clone_into(&mut call.name);
            call.arguments =
                Some(arguments(&item["arguments"])).filter(|whole| !whole.is_empty()).unwrap_or(call.arguments.clone());
        }
        "reasoning" => {
            let whole = Some(joined(&item["summary"], "\n\n")).filter(|summary| !summary.is_empty());
            let whole = whole.unwrap_or_else(|| joined(&item["content"], "\n\n"));
            if !whole.is_empty() {
                draft.reply.reasoning.truncate(draft.settled_reasoning);
                draft.reply.reasoning.extend([if draft.settled_reasoning > 0 { "\n\n" } else { "" }, &whole]);
            }
            draft.settled_reasoning = draft.reply.reasoning.len();
            if !text(&item["encrypted_content"]).is_empty() {
                let parts = item["summary"].as_array().into_iter().flatten();
                let summary: Value =
                    parts.map(|part| json!({"type": "summary_text", "text": text(&part["text"])})).collect();
                let sealed =
                    json!({"type": "reasoning", "summary": summary, "encrypted_content": item["encrypted_content"]});
                draft.reply.sealed_reasoning.push(sealed);
            }
        }
        _ => {}
    }
}

fn read_end(draft: &mut Draft, response: &Value) {
    if draft.is_empty() {
        // The whole output follows, so nothing of it may be there twice.
        *draft = Draft::default();
        for (slot, item) in response["output"].as_array().into_iter().flatten().enumerate() {
            read_item(draft, &slot.into(), item);
        }
    }
    let usage = &response["usage"];
    draft.reply.usage = Usage {
        input_tokens: count(&usage["input_tokens"]),
        cached_input_tokens: count(&usage["input_tokens_details"]["cached_tokens"]),
        cache_write_input_tokens: count(&usage["input_tokens_details"]["cache_write_tokens"]),
        output_tokens: count(&usage["output_tokens"]),
        reasoning_output_tokens: count(&usage["output_tokens_details"]["reasoning_tokens"]),
    };
    draft.reply.cut_off = response["status"] == "incomplete";
    (draft.complete, draft.closed) = (true, true);
}
