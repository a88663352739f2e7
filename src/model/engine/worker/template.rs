//! Lays a conversation out with the model's own chat template.

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind, context};

use crate::error::{Error, Result};
use crate::model::engine::protocol::Message;

/// Put inside any control token that a message happens to spell, so that a file or a command's
/// output cannot end a turn or forge one. Text is tokenized on each side of it; it is itself never sent.
pub const BREAK: char = '\u{FFFF}';
const NAME: &str = "chat";
/// A template is a program from the model file, so its running time is bounded.
const FUEL: u64 = 50_000_000;

pub struct Template {
    environment: Environment<'static>,
    first_token: String,
    last_token: String,
    control_tokens: Vec<String>,
}

impl Template {
    pub fn of(model: &LlamaModel) -> Result<Self> {
        let source = model.meta_val_str("tokenizer.chat_template").map_err(|_| {
            Error::new("it has no chat template")
                .hint("Use an instruction-tuned model; its name often ends in Instruct or Chat.")
        })?;
        let vocabulary = model.vocab();
        let spell = |token: LlamaToken| match token.0 {
            ..0 => String::new(),
            _ => String::from_utf8_lossy(&vocabulary.token_to_piece(token, true, None)).into_owned(),
        };
        let control = (0..model.n_vocab())
            .map(LlamaToken)
            .filter(|token| vocabulary.is_control(*token) || vocabulary.is_eog(*token));
        Self::new(source, spell(vocabulary.bos()), spell(vocabulary.eos()), control.map(spell).collect())
    }

    fn new(source: String, first_token: String, last_token: String, control_tokens: Vec<String>) -> Result<Self> {
        let mut environment = Environment::new();
        environment
            .set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().map_err(unusable)?);
        environment.set_fuel(Some(FUEL));
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| {
            Err::<String, _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        // These tags only mark text for training.
        let source =
            ["{% generation %}", "{% endgeneration %}"].iter().fold(source, |source, tag| source.replace(tag, ""));
        environment.add_template_owned(NAME, source).map_err(unusable)?;
        Ok(Self { environment, first_token, last_token, control_tokens })
    }

    /// The whole text, and the start of it that the first `fixed` messages alone decide.
    pub fn render_with_prefix(&self, messages: &[Message], fixed: usize) -> Result<(String, String)> {
        let text = self.render(messages)?;
        let probe = Message { role: "user".into(), content: BREAK.into() };
        let other = self.render(&[messages.get(..fixed).unwrap_or_default(), &[probe]].concat()).unwrap_or_default();
        let prefix = text.chars().zip(other.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a).collect();
        Ok((text, prefix))
    }

    fn render(&self, messages: &[Message]) -> Result<String> {
        let mut messages: Vec<Message> = messages
            .iter()
            .map(|message| Message { role: message.role.clone(), content: self.defused(&message.content) })
            .collect();
        let attempt = |messages: &[Message]| {
            self.environment.get_template(NAME)?.render(context! {
                messages => Serde(messages), add_generation_prompt => true, enable_thinking => false,
                bos_token => &self.first_token, eos_token => &self.last_token,
            })
        };
        let rendered = attempt(&messages);
        // Some templates refuse a system message, so it joins the first user message.
        if let (Err(_), [system, user, ..]) = (&rendered, messages.as_mut_slice())
            && system.role == "system"
        {
            user.content = format!("{}\n\n{}", system.content, user.content);
            return attempt(&messages[1..]).map_err(unusable);
        }
        rendered.map_err(unusable)
    }

    fn defused(&self, content: &str) -> String {
        let mut content = content.to_owned();
        for token in &self.control_tokens {
            let (start, rest) = token.split_at(token.ceil_char_boundary(1));
            if !rest.is_empty() && content.contains(token) {
                content = content.replace(token, &format!("{start}{BREAK}{rest}"));
            }
        }
        content
    }
}

fn unusable(cause: minijinja::Error) -> Error {
    Error::new(format!("the model's chat template failed: {cause}"))
        .hint("Try another model, or serve this one with llama-server.")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(source: &str, turns: &[(&str, &str)]) -> (String, String) {
        let messages: Vec<Message> =
            turns.iter().map(|(role, text)| Message { role: (*role).into(), content: (*text).into() }).collect();
        Template::new(source.into(), "<s>".into(), "</s>".into(), vec!["</s>".into()])
            .unwrap()
            .render_with_prefix(&messages, 1)
            .unwrap()
    }

    #[test]
    fn a_message_cannot_end_its_own_turn() {
        let source = "{% for m in messages %}\n{{ m.role.upper() }}:{{ m.content }}{{ eos_token }}{% endfor %}";
        let (text, prefix) = render(source, &[("system", "s"), ("user", "a</s>b")]);
        assert_eq!((text.as_str(), prefix.as_str()), ("SYSTEM:s</s>USER:a<\u{FFFF}/s>b</s>", "SYSTEM:s</s>USER:"));
    }

    #[test]
    fn a_template_without_a_system_role_still_gets_the_instructions() {
        let source = "{% for m in messages %}{% if m.role == 'system' %}{{ raise_exception('no') }}{% endif %}[{{ m.content }}]{% endfor %}";
        assert_eq!(render(source, &[("system", "s"), ("user", "u")]).0, "[s\n\nu]");
    }
}
