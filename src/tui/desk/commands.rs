//! The slash commands that change something. Those that only look are in `reports`.

use std::io::Write;
use std::path::Path;

use super::Flow;
use super::sitting::Sitting;
use crate::agent::revision::Wish;
use crate::agent::session::{self, Start};
use crate::agent::{COMPACT, Ending, Request};
use crate::config::harness::{self, Harness};
use crate::config::settings::{ApprovalPolicy, SandboxMode};
use crate::error::{Context, Error, Result};
use crate::front::login;
use crate::ledger::data::{Errand, Label};
use crate::sandbox::policy::Mode;
use crate::tui::Opening;
use crate::tui::screen::{Menu, short_count};
use crate::tui::slash::Slash;
use crate::{gate, home, text};

const EFFORTS: [&str; 6] = ["none", "minimal", "low", "medium", "high", "xhigh"];
const USUAL_EFFORT: usize = 3;

const PERMISSIONS: [(&str, &str, SandboxMode, ApprovalPolicy); 4] = [
    ("read-only", "asks before any write", SandboxMode::ReadOnly, ApprovalPolicy::OnRequest),
    ("ask-first", "asks before each change here", SandboxMode::WorkspaceWrite, ApprovalPolicy::Untrusted),
    ("workspace-write", "writes here, asks for more", SandboxMode::WorkspaceWrite, ApprovalPolicy::OnRequest),
    ("danger-full-access", "has any file and the network", SandboxMode::DangerFullAccess, ApprovalPolicy::OnRequest),
];

impl Sitting<'_> {
    pub async fn command(&mut self, slash: Slash, argument: &str) -> Result<Flow> {
        let given = Some(argument).filter(|argument| !argument.is_empty());
        match slash {
            Slash::Model => return self.choose_model(given).await,
            Slash::Harness => return self.choose_harness(given).await,
            Slash::Voice => self.listen().await?,
            Slash::Speak => self.switch_speech()?,
            Slash::Paste => self.paste_image().await?,
            Slash::Effort => return Ok(self.choose_effort(given).await),
            Slash::Permissions => return self.choose_permissions(given).await,
            Slash::Plan => return Ok(self.plan(given)),
            Slash::Review => return self.review(given).await,
            Slash::New | Slash::Clear => {
                (slash == Slash::Clear).then(|| self.ui.with(|screen| screen.clear()));
                return Ok(self.desk.begin_anew("This is a new session."));
            }
            Slash::Resume => {
                let opening = Opening { name: given.map(str::to_owned), last: false, any_folder: false, copy: false };
                return Ok(if self.desk.open_earlier(self.config, opening).await? { Flow::Reload } else { Flow::Stay });
            }
            Slash::Fork => {
                self.desk.wishes.start = Start::Fork(self.recorded()?);
                return Ok(self.desk.reload("This is now a copy. The original is unchanged."));
            }
            Slash::Rewind => {
                let id = self.recorded()?;
                return self.desk.rewind(id).await;
            }
            Slash::Archive => {
                let id = self.recorded()?;
                self.close().await?;
                session::label(self.config, &id, &Label { archived: Some(true), ..Label::default() })?;
                return Ok(self.desk.begin_anew("Archived. This is a new session."));
            }
            Slash::Trust => {
                let trusted = self.desk.ask_for_trust(self.desk.load()?).await?;
                return Ok(if trusted { Flow::Reload } else { Flow::Stay });
            }
            Slash::Logout => return Ok(self.desk.reload(login::forget(self.config, &self.setting.choice.provider)?)),
            Slash::Preview => {
                let missing = || Error::new("/preview needs a task").hint("Put it after the command.");
                self.desk.wishes.preview = Some(given.ok_or_else(missing)?.into());
                return Ok(Flow::Reload);
            }
            Slash::Undo => return self.undo(given).await,
            Slash::Redo => return self.revise(Wish::Redo).await,
            Slash::Diff => self.diff(given)?,
            Slash::Memory => self.memory(given)?,
            Slash::Shortcuts => self.report_shortcuts(),
            Slash::Mcp => self.report_servers(),
            Slash::Skills => return self.switch_skill().await,
            Slash::Plugins => return self.switch_plugin().await,
            Slash::Shortcut => self.run_shortcut(argument).await?,
            Slash::Compact => self.compact().await?,
            Slash::Init => self.init().await?,
            Slash::Rename => self.rename(given).await?,
            Slash::Stop => self.stop(given).await?,
            Slash::Export => self.export(given)?,
            Slash::Context => self.report_context()?,
            Slash::Status => self.report_status()?,
            Slash::Ps => self.report_background(),
            Slash::Hooks => self.report_hooks(),
            Slash::DebugConfig => self.report_config()?,
            Slash::Audit => self.report_audit()?,
            Slash::Copy | Slash::Transcript | Slash::Help | Slash::Quit => {
                self.ui.with(|screen| screen.act_at_once(slash));
            }
        }
        Ok(Flow::Stay)
    }

    /// The session's id, once all of it is on disk.
    pub fn recorded(&self) -> Result<String> {
        self.agent.iter().try_for_each(|agent| agent.sync())?;
        self.desk
            .session()
            .map(str::to_owned)
            .ok_or_else(|| Error::new("this session is still empty").hint("Send a message first."))
    }

    async fn choose_harness(&mut self, given: Option<&str>) -> Result<Flow> {
        let all = harness::described(self.config);
        let now = all.iter().position(|(name, _)| Some(name) == self.config.settings.harness.as_ref());
        let menu = Menu::new("Harness", all.iter().map(|(name, about)| (name.as_str(), about.as_str())));
        let name = match given {
            Some(named) => Some(named),
            None => self.ui.choose(menu.selecting(now)).await.map(|chosen| all[chosen].0.as_str()),
        };
        let Some(name) = name else { return Ok(Flow::Stay) };
        Harness::named(self.config, name)?;
        self.desk.wishes.set("harness", name);
        Ok(self.desk.reload(format!("The harness is now {name}.")))
    }

    async fn choose_effort(&mut self, given: Option<&str>) -> Flow {
        let now =
            EFFORTS.iter().position(|effort| Some(*effort) == self.config.settings.model_reasoning_effort.as_deref());
        let place = now.unwrap_or(USUAL_EFFORT);
        let effort = match given {
            Some("less") => Some(EFFORTS[place.saturating_sub(1)]),
            Some("more") => Some(EFFORTS[(place + 1).min(EFFORTS.len() - 1)]),
            Some(named) => Some(named),
            None => self
                .ui
                .choose(Menu::new("Reasoning effort", EFFORTS.map(|it| (it, ""))).selecting(Some(place)))
                .await
                .map(|it| EFFORTS[it]),
        };
        let Some(effort) = effort else { return Flow::Stay };
        self.desk.wishes.set("model_reasoning_effort", effort);
        self.desk.reload(format!("The reasoning effort is now {effort}."))
    }

    async fn choose_permissions(&mut self, given: Option<&str>) -> Result<Flow> {
        let asks_always = self.config.settings.approval_policy == Some(ApprovalPolicy::Untrusted);
        let now = PERMISSIONS.iter().position(|(_, _, mode, approval)| {
            *mode == self.config.sandbox_mode() && (*approval != ApprovalPolicy::Untrusted || asks_always)
        });
        let chosen = match given {
            Some(name) => Some(PERMISSIONS.iter().position(|choice| choice.0 == name).ok_or_else(|| {
                Error::new(format!("there is no mode `{name}`"))
                    .hint(format!("The modes are: {}.", PERMISSIONS.map(|it| it.0).join(", ")))
            })?),
            None => {
                let menu = Menu::new("What may the model do?", PERMISSIONS.map(|it| (it.0, it.1)));
                self.ui.choose(menu.selecting(now).careful()).await
            }
        };
        let Some((name, meaning, mode, approval)) = chosen.map(|place| PERMISSIONS[place]) else {
            return Ok(Flow::Stay);
        };
        let wishes = &mut self.desk.wishes;
        wishes.overrides.flags.retain(|(key, _)| *key != "default_permissions");
        wishes.set("sandbox_mode", Mode::from(mode).name());
        wishes.set("approval_policy", approval.name());
        (wishes.unprotected, wishes.plan) = (false, false);
        let left =
            self.config.permission_profile().map(|profile| format!(" The profile `{profile}` no longer applies."));
        Ok(self.desk.reload(format!("The mode is now {name}: it {meaning}.{}", left.unwrap_or_default())))
    }

    fn plan(&mut self, task: Option<&str>) -> Flow {
        task.into_iter().for_each(|task| self.ui.submit(format!(" {task}")));
        self.desk.wishes.plan = !self.desk.wishes.plan || task.is_some();
        self.desk.reload(match self.desk.wishes.plan {
            true => "Plan mode: nothing can be changed. /plan leaves it.",
            false => "Plan mode is off.",
        })
    }

    async fn review(&mut self, given: Option<&str>) -> Result<Flow> {
        let (prompts, ui) = (self.prompts()?, &self.ui);
        let target = async {
            if let Some(request) = given {
                return Some((request.to_owned(), prompts.fill("review-custom", &[("request", &request)])));
            }
            let kinds = ["Uncommitted changes", "Changes since a branch", "One commit"];
            Some(match ui.choose(Menu::new("Review what?", kinds.map(|kind| (kind, "")))).await? {
                0 => ("the uncommitted changes".into(), prompts.get("review-uncommitted").into()),
                1 => {
                    let branch = ui.ask_for("Which branch?", "main").await?;
                    (format!("the changes since {branch}"), prompts.fill("review-base", &[("branch", &branch)]))
                }
                _ => {
                    let commit = ui.ask_for("Which commit?", "HEAD").await?;
                    (
                        format!("the commit {commit}"),
                        prompts.fill("review-commit", &[("commit", &commit), ("title", &"")]),
                    )
                }
            })
        };
        let Some((shown, target)) = target.await else { return Ok(Flow::Stay) };
        self.desk.wishes.review = Some((format!("/review {shown}"), prompts.fill("review", &[("target", &target)])));
        Ok(Flow::Reload)
    }

    async fn compact(&mut self) -> Result<()> {
        self.recorded()?;
        let (ui, agent) = (self.ui.clone(), self.agent()?);
        let (before, request) = (
            agent.measure().tokens,
            Request { text: COMPACT.into(), images: Vec::new(), schema: None, verify: false, time: None },
        );
        ui.with(|screen| screen.show_request(COMPACT.into()));
        let ending = ui.busy("Summarising", agent.turn(&request)).await;
        if let Ending::Answer(_) = ending {
            let [before, after] = [before, agent.measure().tokens].map(short_count);
            ui.note(format!(
                "That summary now stands for the conversation: about {after} tokens in place of {before}. \
                 The record keeps all of it."
            ));
        }
        self.conclude(ending);
        Ok(())
    }

    async fn init(&mut self) -> Result<()> {
        if self.config.project.folders.first().is_some_and(|root| root.join("AGENTS.md").exists()) {
            return Err(
                Error::new("this project has an AGENTS.md already").hint("Ask for the change that you want in it.")
            );
        }
        self.turn(Some("/init"), self.prompts()?.get("init").into()).await
    }

    async fn rename(&mut self, given: Option<&str>) -> Result<()> {
        let name = match given {
            Some(name) => Some(name.into()),
            None => self.ui.ask_for("What is this session's name?", "").await,
        };
        let Some(name) = name.map(|name| text::summary(&name, 100)) else { return Ok(()) };
        self.agent()?.rename(&name)?;
        self.ui.note(format!("This session is now called “{name}”."));
        Ok(())
    }

    async fn stop(&mut self, given: Option<&str>) -> Result<()> {
        let is_chosen = |number: u32| given.is_none_or(|given| given == number.to_string());
        match self
            .agent
            .as_mut()
            .filter(|agent| agent.background_commands().iter().any(|command| is_chosen(command.number)))
        {
            Some(agent) => agent.stop_background_commands(is_chosen).await,
            None if given.is_some() => Err(Error::new("no background command has that number").hint("See /ps.")),
            None => {
                self.ui.note("No background command is running.");
                Ok(())
            }
        }
    }

    /// We write it unconfined, so it must be a new file: a command could have put a link where an old one was.
    fn export(&mut self, given: Option<&str>) -> Result<()> {
        self.recorded()?;
        let usual =
            format!("conversation-{}.md", text::head(&crate::ledger::now(), 19).replace('T', "-").replace(':', ""));
        let path = home::resolve(Path::new(given.unwrap_or(&usual)), &self.config.cwd);
        if path.symlink_metadata().is_ok() {
            return Err(Error::new(format!("{} exists already", path.display())).hint("Name a new file."));
        }
        if let Some(reason) = self.setting.policy.protection_of(&path) {
            return Err(Error::new(reason).hint("Name another file."));
        }
        let (path, markdown) = (crate::paths::real_path(&path), self.config.redactor.text(self.ui.markdown()));
        let markdown = text::inert(&markdown);
        gate::admit_errand(
            &self.config.home,
            Errand::Export { file: path.display().to_string(), bytes: markdown.len() },
        )?
        .into_action();
        let file = crate::os::private_file().write(true).create_new(true).open(&path);
        file.and_then(|mut file| file.write_all(markdown.as_bytes())).at("write", &path)?;
        self.ui.note(format!("Saved the conversation in {}", path.display()));
        Ok(())
    }
}
