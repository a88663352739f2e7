//! Combines flags from before and after a subcommand. Lists add up, and otherwise the later one wins.

use super::args::{LocalServer, Protection, RunFlags, Settings, Shared};
use crate::config::Overrides;
use crate::config::settings::SandboxMode;
use crate::sandbox::policy::Choices;

impl Settings {
    pub fn extend(&mut self, later: Self) {
        self.config.extend(later.config);
        self.enable.extend(later.enable);
        self.disable.extend(later.disable);
        self.profile = later.profile.or(self.profile.take());
        self.cd = later.cd.or(self.cd.take());
        self.ignore_rules |= later.ignore_rules;
        self.dangerously_bypass_hook_trust |= later.dangerously_bypass_hook_trust;
        self.strict_config |= later.strict_config;
        self.ignore_user_config |= later.ignore_user_config;
    }
}

impl Protection {
    pub fn extend(&mut self, later: Self) {
        self.add_dir.extend(later.add_dir);
        self.ask_for_approval = later.ask_for_approval.or(self.ask_for_approval.take());
        if later.sandbox.is_some()
            || later.permissions.is_some()
            || later.yolo
            || later.unprotected
            || later.approve_for_me
        {
            (self.sandbox, self.permissions) = (later.sandbox, later.permissions);
            (self.yolo, self.unprotected, self.approve_for_me) = (later.yolo, later.unprotected, later.approve_for_me);
        }
    }

    pub fn choices(&self) -> Choices<'_> {
        Choices { added: &self.add_dir, unprotected: self.unprotected, ..Choices::default() }
    }
}

impl Shared {
    pub fn extend(&mut self, later: Self) {
        self.image.extend(later.image);
        self.model = later.model.or(self.model.take());
        self.local_provider = later.local_provider.or(self.local_provider.take());
        self.oss |= later.oss;
        self.search |= later.search;
        self.protection.extend(later.protection);
        self.settings.extend(later.settings);
    }

    pub fn add_server(&mut self, later: LocalServer) {
        self.extend(Self { oss: later.oss, local_provider: later.local_provider, ..Self::default() });
    }

    /// Whether it is left to us to find the local server.
    pub fn seeks_server(&self) -> bool {
        self.oss && self.local_provider.is_none()
    }

    pub fn overrides(&self) -> Overrides {
        let (settings, protection) = (&self.settings, &self.protection);
        let mode = protection.sandbox.or(protection.yolo.then_some(SandboxMode::DangerFullAccess));
        let mode = mode.or(protection.approve_for_me.then_some(SandboxMode::WorkspaceWrite));
        let flags = [
            ("model", serde_json::json!(self.model)),
            ("model_provider", serde_json::json!(self.local_provider)),
            ("approval_policy", serde_json::json!(protection.ask_for_approval)),
            ("default_permissions", serde_json::json!(protection.permissions)),
            ("sandbox_mode", serde_json::json!(mode)),
            ("web_search", serde_json::json!(self.search.then_some("live"))),
        ];
        let switch = |names: &[String], on: bool| names.iter().map(|name| (name.clone(), on)).collect::<Vec<_>>();
        Overrides {
            cwd: settings.cd.clone(),
            profile: settings.profile.clone(),
            assignments: settings.config.clone(),
            flags: flags.into_iter().filter(|(_, value)| !value.is_null()).collect(),
            features: [switch(&settings.enable, true), switch(&settings.disable, false)].concat(),
            local_server: self.seeks_server(),
            ignore_user_config: settings.ignore_user_config,
            ignore_rules: settings.ignore_rules,
            bypass_hook_trust: settings.dangerously_bypass_hook_trust,
            strict: settings.strict_config,
        }
    }
}

impl RunFlags {
    pub fn extend(&mut self, later: Self) {
        self.output_last_message = later.output_last_message.or(self.output_last_message.take());
        self.output_schema = later.output_schema.or(self.output_schema.take());
        self.color = later.color.or(self.color);
        self.timeout = later.timeout.or(self.timeout);
        self.source = later.source.or(self.source);
        self.json |= later.json;
        self.ephemeral |= later.ephemeral;
        self.preview |= later.preview;
        self.yes |= later.yes;
        self.verify |= later.verify;
        self.speak |= later.speak;
        self.audio = later.audio.or(self.audio.take());
        self.speak_to = later.speak_to.or(self.speak_to.take());
        self.shared.extend(later.shared);
    }
}
