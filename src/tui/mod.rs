//! The interactive terminal.
//!
//! Two tasks share one `Screen`: the pump, which reads keys and draws, and the desk, which carries out what is sent.

mod desk;
mod draw;
mod input;
mod screen;
mod slash;

use std::io::{self, IsTerminal};

pub use self::desk::{Launch, Opening};
use self::draw::painter::{self, Painter};
use self::screen::Ui;
use self::screen::pump::Pump;
use crate::config::Config;
use crate::error::Result;
use crate::front::{console, signals};
use crate::home::Home;
use crate::os::terminal;

pub async fn run(launch: Launch) -> Result<u8> {
    let config = Config::load(Home::locate()?, &launch.overrides)?;
    let is_set = |name: &str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    let redraws = terminal::CAN_REDRAW && io::stdout().is_terminal() && !is_dumb && !config.settings.tui.plain;
    let ui = Ui::new(redraws.then(|| Painter::new(!is_set("NO_COLOR"))), config.home.clone());

    painter::restore_on_panic();
    let signalled = signals::stop_on_signals(false, painter::restore)?;
    let mut pump = tokio::task::spawn_local(Pump::open(ui.clone())?.run());
    let stopped = async {
        // However the pump ends, there is nobody left to hear from.
        tokio::select! { () = signalled.requested() => {}, _ = &mut pump => {} }
        ui.quit();
        std::future::pending().await
    };
    let outcome =
        tokio::select! { outcome = desk::run(ui.clone(), launch, config) => outcome, never = stopped => never };
    pump.abort();
    ui.quit();
    ui.lend_terminal();
    if let Some(id) = outcome? {
        console::note(&format!("\nTo go on with this session: interpreter resume {id}"));
    }
    Ok(if signalled.is_requested() { signals::FAILURE } else { 0 })
}

pub fn is_built_in_command(name: &str) -> bool {
    slash::COMMANDS.iter().any(|command| command.name == name)
}
