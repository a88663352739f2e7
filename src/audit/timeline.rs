//! Words each entry for a person. The terminal, the report and the search index all draw on this.

use serde::Serialize;
use serde_json::Value;

use crate::ledger::{Entry, Kind};
use crate::text;

#[derive(Debug, Clone, Serialize)]
pub struct Step {
    pub seq: u64,
    pub time: String,
    pub kind: Kind,
    pub title: String,
    pub body: String,
    /// A file, or a command's folder.
    pub path: Option<String>,
    pub host: Option<String>,
    pub tone: Tone,
    /// The body is for those who ask, since another step shows what matters in it.
    #[serde(skip)]
    pub folded: bool,
    #[serde(skip)]
    pub is_diff: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    /// The person's request, and the answer.
    Main,
    Plain,
    Routine,
    Warning,
    Refusal,
}

/// An entry's data, read leniently, since a later release may have written it.
#[derive(Clone, Copy)]
struct Fields<'a>(&'a Value);

impl Fields<'_> {
    fn get(self, pointer: &str) -> Option<String> {
        match self.0.pointer(&format!("/{pointer}"))? {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        }
    }

    fn text(self, pointer: &str) -> String {
        self.get(pointer).unwrap_or_default()
    }

    fn list(self, name: &str) -> Vec<String> {
        self.0[name].as_array().into_iter().flatten().filter_map(|item| Some(item.as_str()?.to_owned())).collect()
    }

    /// A "label: value" line for each of these that is there.
    fn lines(self, labelled: &[(&str, &str)]) -> String {
        labelled.iter().filter_map(|(label, pointer)| Some(format!("{label}: {}\n", self.get(pointer)?))).collect()
    }
}

impl Step {
    pub fn of(entry: &Entry) -> Self {
        let data = Fields(&entry.data);
        let mut step = Self {
            seq: entry.seq,
            time: entry.time.clone(),
            kind: entry.kind,
            title: String::new(),
            body: String::new(),
            path: None,
            host: None,
            tone: Tone::Plain,
            folded: false,
            is_diff: false,
        };
        (step.title, step.body) = match entry.kind {
            Kind::Session => step.run(data),
            Kind::Message | Kind::Reply | Kind::Request | Kind::Compaction | Kind::Turn => step.conversation(data),
            Kind::Action if entry.data["patch"].is_string() => step.patch(data),
            Kind::Action => step.action(data),
            Kind::Hook | Kind::Approval | Kind::Decision => step.judgement(data),
            Kind::Result => step.result(data),
            Kind::Connection => step.connection(data),
            _ => step.other(data),
        };
        if let Some(count) = entry.data["masked"].as_u64() {
            step.title += &format!(" ({} masked)", text::count(count, "secret"));
        }
        if entry.data["inherited"] == true {
            (step.title, step.tone) = (format!("From the earlier session: {}", step.title), Tone::Routine);
        }
        // A title is one line, so that outside text cannot pose as a step of its own.
        step.title = step.title.replace('\n', "\\n");
        step
    }

    fn run(&mut self, data: Fields<'_>) -> (String, String) {
        let mode = data.text("policy/mode");
        (self.path, self.tone) = (data.get("cwd"), if mode == "unprotected" { Tone::Warning } else { Tone::Plain });
        let details = data.lines(&[
            ("Model", "model"),
            ("Provider", "provider"),
            ("Server", "model_details/server"),
            ("Sandbox", "policy/mode"),
            ("Profile", "policy/profile"),
            ("Network", "policy/network"),
            ("Approvals", "approval_policy"),
            ("Managed policy", "managed"),
            ("Policy digest", "managed_sha256"),
            ("Forked from", "forked_from/session"),
            ("Imported from", "imported_from/file"),
            ("Version", "binary/version"),
            ("Binary", "binary/sha256"),
        ]);
        (format!("Started `{}` in {}", data.text("source"), data.text("cwd")), details)
    }

    fn conversation(&mut self, data: Fields<'_>) -> (String, String) {
        let (role, status) = (data.text("role"), data.text("status"));
        let (title, body, tone) = match (self.kind, role.as_str(), status.as_str()) {
            (Kind::Message, "user" | "steering", _) => {
                let images =
                    data.0["images"].as_array().map(|all| format!(", with {}", text::count(all.len(), "image")));
                (format!("The user asked{}", images.unwrap_or_default()), data.text("text"), Tone::Main)
            }
            (Kind::Message, ..) => (format!("The model was told ({role})"), data.text("text"), Tone::Routine),
            (Kind::Request, ..) => {
                let size = text::size(data.0["bytes"].as_u64().unwrap_or(0));
                (format!("Request {} to the model, {size}", data.text("number")), String::new(), Tone::Routine)
            }
            (Kind::Reply, ..) => {
                let calls = data.0["calls"].as_array().into_iter().flatten().map(Fields);
                let calls = calls.map(|call| format!("{}({})", call.text("name"), call.text("arguments")));
                let parts: Vec<String> =
                    ["reasoning", "text"].map(|name| data.text(name)).into_iter().chain(calls).collect();
                let body = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n");
                ("The model replied".into(), body, Tone::Routine)
            }
            (Kind::Compaction, ..) => ("The conversation was summarised".into(), data.text("text"), Tone::Plain),
            (_, _, "completed") => ("The answer".into(), data.text("answer"), Tone::Main),
            (_, _, "failed") => ("The turn failed".into(), data.text("error"), Tone::Warning),
            _ => (format!("The turn was {status}"), String::new(), Tone::Warning),
        };
        (self.tone, self.folded) = (tone, tone == Tone::Routine);
        (title, body)
    }

    fn action(&mut self, data: Fields<'_>) -> (String, String) {
        self.path = data.get("path").or(data.get("cwd")).or(data.get("model"));
        let (path, operation) = (self.path.clone().unwrap_or_default(), data.get("operation"));
        self.folded = operation.is_some();
        match (operation.as_deref(), data.list("argv").as_slice()) {
            (Some("read"), _) => (format!("Read {path}"), String::new()),
            (Some("write"), _) => (format!("Write {path}"), data.text("content")),
            (Some("edit"), _) => {
                let more = data.0["more"].as_array().into_iter().flatten().map(|pair| [&pair[0], &pair[1]]);
                let edits = [[&data.0["old"], &data.0["new"]]].into_iter().chain(more);
                let edits = edits.map(|pair| pair.map(|text| text.as_str().unwrap_or_default()));
                let edits: Vec<String> = edits.map(|[old, new]| format!("Replace:\n{old}\nWith:\n{new}")).collect();
                (format!("Edit {path}"), edits.join("\n"))
            }
            (Some("append"), _) => (format!("Append to {path}"), data.text("content")),
            (Some("view"), _) => (format!("Look at {path}"), String::new()),
            (Some("save"), _) => (format!("Save an image as {path}"), String::new()),
            (Some("find"), _) => (format!("Search {path}"), data.0["query"].to_string()),
            (_, [.., script]) if data.text("tool") == "shell" => (format!("Run in {path}"), script.clone()),
            (_, argv @ [_, ..]) => (
                format!("Run in {path}"),
                shlex::try_join(argv.iter().map(String::as_str)).unwrap_or_else(|_| argv.join(" ")),
            ),
            _ if data.get("chars").is_some() => {
                (format!("Type into command {}", data.text("session_id")), data.text("chars"))
            }
            _ if data.get("url").is_some() => ("Fetch".into(), data.text("url")),
            _ if data.get("query").is_some() => (format!("Search {}", data.text("folder")), data.text("query")),
            _ if data.get("task").is_some() => {
                (format!("Ask {} to {}", data.text("server"), data.text("task")), data.text("input"))
            }
            _ if data.0["step"].is_object() => {
                let screen = if data.0["desktop"] == true { "real desktop" } else { "private display" };
                (format!("Use the {screen}"), data.0["step"].to_string())
            }
            _ if data.get("server").is_some() => (
                format!("Send {} to the MCP server {}", data.text("method"), data.text("server")),
                data.0["params"].to_string(),
            ),
            _ if data.get("memory").is_some() => ("Remember".into(), data.text("memory")),
            _ if data.get("model").is_some() => (format!("Load the model {path}"), String::new()),
            _ => (format!("Use {}", data.text("tool")), data.0.to_string()),
        }
    }

    /// The body names every path, so that a search finds a patch that was refused too.
    fn patch(&mut self, data: Fields<'_>) -> (String, String) {
        let files = data.0["files"].as_object().into_iter().flatten();
        let paths: Vec<String> = files.map(|(_, file)| Fields(file).text("path")).collect();
        (self.path, self.folded) = (paths.first().cloned(), true);
        let title = format!("Patch {}", text::summary(&paths.join(", "), 400));
        (title, format!("{}\n{}", paths.join("\n"), data.text("patch")))
    }

    fn judgement(&mut self, data: Fields<'_>) -> (String, String) {
        let (by, verdict) = (data.text("by"), data.get("verdict").unwrap_or_else(|| data.text("answer")));
        self.tone = match verdict.as_str() {
            "deny" | "no" | "block" | "stop" => Tone::Refusal,
            "failed" => Tone::Warning,
            "started" | "pass" => Tone::Routine,
            _ => Tone::Plain,
        };
        let why = data.lines(&[("Reason", "reason"), ("Set at", "origin")]);
        match (self.kind, verdict.as_str()) {
            (Kind::Hook, "started") => {
                (format!("The {} hook started", data.text("event")), data.lines(&[("Command", "command")]) + &why)
            }
            (Kind::Hook, _) => (
                format!("The {} hook's verdict: {verdict}", data.text("event")),
                data.lines(&[("Reason", "reason")]) + &data.text("output"),
            ),
            (Kind::Approval, _) => {
                let answer = match verdict.as_str() {
                    "no" => "Refused",
                    "once" => "Approved once",
                    "session" => "Approved for the run",
                    _ => "Approved for good",
                };
                (format!("{answer} by {by}"), [data.list("reasons"), data.list("rules")].concat().join("\n"))
            }
            (_, "allow") => (format!("Allowed by {by}"), why),
            _ => (format!("Denied by {by}"), why),
        }
    }

    fn result(&mut self, data: Fields<'_>) -> (String, String) {
        self.path = data.get("path");
        if data.0["failed"] == true {
            self.tone = Tone::Warning;
        }
        if let Some(status) = data.get("status") {
            let ending = match status.as_str() {
                "exited" => format!("Exit code {}", data.text("exit_code")),
                "running" => "Still running".into(),
                other => format!("Ended: {}", other.replace('_', " ")),
            };
            let which = data.get("session_id").map(|number| format!(", command {number}")).unwrap_or_default();
            return (ending + &which, data.get("output").unwrap_or_else(|| data.text("text")));
        }
        self.is_diff = data.get("diff").is_some();
        self.folded = !self.is_diff && self.path.is_some();
        match (data.get("diff"), &self.path) {
            // One of a patch's files.
            (diff, Some(path)) if data.get("call_id").is_none() => {
                let verb = match data.text("text").split(' ').next() {
                    Some("A") => "Created",
                    Some("D") => "Deleted",
                    _ => "Changed",
                };
                (format!("{verb} {path}"), diff.unwrap_or_default())
            }
            (Some(diff), Some(path)) => (format!("Changed {path}"), diff),
            _ => (if self.tone == Tone::Warning { "Failed" } else { "Done" }.into(), data.text("text")),
        }
    }

    fn connection(&mut self, data: Fields<'_>) -> (String, String) {
        let (purpose, denied) = (data.text("purpose"), data.text("verdict") == "deny");
        self.host = data.get("host").filter(|host| !host.is_empty());
        self.tone = match purpose.as_str() {
            _ if denied => Tone::Refusal,
            "model" => Tone::Routine,
            _ => Tone::Plain,
        };
        let place =
            self.host.as_ref().map_or_else(|| data.text("path"), |host| format!("{host}:{}", data.text("port")));
        let title = format!("{} to {place} ({purpose})", if denied { "Blocked a connection" } else { "Connection" });
        (title, data.lines(&[("Reason", "reason"), ("Set at", "origin")]))
    }

    fn other(&mut self, data: Fields<'_>) -> (String, String) {
        let (title, tone) = match self.kind {
            Kind::Notice => ("Warning".into(), Tone::Warning),
            // What was torn is not content, so it is neither shown nor searched.
            Kind::Recovery => ("A write that a crash cut off was set aside".into(), Tone::Warning),
            Kind::Restart => ("The catalog was found cut or removed".into(), Tone::Refusal),
            Kind::Watermark => ("The watermark was begun".into(), Tone::Routine),
            Kind::Head => {
                (format!("Session {} reached entry {}", data.text("session"), data.text("seq")), Tone::Routine)
            }
            Kind::Erasure => (format!("Session {} was erased", data.text("session")), Tone::Warning),
            Kind::Revocation => {
                (format!("{} is void from entry {}", data.text("key"), data.text("from")), Tone::Warning)
            }
            Kind::Key => ("A new agent key".into(), Tone::Plain),
            Kind::Label => ("The owner labelled the session".into(), Tone::Plain),
            Kind::Consent => ("The owner accepted the first screen".into(), Tone::Plain),
            Kind::Setting => ("The owner changed a setting".into(), Tone::Plain),
            Kind::Errand => ("The owner had this done".into(), Tone::Plain),
            Kind::Command => ("The owner ran".into(), Tone::Main),
            Kind::Snapshot if data.0["covered"] == false => {
                (format!("No snapshot was taken of {}", data.text("folder")), Tone::Plain)
            }
            Kind::Snapshot => (format!("The turn changed {}", data.text("folder")), Tone::Plain),
            Kind::Undo => (format!("The owner took back all from entry {} on", data.text("entry")), Tone::Main),
            Kind::Redo => (format!("The owner took back the undo at entry {}", data.text("entry")), Tone::Main),
            Kind::Preview if data.0["kept"] == true => ("The owner kept the preview".into(), Tone::Main),
            Kind::Preview => ("The owner discarded the preview".into(), Tone::Main),
            Kind::Delegation => {
                let way = if data.0["sent"] == true { "To" } else { "From" };
                return (format!("{way} the subagent {}", data.text("session")), data.text("text"));
            }
            Kind::Change => (format!("A new version of {}", data.text("file")), Tone::Plain),
            Kind::Transfer => (format!("The whole agent was {}ed", data.text("direction")), Tone::Warning),
            kind => (format!("{kind:?}"), Tone::Plain),
        };
        (self.tone, self.path) = (tone, data.get("folder"));
        let all: Vec<&str> = data.0.as_object().into_iter().flatten().map(|(name, _)| name.as_str()).collect();
        let body = match self.kind {
            Kind::Notice | Kind::Command => data.text("text"),
            Kind::Snapshot | Kind::Undo | Kind::Redo | Kind::Preview => {
                Fields(&data.0["changed"]).list("names").join("\n")
            }
            Kind::Key => data.lines(&[("Agent", "agent"), ("Owner", "owner")]),
            Kind::Recovery | Kind::Head | Kind::Erasure | Kind::Revocation => String::new(),
            _ => data.lines(&all.into_iter().map(|name| (name, name)).collect::<Vec<_>>()),
        };
        (title, body)
    }

    /// The body's lines, with the middle left out past `most`, and each cut at `width` bytes.
    pub fn lines(&self, most: usize, width: usize) -> Vec<String> {
        let (total, half) = (self.body.lines().count(), most / 2);
        let cut = |line: &str| match text::head(line, width) {
            start if start.len() < line.len() => {
                format!("{start}[… {} more]", text::size((line.len() - start.len()) as u64))
            }
            whole => whole.to_owned(),
        };
        if total <= most {
            return self.body.lines().map(cut).collect();
        }
        let gap = format!("[… {} left out]", text::count(total - 2 * half, "line"));
        self.body
            .lines()
            .take(half)
            .map(cut)
            .chain([gap])
            .chain(self.body.lines().skip(total - half).map(cut))
            .collect()
    }

    /// Whether a short view may leave out part of the body. What ran or changed is never left out.
    pub fn may_be_cut(&self) -> bool {
        self.kind != Kind::Action || self.folded
    }
}
