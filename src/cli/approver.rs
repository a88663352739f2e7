//! Asks the person at the terminal.

use std::io::{self, IsTerminal};
use std::pin::Pin;
use std::time::Duration;

use super::console;
use crate::cancel::Cancel;
use crate::gate::Inquiry;
use crate::gate::approval::{Answer, Approver, Question};
use crate::os;
use crate::text::shorten_blanks;

const KEY_INTERVAL: Duration = Duration::from_millis(20);

pub struct Terminal(Cancel);

impl Terminal {
    /// Commands never hold this terminal, so only a person can answer.
    /// Without a terminal it is yes, since whoever started the run named what is to be confirmed.
    pub async fn confirms(question: &str, cancel: &Cancel) -> bool {
        let is_yes = |typed: String| ["y", "yes"].contains(&typed.to_lowercase().as_str());
        Self::if_present(cancel).is_none() || Self(cancel.clone()).line(question).await.is_some_and(is_yes)
    }

    async fn line(&self, prompt: &str) -> Option<String> {
        // What was typed before the question was shown is not an answer to it.
        os::discard_typed_input();
        console::raw_note(prompt);
        Some(self.0.or(read_line()).await?.trim().to_owned())
    }

    pub fn if_present(cancel: &Cancel) -> Option<Box<dyn Approver>> {
        (io::stdin().is_terminal() && io::stderr().is_terminal()).then(|| Box::new(Self(cancel.clone())) as _)
    }
}

impl Approver for Terminal {
    fn who(&self) -> String {
        format!("the user at the terminal ({})", os::user())
    }

    fn ask<'a>(&'a mut self, question: &'a Question) -> Pin<Box<dyn Future<Output = Answer> + 'a>> {
        Box::pin(async move {
            console::note(&describe(question));
            loop {
                let prompt = if question.rules.is_empty() { "Allow? [y/a/N] " } else { "Allow? [y/a/p/N] " };
                match self.line(prompt).await.unwrap_or_default().to_lowercase().as_str() {
                    "y" | "yes" => return Answer::Once,
                    "a" => return Answer::Session,
                    "p" if !question.rules.is_empty() => return Answer::Always,
                    "" | "n" | "no" | "d" => return Answer::No,
                    _ => {}
                }
            }
        })
    }

    fn inquire<'a>(&'a mut self, questions: &'a [Inquiry]) -> Pin<Box<dyn Future<Output = Vec<String>> + 'a>> {
        Box::pin(async move {
            let mut answers = Vec::new();
            for inquiry in questions {
                console::note(&format!("The model asks: {}", inquiry.question));
                for (number, option) in (1..).zip(&inquiry.options) {
                    console::note(format!("  {number}. {}  {}", option.label, option.description).trim_end());
                }
                match self.line("Your answer: ").await.filter(|typed| !typed.is_empty()) {
                    Some(typed) => answers.push(inquiry.answer_for(&typed)),
                    None => break,
                }
            }
            answers
        })
    }
}

fn describe(question: &Question) -> String {
    let mut lines = vec!["Approval needed".to_owned()];
    lines.extend(shorten_blanks(&question.subject).lines().map(|line| format!("  | {line}")));
    lines.extend(question.reasons.iter().map(|reason| format!("  Why: {}", reason.replace('\n', "\\n"))));
    lines.push("  y: this once   a: for the rest of this run   n: no".into());
    lines.extend(question.rules.iter().map(|rule| format!("  p: always, by saving {rule}")));
    lines.join("\n")
}

/// Polls, so that background commands and the proxy keep going meanwhile.
async fn read_line() -> String {
    let mut line = [0; 256];
    loop {
        match os::read_input(&mut line, Duration::ZERO) {
            Ok(None) => tokio::time::sleep(KEY_INTERVAL).await,
            read => return String::from_utf8_lossy(&line[..read.ok().flatten().unwrap_or(0)]).into_owned(),
        }
    }
}
