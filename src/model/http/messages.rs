//! The Anthropic Messages wire.

use serde_json::{Value, json};

use super::draft::{Draft, count, text};
use super::{Options, object};
use crate::config::settings::Quirk;
use crate::model::{Item, Prompt};

/// This wire demands a cap, and a small one would cut file writes short.
const DEFAULT_MAX_TOKENS: u32 = 32_000;
/// For a model that refuses that much.
const SMALL_MAX_TOKENS: u32 = 8_192;
/// Our own note on a block of thinking that did not come first.
const AFTER: &str = "after";
const LEAST_BUDGET: u32 = 1_024;

pub fn fields(options: &Options, prompt: Prompt<'_>) -> Value {
    let settings = &options.settings;
    let tools = prompt
        .tools
        .iter()
        .map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters}));
    let format = prompt.expect.schema().map(|schema| json!({"type": "json_schema", "schema": schema}));
    let usual = if options.has(Quirk::SmallOutput) { SMALL_MAX_TOKENS } else { DEFAULT_MAX_TOKENS };
    let max_tokens = settings.model_max_output_tokens.unwrap_or(usual);
    let effort = options.effort().filter(|effort| *effort != "none").map(|effort| match effort {
        "minimal" => "low",
        "ultra" => "max",
        other => other,
    });
    let thinking = effort.and_then(|effort| thinking(options, effort, max_tokens));
    let effort = effort.filter(|_| !options.has(Quirk::ThinkingBudget));
    object([
        ("model", options.model.as_str().into()),
        ("stream", true.into()),
        ("max_tokens", max_tokens.into()),
        ("temperature", options.temperature(prompt).filter(|_| thinking.is_none()).into()),
        ("thinking", thinking.into()),
        // At the top it marks the last block, wherever that is, so earlier bytes stay as they were.
        ("cache_control", options.cache_control().into()),
        ("output_config", object([("effort", effort.into()), ("format", format.into())])),
        ("system", prompt.system.into()),
        ("tools", tools.collect()),
    ])
}

pub fn conversation(_: &Options, prompt: Prompt<'_>) -> Vec<Value> {
    // Roles must alternate, so results and the user's next words share one message.
    let runs = prompt.items.chunk_by(|a, b| role(a) == role(b));
    runs.map(|run| json!({"role": role(&run[0]), "content": run.iter().flat_map(blocks).collect::<Value>()})).collect()
}

fn thinking(options: &Options, effort: &str, max_tokens: u32) -> Option<Value> {
    if options.has(Quirk::ThinkingBudget) {
        let share = match effort {
            "low" => 16,
            "medium" => 4,
            _ => 2,
        };
        let budget = (max_tokens / share).max(LEAST_BUDGET);
        return (budget < max_tokens).then(|| json!({"type": "enabled", "budget_tokens": budget}));
    }
    let summary = options.settings.model_reasoning_summary.as_deref();
    let display = summary.map(|summary| if summary == "none" { "omitted" } else { "summarized" });
    Some(object([("type", "adaptive".into()), ("display", display.into())]))
}

fn role(item: &Item) -> &'static str {
    if matches!(item, Item::Assistant(_)) { "assistant" } else { "user" }
}

fn blocks(item: &Item) -> Vec<Value> {
    let text_block = |text: &str| (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}));
    match item {
        Item::User { text, images } => {
            let images = images.iter().map(|image| {
                json!({"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}})
            });
            images.chain(text_block(text)).collect()
        }
        Item::Assistant(reply) => {
            let signed = |block: &&Value| block["type"] == "redacted_thinking" || !text(&block["signature"]).is_empty();
            let thinking = reply.sealed_reasoning.iter().filter(signed).cloned();
            let calls = reply.calls.iter().map(|call| {
                let input: Value = serde_json::from_str(call.replayed_arguments()).unwrap_or_else(|_| json!({}));
                json!({"type": "tool_use", "id": call.id, "name": call.replayed_name(), "input": input})
            });
            // Each block goes back after as many of the others as came before it.
            let mut blocks: Vec<Value> = text_block(&reply.text).into_iter().chain(calls).collect();
            let others = blocks.len();
            for (number, mut block) in thinking.enumerate() {
                let after = block.as_object_mut().and_then(|block| block.shift_remove(AFTER)?.as_u64());
                blocks.insert(number + after.map_or(0, |after| (after as usize).min(others.saturating_sub(1))), block);
            }
            blocks
        }
        Item::Result { call_id, text, failed } => {
            vec![json!({"type": "tool_result", "tool_use_id": call_id, "content": text, "is_error": failed})]
        }
    }
}

pub fn read(draft: &mut Draft, event: &Value) {
    match text(&event["type"]) {
        "message_start" => read_usage(draft, &event["message"]["usage"]),
        "content_block_start" => read_block(draft, &event["index"], &event["content_block"]),
        "content_block_delta" => read_delta(draft, &event["index"], &event["delta"]),
        "message_delta" => read_stop(draft, &event["delta"], &event["usage"]),
        "message_stop" => (draft.complete, draft.closed) = (true, true),
        "message" => {
            for (slot, block) in event["content"].as_array().into_iter().flatten().enumerate() {
                read_block(draft, &slot.into(), block);
            }
            read_stop(draft, event, &event["usage"]);
        }
        _ => {}
    }
}

fn read_block(draft: &mut Draft, slot: &Value, block: &Value) {
    match text(&block["type"]) {
        "text" => draft.reply.text.push_str(text(&block["text"])),
        "thinking" | "redacted_thinking" => {
            draft.reply.reasoning.push_str(text(&block["thinking"]));
            let fields =
                ["type", "thinking", "signature", "data"].into_iter().filter(|field| block[*field].is_string());
            let before = usize::from(!draft.reply.text.trim().is_empty()) + draft.reply.calls.len();
            let place = (before > 0).then(|| (AFTER, before.into()));
            draft.reply.sealed_reasoning.push(fields.map(|field| (field, block[field].clone())).chain(place).collect());
        }
        "tool_use" => {
            let Some(call) = draft.start_call(slot, text(&block["id"])) else { return };
            text(&block["name"]).clone_into(&mut call.name);
            if block["input"].as_object().is_some_and(|input| !input.is_empty()) {
                call.arguments = block["input"].to_string();
            }
        }
        _ => {}
    }
}

fn read_delta(draft: &mut Draft, slot: &Value, delta: &Value) {
    draft.reply.text.push_str(text(&delta["text"]));
    draft.reply.reasoning.push_str(text(&delta["thinking"]));
    if let (Some(part), Some(call)) = (delta["partial_json"].as_str(), draft.call_in(slot)) {
        call.arguments.push_str(part);
    }
    for field in ["thinking", "signature"] {
        if let (Some(part), Some(block)) = (delta[field].as_str(), draft.reply.sealed_reasoning.last_mut()) {
            match &mut block[field] {
                Value::String(so_far) => so_far.push_str(part),
                unset => *unset = part.into(),
            }
        }
    }
}

fn read_stop(draft: &mut Draft, holder: &Value, usage: &Value) {
    let reason = text(&holder["stop_reason"]);
    draft.complete |= !reason.is_empty();
    draft.reply.cut_off |= matches!(reason, "max_tokens" | "model_context_window_exceeded" | "refusal");
    read_usage(draft, usage);
}

/// Counts are running totals, and a later event may leave some out. Cached tokens are counted apart.
fn read_usage(draft: &mut Draft, reported: &Value) {
    let usage = &mut draft.reply.usage;
    let cached_before = usage.cached_input_tokens.saturating_add(usage.cache_write_input_tokens);
    let fresh = usage.input_tokens.saturating_sub(cached_before).max(count(&reported["input_tokens"]));
    usage.cached_input_tokens = usage.cached_input_tokens.max(count(&reported["cache_read_input_tokens"]));
    usage.cache_write_input_tokens =
        usage.cache_write_input_tokens.max(count(&reported["cache_creation_input_tokens"]));
    usage.input_tokens = fresh.saturating_add(usage.cached_input_tokens).saturating_add(usage.cache_write_input_tokens);
    usage.output_tokens = usage.output_tokens.max(count(&reported["output_tokens"]));
}
