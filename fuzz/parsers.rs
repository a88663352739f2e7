//! One binary for every parser, so that there is one link. `PARSER` picks the check.
#![no_main]

use std::sync::LazyLock;

use interpreter::fuzzing::{CHECKS, Check};
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use serde_json::{Value, json};

static CHECK: LazyLock<Check> = LazyLock::new(|| {
    let wanted = std::env::var("PARSER").unwrap_or_default();
    let found = CHECKS.iter().find(|(name, _)| *name == wanted);
    found.unwrap_or_else(|| panic!("set PARSER to one of {:?}", CHECKS.map(|(name, _)| name))).1
});

fuzz_target!(|input: &[u8]| CHECK(input));

// Changing bytes mostly breaks JSON, so every other change is to one value in it.
fuzz_mutator!(|input: &mut [u8], size: usize, room: usize, seed: u32| {
    let mut dice = Dice(seed.into());
    let changed = (dice.roll(2) == 0).then(|| with_other_json(&input[..size], &mut dice)).flatten();
    match changed.filter(|changed| changed.len() <= room) {
        Some(changed) => {
            input[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        None => fuzzer_mutate(input, size, room),
    }
});

struct Dice(u64);

impl Dice {
    fn roll(&mut self, sides: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % sides.max(1)
    }
}

fn with_other_json(input: &[u8], dice: &mut Dice) -> Option<Vec<u8>> {
    let line_start = input[..dice.roll(input.len())].iter().rposition(|byte| *byte == b'\n').unwrap_or(0);
    let start = line_start + input[line_start..].iter().position(|byte| *byte == b'{')?;
    let mut values = serde_json::Deserializer::from_slice(&input[start..]).into_iter::<Value>();
    let mut document = values.next()?.ok()?;
    let graft = pick(&mut document, dice).clone();
    let value = pick(&mut document, dice);
    *value = match (dice.roll(8), value.take()) {
        (0, _) => graft,
        (1, _) => json!([null, true, "", [], {}, -1, 0.5, 1e300])[dice.roll(8)].take(),
        // Just under the depth at which serde_json stops reading.
        (2, old) if dice.roll(8) == 0 => (0..116 + dice.roll(10)).fold(old, |inner, _| Value::Array(vec![inner])),
        (_, Value::String(text)) => {
            let (size, mut bytes) = (text.len(), text.into_bytes());
            bytes.resize(size + 32, 0);
            let size = fuzzer_mutate(&mut bytes, size, size + 32);
            String::from_utf8_lossy(&bytes[..size]).into()
        }
        (_, Value::Array(items)) if !items.is_empty() => {
            (0..=dice.roll(4)).map(|_| items[dice.roll(items.len())].clone()).collect()
        }
        (_, Value::Object(fields)) => fields.into_iter().filter(|_| dice.roll(4) > 0).collect(),
        _ => [0, 1, 2, 32, 1 << 31, u64::from(u32::MAX) - 31, u32::MAX.into(), u64::MAX][dice.roll(8)].into(),
    };
    Some([&input[..start], document.to_string().as_bytes(), &input[start + values.byte_offset()..]].concat())
}

fn pick<'a>(value: &'a mut Value, dice: &mut Dice) -> &'a mut Value {
    let count = value.as_array().map(Vec::len).or(value.as_object().map(|fields| fields.len())).unwrap_or(0);
    if count == 0 || dice.roll(8) == 0 {
        return value;
    }
    match value {
        Value::Array(items) => pick(&mut items[dice.roll(count)], dice),
        Value::Object(fields) => pick(fields.values_mut().nth(dice.roll(count)).unwrap(), dice),
        other => other,
    }
}
