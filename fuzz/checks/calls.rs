//! Tool calls: written as text, their arguments, and code blocks.

use std::sync::LazyLock;

use serde_json::json;

use crate::config::harness::{self, Harness};
use crate::model::{Item, Reply, fuzzing};
use crate::prompts::Prompts;
use crate::rules::script::Script;
use crate::tools::{self, Invalid, Spec, code_block};

/// The native tools first, then each harness's.
static TOOL_SETS: LazyLock<Vec<(Option<Harness>, Vec<Spec>)>> = LazyLock::new(|| {
    let switches = ["apply_patch", "computer", "update_plan", "request_user_input", "view_image", "propose_schedule"];
    let config = super::config(&switches.map(|name| format!("tools.{name} = true\n")).concat());
    let native = tools::offered(&config.settings, &Prompts::built_in().unwrap());
    let harnesses =
        harness::described(&config).into_iter().filter_map(|(name, _)| Harness::named(&config, &name).unwrap());
    let dressed = harnesses.map(|harness| (harness.dress(&native, &config.settings.tools), Some(harness)));
    [(None, native.clone())].into_iter().chain(dressed.map(|(specs, harness)| (harness, specs))).collect()
});

fn extracted(text: &str, earlier: &[Item]) -> Reply {
    let mut reply = Reply { text: text.into(), ..Reply::default() };
    fuzzing::extract(&mut reply, &TOOL_SETS[0].1, earlier);
    reply
}

pub fn in_text(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let reply = extracted(&text, &[]);
    if reply.calls.is_empty() {
        assert_eq!(reply.text, text);
    } else {
        assert!(text.trim_start().starts_with(&reply.text));
        assert!(extracted(&text, &[Item::user(&*text)]).calls.is_empty(), "it ran what it was only shown");
    }
    let fence = "`".repeat(3 + text.matches('`').count());
    assert!(extracted(&format!("{fence}\n{text}"), &[]).calls.is_empty(), "it ran what was quoted");

    let arguments = json!({"command": text});
    let call = format!("Now:\n<tool_call>\n{}\n</tool_call>", json!({"name": "shell", "arguments": arguments}));
    assert_eq!(extracted(&call, &[]).calls[0].arguments, arguments.to_string());
}

/// The same arguments go to every tool of one set.
pub fn arguments(input: &[u8]) {
    let (text, (harness, specs)) = (String::from_utf8_lossy(input), &TOOL_SETS[input.len() % TOOL_SETS.len()]);
    for Spec { name, .. } in specs {
        let Ok(arguments) = tools::arguments(specs, name, &text) else { return };
        let (name, arguments) = match harness {
            Some(harness) => harness.translate(name, arguments),
            None => (name.clone(), arguments),
        };
        // Hooks and MCP calls put them on record as they are.
        super::assert_recordable(crate::ledger::Kind::Action, json!({"arguments": arguments}));
        assert_ne!(tools::parse(&name, arguments).err(), Some(Invalid::CutOff));
    }
    let whole = text.trim();
    let end =
        whole.floor_char_boundary(input.iter().map(|byte| usize::from(*byte)).sum::<usize>() % whole.len().max(1));
    if end > 0 {
        assert_eq!(tools::arguments(specs, &specs[0].name, &whole[..end]), Err(Invalid::CutOff));
    }
}

pub fn code_blocks(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let Some(script) = code_block::script(&text) {
        assert_eq!(code_block::script(&format!("{text}\n```sh\nlater\n```")), Some(script), "the first block counts");
    }
    if text.trim().is_empty() || text.contains(['\r', '\0']) {
        return;
    }
    let fence = "`".repeat(3 + text.matches('`').count());
    assert_eq!(code_block::script(&format!("{fence}sh\n{text}")), None, "an open block ran");
    assert_eq!(code_block::script(&format!("{fence}sh\n{text}\n{fence}")).unwrap(), text);
    // A rule that is saved for these words must allow this code and no other.
    let script = Script::parse(&code_block::script(&format!("{fence}py\n{text}\n{fence}")).unwrap());
    if script.opaque.is_none() {
        assert_eq!(script.commands.len(), 1);
        assert!(script.commands[0].words.get(2).unwrap().as_ref().is_none_or(|code| *code == text), "{script:?}");
    }
}
