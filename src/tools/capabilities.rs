//! The tools that are off until the owner sets them up: the web, images, the screen, plans and questions.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Invalid, Spec, Tool, extensions, typed};
use crate::config::settings::Settings;
use crate::files::find::Query;
use crate::gate::Inquiry;
use crate::prompts::Prompts;
use crate::screen;

pub const WEB_SEARCH: &str = "web_search";
pub const WEB_FETCH: &str = "web_fetch";
pub const COMPUTER: &str = "computer";

#[derive(Debug)]
pub enum Capability {
    Search(Lookup),
    Fetch(Fetch),
    View(View),
    Generate(Generate),
    Computer(screen::Step),
    Plan(Vec<Task>),
    Ask(Vec<Inquiry>),
    /// Only harnesses offer it, since the shell does the same.
    Find(Option<String>, Query),
}

#[derive(Debug, Deserialize)]
pub struct Lookup {
    pub query: String,
}

#[derive(Debug, Deserialize)]
pub struct Fetch {
    pub url: String,
    /// In bytes of the readable text.
    pub offset: Option<usize>,
}

#[derive(Debug, Deserialize)]
pub struct View {
    pub path: String,
}

#[derive(Debug, Deserialize)]
pub struct Generate {
    pub prompt: String,
    pub path: String,
    pub size: Option<String>,
}

/// One line of the model's plan.
#[derive(Debug, Clone, Deserialize, Serialize)]
pub struct Task {
    pub step: String,
    pub status: Progress,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    Pending,
    #[serde(rename = "in_progress")]
    Begun,
    #[serde(alias = "done")]
    Completed,
}

impl Task {
    pub fn line(&self) -> String {
        let mark = match self.status {
            Progress::Pending => ' ',
            Progress::Begun => '>',
            Progress::Completed => 'x',
        };
        format!("[{mark}] {}", crate::text::summary(&self.step, 300))
    }
}

pub(super) fn offered(settings: &Settings, prompts: &Prompts) -> Vec<Spec> {
    let is_on = |name: &str| settings.tools.switch(name) == Some(true);
    let spec = |name: &str, required: usize, fields: &[(&str, &str)]| Spec::new(prompts, name, required, fields, &[]);
    let (text, number, mut all) = ("string", "integer", Vec::new());
    if settings.search_service().is_some() {
        all.push(spec(WEB_SEARCH, 1, &[("query", text)]));
    } else if settings.search_folder().is_some() {
        let description = prompts.get("tool-web_search-folder").into();
        all.push(Spec { description, ..spec(WEB_SEARCH, 1, &[("query", text)]) });
    }
    if settings.fetches() {
        all.push(spec(WEB_FETCH, 1, &[("url", text), ("offset", number)]));
    }
    if settings.tools.switch("view_image").unwrap_or(settings.features.get("view_image") == Some(&Value::Bool(true))) {
        all.push(spec("view_image", 1, &[("path", text)]));
    }
    if settings.images.generate.is_some() && settings.tools.allows("generate_image") {
        all.push(spec("generate_image", 2, &[("prompt", text), ("path", text), ("size", text)]));
    }
    if is_on(COMPUTER) {
        let fields = [("action", text), ("x", number), ("y", number), ("text", text), ("amount", number)];
        all.push(spec(COMPUTER, 1, &fields).with("action", json!({"type": text, "enum": screen::ACTIONS})));
    }
    if is_on("update_plan") {
        let status = json!({"type": text, "enum": ["pending", "in_progress", "completed"]});
        let plan = list_of(json!({"step": {"type": text}, "status": status}), &["step", "status"]);
        all.push(spec("update_plan", 1, &[("plan", "array")]).with("plan", plan));
    }
    if is_on("request_user_input") {
        let options = list_of(json!({"label": {"type": text}, "description": {"type": text}}), &["label"]);
        let questions = list_of(json!({"question": {"type": text}, "options": options}), &["question"]);
        all.push(spec("request_user_input", 1, &[("questions", "array")]).with("questions", questions));
    }
    all
}

fn list_of(properties: Value, required: &[&str]) -> Value {
    json!({"type": "array", "items": {"type": "object", "properties": properties, "required": required}})
}

impl Spec {
    fn with(mut self, field: &str, schema: Value) -> Self {
        self.parameters["properties"][field] = schema;
        self
    }
}

pub(super) fn parse(name: &str, mut arguments: Value) -> Result<Tool, Invalid> {
    let capability = match name {
        WEB_SEARCH => Capability::Search(typed(arguments)?),
        WEB_FETCH => Capability::Fetch(typed(arguments)?),
        "view_image" => Capability::View(typed(arguments)?),
        "generate_image" => Capability::Generate(typed(arguments)?),
        COMPUTER => Capability::Computer(typed(arguments)?),
        "update_plan" => Capability::Plan(typed(arguments["plan"].take())?),
        "request_user_input" => Capability::Ask(typed(arguments["questions"].take())?),
        "find_files" => Capability::Find(typed(arguments["path"].take())?, typed(arguments)?),
        _ => return extensions::parse(name, arguments),
    };
    Ok(Tool::Capability(capability))
}
