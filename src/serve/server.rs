//! What the owner started, and how a client's wishes become settings within that.

use std::path::PathBuf;

use super::rpc::Bounds;
use super::wishes::{self, Wishes};
use crate::cancel::Cancel;
use crate::config::settings::{ApprovalPolicy, Forwarded, SandboxMode};
use crate::config::{self, Config, Overrides};
use crate::error::Result;
use crate::front::{console, sessions};
use crate::gate::approval;
use crate::home::{self, Home};
use crate::ledger::index::Summary;
use crate::model::choice::{self, Choice};
use crate::model::local;
use crate::prompts::Prompts;
use crate::sandbox::RunFolder;
use crate::sandbox::policy::{Choices, Policy};
use crate::supply::pin;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FrontEnd {
    Acp,
    App,
    Mcp,
}

impl FrontEnd {
    pub fn name(self) -> &'static str {
        ["acp", "app-server", "mcp-server"][self as usize]
    }
}

/// What the command line decides.
pub struct Launch {
    pub overrides: Overrides,
    pub added: Vec<PathBuf>,
    pub unprotected: bool,
    pub yolo: bool,
}

pub struct Server {
    pub front_end: FrontEnd,
    pub home: Home,
    /// Where a conversation works unless its client says otherwise.
    pub folder: PathBuf,
    pub stop: Cancel,
    pub(super) launch: Launch,
    pub(super) bounds: Bounds,
    /// No conversation is opened whose commands could get at it.
    pub(super) socket: Option<PathBuf>,
    /// So that `interpreter stop` finds this process.
    _run: RunFolder,
}

/// Settings that have been found to work together.
pub struct Setting {
    pub config: Config,
    pub choice: Choice,
    pub policy: Policy,
    pub prompts: Prompts,
    pub wishes: Wishes,
}

impl Setting {
    pub fn approval(&self) -> ApprovalPolicy {
        self.config.settings.approval_policy.unwrap_or(ApprovalPolicy::Never)
    }
}

impl Server {
    /// `config` is what `launch` alone gives. The caller has checked that this front end may be used.
    pub fn new(front_end: FrontEnd, mut launch: Launch, config: &Config, stop: Cancel) -> Result<Self> {
        pin::enforce(config, None)?;
        config.warnings.iter().for_each(|warning| console::warning(warning));
        // Or they would move with each client's folder.
        launch.added.iter_mut().for_each(|added| *added = home::resolve(added, &config.cwd));
        Ok(Self {
            front_end,
            home: config.home.clone(),
            folder: config.cwd.clone(),
            stop,
            launch,
            bounds: Bounds::new(&config.settings.limits),
            socket: None,
            _run: RunFolder::create(&config.home)?,
        })
    }

    /// Reads the files afresh, so that a server that lives long is held to the policy of the day.
    pub(super) fn load(&self, wishes: &Wishes) -> Result<Config> {
        // In place of a profile, read-only would drop what that denies. It is laid over the profile instead.
        if wishes.is_read_only() {
            let mut rest = wishes.clone();
            rest.settings.remove(wishes::MODE);
            if let Some(config) = self.load(&rest).ok().filter(|config| config.permission_profile().is_some()) {
                return Ok(config);
            }
        }
        let mut overrides = self.launch.overrides.clone();
        let folder = wishes.cwd.as_ref().map_or(self.folder.clone(), |cwd| home::resolve(cwd, &self.folder));
        overrides.cwd = Some(config::existing_folder(&folder).map_err(|error| error.hint("Give `cwd` a folder."))?);
        overrides.local_server &= !wishes.has(wishes::PROVIDER);
        overrides.flags.retain(|(key, _)| !(*key == "default_permissions" && wishes.has(wishes::MODE)));
        overrides.flags.extend(wishes.settings.clone());
        let mut config = Config::load(self.home.clone(), &overrides)?;
        config.one_off.extend(wishes.one_off());
        config.check_front_end(self.front_end.name()).map(|()| config)
    }

    /// `earlier` is the session that is to go on, whose model is kept.
    pub(super) async fn settle(&self, mut wishes: Wishes, earlier: Option<&Summary>, asks: bool) -> Result<Setting> {
        if self.front_end == FrontEnd::Mcp {
            super::mcp::ceiling::hold_wishes(self, &mut wishes, asks)?;
        }
        let mut config = self.load(&wishes)?;
        if wishes.ephemeral {
            leave_unrecorded(&mut config)?;
        }
        let mut prompts = Prompts::load(&config)?;
        wishes.base_instructions.iter().for_each(|text| prompts.replace_system(text));
        self.choose_server(&mut config, &wishes).await?;
        earlier.iter().try_for_each(|session| sessions::keep_model(&mut config, session))?;
        local::choose_model(&mut config).await?;
        let choice = choice::choose(&config)?;
        pin::enforce(&config, Some(&choice))?;
        if self.front_end == FrontEnd::Acp && !self.launch.unprotected {
            ask_first(&mut config);
        }
        config.settings.approval_policy = Some(approval::policy_for(&config, asks && !self.launch.yolo)?);
        let policy = Policy::new(&config, self.protection(&config, &wishes, asks))?;
        #[cfg(unix)]
        self.socket.iter().try_for_each(|socket| super::socket::check_out_of_reach(socket, &policy))?;
        let setting = Setting { config, choice, policy, prompts, wishes };
        if self.front_end == FrontEnd::Mcp {
            super::mcp::ceiling::check(self, &setting)?;
        }
        Ok(setting)
    }

    pub(super) async fn choose_server(&self, config: &mut Config, wishes: &Wishes) -> Result<()> {
        pin::enforce(config, None)?;
        if self.launch.overrides.local_server && !wishes.has(wishes::PROVIDER) {
            local::choose_server(config).await?;
        }
        Ok(())
    }

    /// A client that names a mode gets that mode, even from a server with no sandbox.
    pub(super) fn protection(&self, config: &Config, wishes: &Wishes, asks: bool) -> Choices<'_> {
        Choices {
            added: &self.launch.added,
            unprotected: self.launch.unprotected && !wishes.has(wishes::MODE),
            attended: asks && config.settings.approval_policy != Some(ApprovalPolicy::Never),
            // With nobody to ask, not even an MCP server's own grants count.
            only_look: wishes.is_read_only()
                && (config.permission_profile().is_some()
                    || config.settings.approval_policy == Some(ApprovalPolicy::Never)),
            ..Choices::default()
        }
    }
}

fn leave_unrecorded(config: &mut Config) -> Result<()> {
    let managed = &config.managed;
    if managed.require_record || managed.forward.is_some() {
        let rule = if managed.require_record { "require_record" } else { "forward" };
        return Err(managed.refusal("an ephemeral thread", rule));
    }
    if config.settings.forward.send == Forwarded::Entries {
        config.settings.forward.to = None;
    }
    Ok(())
}

/// An editor's way, where nobody has chosen another: the workspace can be written, and each change is asked about.
fn ask_first(config: &mut Config) {
    let (managed, asking) = (&config.managed, ApprovalPolicy::Untrusted);
    let may_ask = managed.allowed_approval_policies.iter().all(|list| list.iter().any(|name| name == asking.name()));
    let may_write = managed.allows_mode(SandboxMode::WorkspaceWrite)
        && managed.allows_profile(SandboxMode::WorkspaceWrite.profile_name())
        && managed.default_permissions.is_none();
    if may_ask && config.settings.approval_policy.is_none() && config.sandbox_mode() != SandboxMode::DangerFullAccess {
        config.settings.approval_policy = Some(asking);
        may_write.then(|| config.allow_writing_unless_a_mode_is_set());
    }
}
