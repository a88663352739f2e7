//! The commands and their flags.

use std::path::PathBuf;

use clap::{Args, ColorChoice, Parser, Subcommand};

use crate::config::settings::SandboxMode;

const LOCAL_PROVIDERS: [&str; 5] = ["ollama", "lmstudio", "llama-cpp", "llama-cpp-9931", "vllm"];

const EXAMPLES: &str = "\
Examples:
  interpreter                                   Work here, in the terminal
  interpreter \"Why does the build fail?\"        The same, starting with a request
  interpreter resume --last                     Go on where you left off
  interpreter exec -s workspace-write \"Tidy up\" One request, for a script
  interpreter review --uncommitted              Have your changes reviewed
  interpreter undo                              Take back the last turn
  interpreter audit show                        See what it did";

const EXEC_EXAMPLES: &str = "\
Examples:
  interpreter exec \"Which file here is the largest?\"
  git diff | interpreter exec \"Write a commit message for this\"
  interpreter exec resume --last \"Now add tests\"";

const LOGIN_EXAMPLES: &str = "\
Examples:
  interpreter login --provider anthropic
  printenv OPENAI_API_KEY | interpreter login --with-api-key
  interpreter login status";

const COMPLETION_EXAMPLES: &str = "\
Examples:
  interpreter completion bash > ~/.local/share/bash-completion/completions/interpreter
  interpreter completion fish > ~/.config/fish/completions/interpreter.fish";

/// Gets things done on your computer with a model of your choice, confined and on the record.
#[derive(Parser)]
#[command(name = "interpreter", version, max_term_width = 100, after_help = EXAMPLES)]
pub struct Cli {
    /// The first request. With no command, the interactive terminal opens
    pub prompt: Option<String>,
    /// Carry out the first request on an overlay, and ask whether to keep it
    #[arg(long, help_heading = "Terminal")]
    pub preview: bool,
    #[command(flatten)]
    pub terminal: TerminalFlags,
    #[command(flatten)]
    pub shared: Shared,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Carry out one request
    #[command(visible_alias = "e", after_help = EXEC_EXAMPLES)]
    Exec(Box<Exec>),
    /// Go on with a session in the terminal
    Resume(Box<Reopen>),
    /// Go on with a copy of a session in the terminal
    Fork(Box<Reopen>),
    /// Review code, changing nothing
    Review(Box<Review>),
    /// List sessions, the latest first, or import upstream's
    Sessions(Sessions),
    /// Put a session away. Nothing is deleted
    Archive(Named),
    /// Take an archived session back
    Unarchive(Named),
    #[command(flatten)]
    Owner(super::owner::Command),
    #[command(flatten)]
    Extend(super::extend::Command),
    #[command(flatten)]
    Serve(super::serve::Command),
    /// Save a provider's API key
    #[command(after_help = LOGIN_EXAMPLES)]
    Login(Login),
    /// Remove a saved API key
    Logout {
        /// Whose key it is
        #[arg(long, value_name = "NAME", default_value = "openai")]
        provider: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// Read what the agent does, and confirm it as the terminal asks you to on its first run
    Consent {
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
        /// Print JSON. Without --yes, only say whether it was given
        #[arg(long)]
        json: bool,
    },
    /// Get, list and check models
    #[command(subcommand)]
    Models(Models),
    /// Run one command confined, as the agent's would be
    Sandbox(Box<Sandbox>),
    /// Review a project's config, rules and hooks, and let them apply
    Trust(Trust),
    /// See what is allowed, and why
    #[command(subcommand)]
    Policy(Policy),
    /// Test rule files
    #[command(subcommand)]
    Execpolicy(Execpolicy),
    /// End every run in this home, with all that it started
    Stop,
    /// Try each protection for real
    Doctor(Listing),
    /// Check, read and hand over the record
    #[command(subcommand)]
    Audit(super::audit::Command),
    /// The owner's and the agent's keys
    #[command(subcommand)]
    Identity(super::identity::Command),
    /// See exactly what a model was sent
    #[command(subcommand)]
    Context(Context),
    /// See the settings in force
    #[command(subcommand)]
    Config(Config),
    #[command(flatten)]
    Supply(super::supply::Command),
    /// List features, or switch one on or off for good
    #[command(subcommand)]
    Features(Features),
    /// Print a completion script for a shell
    #[command(after_help = COMPLETION_EXAMPLES)]
    Completion {
        /// Which shell
        #[arg(default_value = "bash")]
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man {
        /// Write a page for each command here instead, as in ~/.local/share/man/man1
        #[arg(short, long, value_name = "DIR")]
        output: Option<PathBuf>,
    },
}

#[derive(Args)]
#[command(next_help_heading = "Terminal")]
pub struct TerminalFlags {
    /// Whole lines only, with no colour or redrawing: for screen readers and dumb terminals
    #[arg(long)]
    pub plain: bool,
    /// Print the transcript in place of showing it on a screen of its own
    #[arg(long)]
    pub no_alt_screen: bool,
}

#[derive(Args)]
pub struct Reopen {
    /// Its name, its id or the start of that [default: choose from a list]
    pub session: Option<String>,
    /// What to do next
    pub prompt: Option<String>,
    /// Take the latest session in this folder
    #[arg(long)]
    pub last: bool,
    /// Look in every folder
    #[arg(long)]
    pub all: bool,
    #[arg(long, hide = true)]
    pub include_non_interactive: bool,
    #[command(flatten)]
    pub terminal: TerminalFlags,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Args)]
pub struct Sessions {
    /// List the archived ones instead
    #[arg(long)]
    pub archived: bool,
    #[command(flatten)]
    pub listing: Listing,
    #[command(subcommand)]
    pub command: Option<SessionsCommand>,
}

#[derive(Subcommand)]
pub enum SessionsCommand {
    /// Copy upstream's sessions into the record. Their files are left as they are
    Import {
        /// Rollouts, plain or compressed [default: all in the home that are not imported yet]
        files: Vec<PathBuf>,
        #[command(flatten)]
        settings: Settings,
    },
}

#[derive(Args)]
pub struct Named {
    /// Its name, its id or the start of that
    pub session: String,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Args)]
pub struct Login {
    /// Whose key it is
    #[arg(long, value_name = "NAME", default_value = "openai", global = true)]
    pub provider: String,
    /// Read the key from standard input, as is done anyway
    #[arg(long)]
    pub with_api_key: bool,
    #[arg(long, hide = true)]
    pub with_access_token: bool,
    #[arg(long, hide = true)]
    pub device_auth: bool,
    #[command(flatten)]
    pub settings: Settings,
    #[command(subcommand)]
    pub command: Option<LoginCommand>,
}

#[derive(Subcommand)]
pub enum LoginCommand {
    /// Say where the key comes from. Fails if there is none
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Subcommand)]
pub enum Features {
    /// Show each feature and whether it is on
    List(Listing),
    /// Switch one on in config.toml
    Enable {
        /// One of `features list`
        name: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// Switch one off in config.toml
    Disable {
        /// One of `features list`
        name: String,
        #[command(flatten)]
        settings: Settings,
    },
}

/// Accepted before and after every subcommand.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Settings")]
pub struct Settings {
    /// Override a setting, as in -c model_provider=ollama
    #[arg(short, long = "config", value_name = "KEY=VALUE", value_parser = assignment)]
    pub config: Vec<String>,
    /// Use a named profile of settings
    #[arg(short, long, value_name = "NAME")]
    pub profile: Option<String>,
    /// Work in this folder
    #[arg(short = 'C', long = "cd", value_name = "DIR")]
    pub cd: Option<PathBuf>,
    /// Switch a feature on
    #[arg(long, value_name = "FEATURE")]
    pub enable: Vec<String>,
    /// Switch a feature off
    #[arg(long, value_name = "FEATURE")]
    pub disable: Vec<String>,
    /// Fail on an unknown key in the config
    #[arg(long)]
    pub strict_config: bool,
    /// Leave out the home's config.toml
    #[arg(long)]
    pub ignore_user_config: bool,
    /// Leave out your own and the project's rule files
    #[arg(long)]
    pub ignore_rules: bool,
    /// Run the project's hooks although they are not trusted
    #[arg(long)]
    pub dangerously_bypass_hook_trust: bool,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Protection")]
pub struct Protection {
    /// What commands may change [default: read-only, or workspace-write in a trusted folder]
    #[arg(short, long, value_name = "MODE")]
    pub sandbox: Option<SandboxMode>,
    /// Use a permission profile: your own, `:read-only`, `:workspace` or `:danger-full-access`
    #[arg(short = 'P', long, value_name = "NAME", conflicts_with_all = ["sandbox", "yolo", "unprotected"])]
    pub permissions: Option<String>,
    /// When to ask at the terminal. With no terminal, the answer is no [default: on-request, or never for exec]
    #[arg(short = 'a', long, value_name = "WHEN", value_parser = ["untrusted", "on-request", "on-failure", "never"])]
    pub ask_for_approval: Option<String>,
    /// Also let commands write here, in workspace-write mode
    #[arg(long, value_name = "DIR")]
    pub add_dir: Vec<PathBuf>,
    /// Same as -s danger-full-access. Protected paths stay protected
    #[arg(long, alias = "dangerously-bypass-approvals-and-sandbox")]
    pub yolo: bool,
    /// No sandbox at all. The record says so
    #[arg(long, conflicts_with = "sandbox")]
    pub unprotected: bool,
    #[arg(long, alias = "full-auto", hide = true)]
    pub approve_for_me: bool,
}

#[derive(Args, Default)]
pub struct Shared {
    /// A .gguf file, an installed model, or a model's name on the provider
    #[arg(short, long, help_heading = "Model")]
    pub model: Option<String>,
    /// Attach images to the request
    #[arg(short, long, value_name = "FILE", value_delimiter = ',', help_heading = "Model")]
    pub image: Vec<PathBuf>,
    /// Use a local server: whichever of Ollama, LM Studio and llama-server is running
    #[arg(long, help_heading = "Model")]
    pub oss: bool,
    /// Let the model search and fetch from the web
    #[arg(long)]
    pub search: bool,
    /// Which local server to use
    #[arg(long, value_name = "NAME", value_parser = LOCAL_PROVIDERS, help_heading = "Model")]
    pub local_provider: Option<String>,
    #[command(flatten)]
    pub protection: Protection,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Run")]
pub struct RunFlags {
    /// What the record says started it, if not the owner.
    #[arg(skip)]
    pub source: Option<&'static str>,
    /// Print events as JSON lines
    #[arg(long, alias = "experimental-json")]
    pub json: bool,
    /// Also write the answer to this file
    #[arg(short, long, value_name = "FILE")]
    pub output_last_message: Option<PathBuf>,
    /// Make the answer JSON that matches this schema
    #[arg(long, value_name = "FILE")]
    pub output_schema: Option<PathBuf>,
    /// When to use colour [default: auto]
    #[arg(long, value_name = "WHEN")]
    pub color: Option<ColorChoice>,
    /// Erase the session when the run ends
    #[arg(long)]
    pub ephemeral: bool,
    /// Work on an overlay, show what would change, and ask whether to keep it
    #[arg(long)]
    pub preview: bool,
    /// Keep a preview, or send a transcript, without asking
    #[arg(short, long)]
    pub yes: bool,
    /// Have the model check its work, and end with status 1 if that finds it undone
    #[arg(long)]
    pub verify: bool,
    /// End everything after this long, with status 1. The model is reminded as it runs out
    #[arg(long, value_name = "SECONDS")]
    pub timeout: Option<u64>,
    /// Take the request from a recording
    #[arg(long, value_name = "FILE")]
    pub audio: Option<PathBuf>,
    /// Read the answer aloud
    #[arg(long)]
    pub speak: bool,
    /// Save the answer as speech, in a WAV file
    #[arg(long, value_name = "FILE")]
    pub speak_to: Option<PathBuf>,
    #[arg(long, hide = true)]
    pub skip_git_repo_check: bool,
    #[arg(long, hide = true)]
    pub thread_source: Option<String>,
    #[arg(long, hide = true)]
    pub cyber_access_program: Option<String>,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Args)]
pub struct Exec {
    /// What to do. With none, or with -, it is read from standard input
    pub prompt: Option<String>,
    #[command(flatten)]
    pub flags: RunFlags,
    #[command(subcommand)]
    pub command: Option<ExecCommand>,
}

#[derive(Subcommand)]
pub enum ExecCommand {
    /// Go on with a session
    Resume(Continuation),
    /// Go on with a copy of a session
    Fork(Continuation),
    /// Review code, changing nothing
    Review(Review),
}

#[derive(Args)]
pub struct Continuation {
    /// Its name, its id or the start of that [default: the latest in this folder]
    pub session: Option<String>,
    /// What to do next. With none, or with -, it is read from standard input
    pub prompt: Option<String>,
    /// Take the latest session in this folder
    #[arg(long)]
    pub last: bool,
    /// With --last, look in every folder
    #[arg(long)]
    pub all: bool,
    #[command(flatten)]
    pub flags: RunFlags,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("target").required(true).args(["prompt", "uncommitted", "base", "commit"]))]
pub struct Review {
    /// What to review, in your own words, or - for standard input
    pub prompt: Option<String>,
    /// Review staged, unstaged and untracked changes
    #[arg(long)]
    pub uncommitted: bool,
    /// Review the changes since this branch
    #[arg(long, value_name = "BRANCH")]
    pub base: Option<String>,
    /// Review one commit
    #[arg(long, value_name = "SHA")]
    pub commit: Option<String>,
    /// That commit's title
    #[arg(long, requires = "commit")]
    pub title: Option<String>,
    #[command(flatten)]
    pub flags: RunFlags,
}

#[derive(Args)]
pub struct Sandbox {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<String>,
    #[command(flatten)]
    pub protection: Protection,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Args)]
pub struct Listing {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Args)]
pub struct Trust {
    /// The project [default: the current folder]
    pub folder: Option<PathBuf>,
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
    /// Stop trusting it
    #[arg(long)]
    pub revoke: bool,
    #[command(flatten)]
    pub listing: Listing,
}

#[derive(Args)]
pub struct PolicyView {
    #[command(flatten)]
    pub listing: Listing,
    #[command(flatten)]
    pub protection: Protection,
}

#[derive(Subcommand)]
pub enum Policy {
    /// Print the policy that a run here would have
    Show(PolicyView),
    /// Give the verdict on a command, path or host, with the file and line behind it
    #[command(group = clap::ArgGroup::new("subject").required(true).args(["command", "path", "host"]))]
    Explain {
        /// A script in one argument, or a program and its arguments
        #[arg(trailing_var_arg = true)]
        command: Vec<String>,
        /// A file or folder
        #[arg(long)]
        path: Option<PathBuf>,
        /// A host's name or address
        #[arg(long)]
        host: Option<String>,
        #[command(flatten)]
        view: PolicyView,
    },
}

#[derive(Subcommand)]
pub enum Execpolicy {
    /// Print the rules that a command matches, as JSON
    Check {
        /// A rule file. Repeat it for more
        #[arg(short, long, value_name = "FILE", required = true)]
        rules: Vec<PathBuf>,
        /// Indent the JSON
        #[arg(long)]
        pretty: bool,
        /// Let an absolute program match the rules for its bare name
        #[arg(long)]
        resolve_host_executables: bool,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<String>,
    },
}

#[derive(Args)]
pub struct LocalServer {
    /// Look at whichever of Ollama, LM Studio and llama-server is running
    #[arg(long)]
    pub oss: bool,
    /// Look at this local server
    #[arg(long, value_name = "NAME", value_parser = LOCAL_PROVIDERS)]
    pub local_provider: Option<String>,
}

#[derive(Subcommand)]
pub enum Models {
    /// Show the catalogue and what is installed
    List {
        #[command(flatten)]
        server: LocalServer,
        #[command(flatten)]
        listing: Listing,
    },
    /// Show the providers, and the key that each needs
    Providers(Listing),
    /// Try a model against the contract, and say which settings suit it
    Check {
        /// A .gguf file, an installed model, or a model's name on the provider [default: the one exec would use]
        #[arg(conflicts_with = "model")]
        name: Option<String>,
        /// The same, as for exec
        #[arg(short, long)]
        model: Option<String>,
        #[command(flatten)]
        server: LocalServer,
        #[command(flatten)]
        listing: Listing,
    },
    /// Download a model from the catalogue and check its digest
    Pull {
        /// One of `models list` [default: the best one that can be downloaded]
        name: Option<String>,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
        #[command(flatten)]
        settings: Settings,
    },
    /// Copy in a GGUF file and pin its digest
    Add {
        /// A .gguf file
        file: PathBuf,
        /// What to call it [default: the file's name]
        #[arg(long)]
        name: Option<String>,
        /// Refuse the file unless it has this digest
        #[arg(long, value_name = "HEX")]
        sha256: Option<String>,
        #[command(flatten)]
        settings: Settings,
    },
    /// Delete a model, or an unfinished download of it
    Remove {
        /// One of `models list`
        name: String,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
        #[command(flatten)]
        settings: Settings,
    },
}

#[derive(Subcommand)]
pub enum Context {
    /// Print a request byte for byte
    Show {
        /// A session [default: the latest]
        session: Option<String>,
        /// Counted from 1 [default: the last]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
        request: Option<u64>,
        /// Break it down by source and size instead
        #[arg(long)]
        sources: bool,
        #[command(flatten)]
        source: super::audit::Source,
    },
}

#[derive(Subcommand)]
pub enum Config {
    /// Print every setting and where it was set
    Show(Listing),
    /// Print the JSON Schema of config.toml
    Schema(Listing),
}

fn assignment(text: &str) -> Result<String, &'static str> {
    text.split_once('=').filter(|(key, _)| !key.trim().is_empty()).map(|_| text.into()).ok_or("expected KEY=VALUE")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definition_is_consistent() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
