//! The model's own questions to the user. An answer is information, and grants nothing.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Deserialize, Serialize)]
pub struct Inquiry {
    pub id: Option<String>,
    pub header: Option<String>,
    pub question: String,
    #[serde(default)]
    pub options: Vec<Suggestion>,
}

#[derive(Debug, Clone, Deserialize, Serialize)]
pub struct Suggestion {
    pub label: String,
    #[serde(default)]
    pub description: String,
}

impl Inquiry {
    /// What its answer is filed under, when it stands at `index`.
    pub fn key(&self, index: usize) -> String {
        self.id.clone().unwrap_or_else(|| format!("question_{}", index + 1))
    }

    /// What the user typed, or the option whose number it is.
    pub fn answer_for(&self, typed: &str) -> String {
        let picked = typed.trim().parse::<usize>().ok().and_then(|number| self.options.get(number.checked_sub(1)?));
        picked.map_or_else(|| typed.trim().to_owned(), |option| option.label.clone())
    }
}
