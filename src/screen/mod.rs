//! One step on a screen, and the screenshot after it. It runs as a role of this binary, one step to a process.
#![forbid(unsafe_code)]

#[cfg(not(target_os = "linux"))]
mod desktop;
mod keys;
#[cfg(target_os = "linux")]
mod x11;

use std::io::{self, Write};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[cfg(not(target_os = "linux"))]
use self::desktop::Screen;
use self::keys::Key;
#[cfg(target_os = "linux")]
use self::x11::Screen;
use crate::error::{Error, Result};
use crate::media::image::Image;

pub const ROLE: &str = "__screen";
pub const ACTIONS: [&str; 8] = ["screenshot", "move", "click", "double_click", "right_click", "type", "key", "scroll"];
const MOST_NOTCHES: i32 = 100;

/// What the model asks for. Positions are pixels of the screenshot.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    pub action: Motion,
    pub x: Option<u32>,
    pub y: Option<u32>,
    /// What to type, or keys such as `ctrl+s`, with spaces between presses.
    pub text: Option<String>,
    /// Notches of the wheel. Below zero is up.
    pub amount: Option<i32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Motion {
    Screenshot,
    #[serde(alias = "mouse_move")]
    Move,
    #[serde(alias = "left_click")]
    Click,
    DoubleClick,
    RightClick,
    Type,
    #[serde(alias = "keys")]
    Key,
    Scroll,
}

/// What the role is asked to do.
#[derive(Serialize, Deserialize)]
pub enum Job {
    /// Writes a new key for a private display among the temporary files. The answer is a `Result` of its path.
    Key,
    Step {
        step: Step,
        side: u32,
        settle_ms: u64,
    },
}

impl Step {
    pub fn describe(&self) -> String {
        let name = ACTIONS[self.action as usize].replace('_', " ");
        let details = [
            self.text.as_ref().map(|text| format!(" {text:?}")),
            self.amount.map(|amount| format!(" by {amount}")),
            self.x.zip(self.y).map(|(x, y)| format!(" at {x}, {y}")),
        ];
        name + &details.into_iter().flatten().collect::<String>()
    }

    /// Finds what is wrong with it before any of it is done. Returns the keys of each press.
    pub fn presses(&self) -> Result<Vec<Vec<Key>>> {
        let needs = |what: &str| Err(Error::new(format!("that action needs {what}")));
        match (self.action, self.text.as_deref().filter(|text| !text.is_empty())) {
            _ if self.x.is_some() != self.y.is_some() => needs("both `x` and `y`"),
            (Motion::Move, _) if self.x.is_none() => needs("`x` and `y`"),
            (Motion::Scroll, _) if self.amount.is_none() => needs("`amount`"),
            (Motion::Type | Motion::Key, None) => needs("`text`"),
            (Motion::Type, Some(text)) => {
                text.replace("\r\n", "\n").chars().map(|c| Ok(vec![Key::typed(c)?])).collect()
            }
            (Motion::Key, Some(text)) => text.split_whitespace().map(keys::chord).collect(),
            _ => Ok(Vec::new()),
        }
    }
}

/// The role's entry point: a `Job` on standard input, an `Answer` on standard output.
pub fn serve() -> u8 {
    let worded = |error: Error| error.to_string();
    let answer = match serde_json::from_reader(io::stdin().lock()) {
        Ok(Job::Key) => {
            let path = std::env::temp_dir().join(format!(".display-{}", uuid::Uuid::now_v7()));
            json!(write_key(&path).map(|()| path.to_string_lossy()).map_err(worded))
        }
        Ok(Job::Step { step, side, settle_ms }) => {
            json!(perform(&step, side, Duration::from_millis(settle_ms)).map_err(worded))
        }
        Err(_) => return 1,
    };
    let mut output = io::stdout().lock();
    (serde_json::to_writer(&mut output, &answer).is_err() || output.flush().is_err()).into()
}

/// In the format of `.Xauthority`, for any address and display.
fn write_key(path: &std::path::Path) -> Result<()> {
    let mut key = [0; 16];
    getrandom::fill(&mut key).map_err(|cause| Error::new(cause.to_string()))?;
    let entry = [b"\xff\xff\0\0\0\0\0\x12MIT-MAGIC-COOKIE-1\0\x10", &key[..]].concat();
    Ok(crate::os::private_file().write(true).create_new(true).open(path)?.write_all(&entry)?)
}

fn perform(step: &Step, side: u32, settle: Duration) -> Result<Image> {
    let (presses, mut screen) = (step.presses()?, Screen::open()?);
    let (width, height) = screen.size()?;
    let (longest, side) = (width.max(height), side.min(width.max(height)));
    if let Some((x, y)) = step.x.zip(step.y).filter(|_| step.action != Motion::Screenshot) {
        let [x, y] = [x, y].map(|place| u64::from(place) * u64::from(longest) / u64::from(side.max(1)));
        if x >= width.into() || y >= height.into() {
            return Err(Error::new("that position is off the screen").hint("Take a screenshot to see its size."));
        }
        screen.move_to(x as i32, y as i32)?;
    }
    match step.action {
        Motion::Click | Motion::RightClick => screen.click(step.action == Motion::RightClick)?,
        Motion::DoubleClick => screen.click(false).and_then(|()| screen.click(false))?,
        Motion::Scroll => screen.scroll(step.amount.unwrap_or(0).clamp(-MOST_NOTCHES, MOST_NOTCHES))?,
        Motion::Type | Motion::Key => presses.iter().try_for_each(|keys| screen.press(keys))?,
        Motion::Screenshot | Motion::Move => {}
    }
    std::thread::sleep(settle);
    Ok(Image { is_screen: true, ..screen.capture()?.fitted(side)? })
}
