//! The desktop of macOS or Windows: input through enigo, and screenshots by the system's own program.

use std::process::Command;

use enigo::{Axis, Button, Coordinate, Direction, Enigo, Key as Their, Keyboard, Mouse};

use super::keys::{F1, Key, SHIFT};
use crate::error::{Context, Error, Result};
use crate::media::image::Image;

const WINDOWS_CAPTURE: &str = "Add-Type -AssemblyName System.Windows.Forms, System.Drawing; \
    $size = [Windows.Forms.Screen]::PrimaryScreen.Bounds.Size; $shot = [Drawing.Bitmap]::new($size.Width, $size.Height); \
    [Drawing.Graphics]::FromImage($shot).CopyFromScreen(0, 0, 0, 0, $size); $shot.Save($env:SHOT)";

pub struct Screen(Enigo);

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot use the desktop: {cause}"))
        .hint("On macOS, give your terminal Accessibility and Screen Recording in System Settings.")
}

impl Screen {
    pub fn open() -> Result<Self> {
        Enigo::new(&enigo::Settings::default()).map(Self).map_err(failed)
    }

    pub fn size(&self) -> Result<(u32, u32)> {
        self.0.main_display().map(|(width, height)| (width.unsigned_abs(), height.unsigned_abs())).map_err(failed)
    }

    pub fn move_to(&mut self, x: i32, y: i32) -> Result<()> {
        self.0.move_mouse(x, y, Coordinate::Abs).map_err(failed)
    }

    pub fn click(&mut self, right: bool) -> Result<()> {
        self.0.button(if right { Button::Right } else { Button::Left }, Direction::Click).map_err(failed)
    }

    pub fn scroll(&mut self, notches: i32) -> Result<()> {
        self.0.scroll(notches, Axis::Vertical).map_err(failed)
    }

    pub fn press(&mut self, keys: &[Key]) -> Result<()> {
        if let [Key::Character(c)] = keys {
            return self.0.text(&c.to_string()).map_err(failed);
        }
        let keys = keys.iter().map(|key| theirs(*key)).collect::<Result<Vec<_>>>()?;
        keys.iter().try_for_each(|key| self.0.key(*key, Direction::Press)).map_err(failed)?;
        keys.iter().rev().try_for_each(|key| self.0.key(*key, Direction::Release)).map_err(failed)
    }

    #[expect(clippy::disallowed_methods, reason = "part of a step that the gate has admitted")]
    pub fn capture(&self) -> Result<Image> {
        let folder = tempfile::tempdir()?;
        let file = folder.path().join("shot.png");
        let argv = match cfg!(windows) {
            true => [crate::os::shell(), vec![WINDOWS_CAPTURE.into()]].concat(),
            false => ["/usr/sbin/screencapture", "-x", "-m", &file.to_string_lossy()].map(Into::into).into(),
        };
        Command::new(&argv[0]).args(&argv[1..]).env("SHOT", &file).output().context("cannot take a screenshot")?;
        Image::load(&file, u64::MAX).map_err(|error| failed(error.message()))
    }
}

fn theirs(key: Key) -> Result<Their> {
    use Their::{
        Alt, Backspace, Control, Delete, DownArrow, End, Escape, F2, F3, F4, F5, F6, F7, F8, F9, F10, F11, F12, Home,
        LeftArrow, Meta, PageDown, PageUp, Return, RightArrow, Shift, Tab, Unicode, UpArrow,
    };
    let functions = [Their::F1, F2, F3, F4, F5, F6, F7, F8, F9, F10, F11, F12];
    let moves = [Home, LeftArrow, UpArrow, RightArrow, DownArrow, PageUp, PageDown, End];
    let others = [
        (0xff08, Backspace),
        (0xff09, Tab),
        (0xff0d, Return),
        (0xff1b, Escape),
        (SHIFT, Shift),
        (0xffe3, Control),
        (0xffe9, Alt),
        (0xffeb, Meta),
        (0xffff, Delete),
    ];
    let mut known = (F1..).zip(functions).chain((0xff50..).zip(moves)).chain(others);
    match key {
        Key::Character(c) => Ok(Unicode(c)),
        Key::Named(number) => {
            known.find(|it| it.0 == number).map(|it| it.1).ok_or_else(|| Error::new("this system has no such key"))
        }
    }
}
