//! Writes a request's body. The conversation goes last, so a request grows only at its end,
//! and a step of a long turn encodes only what it added.

use std::collections::BTreeSet;

use super::{Options, Wire, replay};
use crate::config::settings::Quirk;
use crate::error::Result;
use crate::model::{Item, Prompt};

/// The conversation of the latest request, with all that it was made from.
#[derive(Default)]
pub struct Encoder {
    quirks: BTreeSet<Quirk>,
    system: String,
    items: Vec<Item>,
    ids: replay::Ids,
    /// The elements of a JSON array.
    encoded: String,
}

impl Encoder {
    pub fn body(&mut self, wire: &Wire, options: &Options, prompt: Prompt<'_>) -> Result<String> {
        let goes_on = self.is_continued_by(options, prompt);
        if !goes_on {
            *self = Self { quirks: options.quirks.clone(), system: prompt.system.into(), ..Self::default() };
        }
        let system = if options.has(Quirk::NoSystemRole) { "" } else { prompt.system };
        let (opening, opening_role) = if goes_on { ("", "") } else { (prompt.system, system) };
        let added = &prompt.items[self.items.len()..];
        let fitted = replay::items(options, Prompt { system: opening, items: added, ..prompt }, &mut self.ids);
        for element in (wire.conversation)(options, Prompt { system: opening_role, items: &fitted, ..prompt }) {
            self.encoded.extend([if self.encoded.is_empty() { "" } else { "," }, &serde_json::to_string(&element)?]);
        }
        self.items.extend_from_slice(added);
        let fields = serde_json::to_string(&(wire.fields)(options, Prompt { system, ..prompt }))?;
        let unclosed = &fields[..fields.len() - 1];
        Ok([unclosed, ",\"", wire.conversation_field, "\":[", &self.encoded, "]}"].concat())
    }

    /// Neighbours can merge into one message, but on no wire does a call merge with the result before it.
    fn is_continued_by(&self, options: &Options, prompt: Prompt<'_>) -> bool {
        matches!(self.items.last(), Some(Item::Result { .. }))
            && matches!(prompt.items.get(self.items.len()), Some(Item::Assistant(reply)) if !reply.calls.is_empty())
            && (&self.quirks, self.system.as_str()) == (&options.quirks, prompt.system)
            && prompt.items.starts_with(&self.items)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::config::settings::WireApi;
    use crate::model::{Call, Expect, Reply};

    fn options(wire: WireApi) -> Options {
        let (model, author, bridge) = ("m".into(), "p/m".into(), "Go on.".into());
        Options { model, author, settings: Default::default(), wire, prompt_cache: false, quirks: [].into(), bridge }
    }

    /// Every call has the same id, so each is renamed by how many came before it.
    fn step(text: &str) -> [Item; 2] {
        let calls = vec![Call { id: "c".into(), name: "shell".into(), arguments: "{}".into(), ..Call::default() }];
        let result = Item::Result { call_id: "c".into(), text: text.into(), failed: false };
        [Item::Assistant(Reply { calls, ..Reply::default() }), result]
    }

    fn prompt<'a>(system: &'a str, items: &'a [Item]) -> Prompt<'a> {
        Prompt { system, items, examples: 0, tools: &[], expect: Expect::Text }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_body_never_depends_on_those_before_it(
            api in select(vec![WireApi::Chat, WireApi::Responses, WireApi::Messages]),
            changes in prop::collection::vec((0..14, "[ab]?", any::<bool>()), 1..20),
        ) {
            let (wire, mut options, mut encoder) = (Wire::of(api), options(api), Encoder::default());
            let (mut system, mut items) = (String::from("s"), vec![Item::user("u")]);
            for (change, text, is_sent) in changes {
                match change {
                    0 => items.push(Item::user(text)),
                    1 => items.push(Item::assistant(text)),
                    2 => items[0] = Item::user(text),
                    3 => items.truncate(3),
                    4 => system = text,
                    5 => drop(options.quirks.insert(Quirk::NoSystemRole)),
                    6 => drop(options.quirks.insert(Quirk::ShortCallIds)),
                    _ => items.extend(step(&text)),
                }
                if is_sent {
                    let afresh = Encoder::default().body(&wire, &options, prompt(&system, &items)).unwrap();
                    prop_assert!(serde_json::from_str::<serde_json::Value>(&afresh).is_ok());
                    prop_assert_eq!(encoder.body(&wire, &options, prompt(&system, &items)).unwrap(), afresh);
                }
            }
        }
    }

    #[test]
    fn a_step_does_not_encode_the_earlier_ones_again() {
        let (wire, options, mut encoder) = (Wire::of(WireApi::Chat), options(WireApi::Chat), Encoder::default());
        let items = [step("first"), step("second")].concat();
        encoder.body(&wire, &options, prompt("", &items[..2])).unwrap();
        encoder.encoded = encoder.encoded.replace("first", "kept");
        let body = encoder.body(&wire, &options, prompt("", &items)).unwrap();
        assert!(body.contains("kept") && body.contains("second"), "{body}");
    }
}
