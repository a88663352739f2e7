//! Fits the model's commands to this system's shell and userland, before hooks, rules or the user see them.

use serde_json::Value;

use super::Agent;
use super::calls::CallResult;
use crate::config::harness;
use crate::error::{Error, Result};
use crate::gate::Ticket;
use crate::sandbox::{Command, IN_TEMP};
use crate::tools::{self, Shell};

const ADAPTED_FROM: &str = "adapted_from";

impl Agent<'_> {
    /// Says where the settings do not suit the model.
    pub(super) fn check_fit(&mut self, code_blocks: bool) -> Result<()> {
        if code_blocks && self.platform.has_powershell() && !cfg!(windows) {
            return Err(Error::new("a model that writes code blocks cannot use PowerShell here")
                .hint("Remove `shell` from the settings, or use a model with tool calls."));
        }
        let Some(name) = self.config.settings.harness.as_deref().filter(|_| self.harness.is_some()) else {
            return Ok(());
        };
        match harness::stand_in(&self.config.home, name) {
            _ if code_blocks => {
                self.warn_once(&format!("the harness `{name}` is unused, as this model calls no tools"))
            }
            Some(nearest) => {
                self.warn_once(&format!("there is no harness `{name}` here; the nearest, `{nearest}`, is used"))
            }
            None => Ok(()),
        }
    }

    /// Rewrites a `shell` call where the meaning stays the same. Returns hints for what could not be.
    pub(super) fn fit_to_platform(&self, arguments: &mut Value) -> Result<Vec<String>> {
        let Some(arguments) = arguments.as_object_mut() else { return Ok(Vec::new()) };
        arguments.remove(ADAPTED_FROM);
        let Some(written) = arguments.get("command").and_then(Value::as_str).map(str::to_owned) else {
            return Ok(Vec::new());
        };
        let fitted = self.platform.fit(&written)?;
        if let Some(script) = fitted.script {
            arguments.extend([("command".into(), script.into()), (ADAPTED_FROM.into(), written.into())]);
        }
        Ok(fitted.hints)
    }

    pub(super) fn explain_fit(&self, ticket: &Ticket, hints: &[String], result: &mut CallResult) {
        if result.refused || ticket.tool != tools::SHELL {
            return;
        }
        if let (Some(command), true) =
            (ticket.arguments["command"].as_str(), ticket.arguments[ADAPTED_FROM].is_string())
        {
            result.text = self.prompts.fill("result-adapted", &[("command", &command), ("result", &result.text)]);
        }
        if !hints.is_empty() {
            result.text = self.prompts.fill("result-hinted", &[("result", &result.text), ("hints", &hints.join("\n"))]);
        }
    }

    /// It reports to its makers unless told not to, and crashes if it cannot make its folders in a read-only home.
    fn for_powershell(&self) -> Vec<(String, String)> {
        const FOLDERS: [(&str, &str); 3] =
            [("XDG_CACHE_HOME", ".cache"), ("XDG_CONFIG_HOME", ".config"), ("XDG_DATA_HOME", ".local/share")];
        if !self.platform.has_powershell() {
            return Vec::new();
        }
        let is_lacking = |(variable, usual): &(&str, &str)| {
            let folder = std::env::var_os(variable).map_or_else(|| self.resolve(&format!("~/{usual}")), Into::into);
            cfg!(unix) && !self.gate.policy.is_full_access() && !folder.join("powershell").is_dir()
        };
        let moved = FOLDERS.into_iter().filter(is_lacking).map(|(variable, _)| (variable, IN_TEMP));
        moved.chain([("POWERSHELL_TELEMETRY_OPTOUT", "1")]).map(|(name, value)| (name.into(), value.into())).collect()
    }

    pub(super) fn command_for(&self, shell: &Shell) -> Command {
        let argv = self.platform.shell.iter().chain([&shell.command]).cloned().collect();
        Command {
            adapted_from: shell.adapted_from.clone(),
            variables: self.display.iter().flat_map(|it| it.variables.clone()).chain(self.for_powershell()).collect(),
            ..Command::new(argv, self.resolve(shell.workdir.as_deref().unwrap_or_default()))
        }
    }
}
