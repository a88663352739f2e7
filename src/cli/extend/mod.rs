//! The commands that add to the agent.

mod mcp;
mod plugins;
mod schedules;
mod skills;

use super::args::Shared;
use crate::error::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Give the model the tools of MCP servers
    #[command(subcommand)]
    Mcp(mcp::Command),
    /// Instructions that the model reads when it needs them
    #[command(subcommand)]
    Skills(skills::Command),
    /// Skills, MCP servers and hooks from one folder or git URL
    #[command(subcommand, alias = "plugins")]
    Plugin(plugins::Command),
    /// Jobs that run at set times
    #[command(subcommand)]
    Schedule(schedules::Command),
}

pub async fn run(shared: Shared, command: Command) -> Result<u8> {
    match command {
        Command::Mcp(command) => mcp::run(shared, command).await,
        Command::Skills(command) => skills::run(shared, command),
        Command::Plugin(command) => plugins::run(shared, command).await,
        Command::Schedule(command) => return schedules::run(shared, command).await,
    }
    .map(|()| 0)
}
