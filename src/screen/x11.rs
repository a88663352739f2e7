//! The X display that `DISPLAY` names.

use std::time::Duration;

use x11rb::connection::Connection;
use x11rb::protocol::xproto::{self, ConnectionExt as _, ImageFormat, ImageOrder, InputFocus, Window};
use x11rb::protocol::xtest::ConnectionExt as _;
use x11rb::rust_connection::RustConnection;
use x11rb::wrapper::ConnectionExt as _;

use super::keys::{Key, SHIFT};
use crate::error::{Error, Result};
use crate::media::image::Image;

const LEFT: u8 = 1;
const RIGHT: u8 = 3;
const WHEEL_UP: u8 = 4;
const WHEEL_DOWN: u8 = 5;
/// Programs look a key up only as they get to it, so a borrowed one must keep its meaning for a while.
const REMAP_PAUSE: Duration = Duration::from_millis(60);

pub struct Screen {
    connection: RustConnection,
    root: Window,
    /// The meanings of each key, from the first code up.
    keyboard: Vec<Vec<u32>>,
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(format!("the X server failed: {cause}"))
}

impl Screen {
    pub fn open() -> Result<Self> {
        let (connection, number) = x11rb::connect(None).map_err(|cause| {
            Error::new(format!("cannot reach the display: {cause}")).hint("The desktop must be X11, with DISPLAY set.")
        })?;
        let setup = connection.setup();
        let root = setup.roots.get(number).ok_or_else(|| failed("it has no such screen"))?.root;
        let codes = setup.max_keycode.saturating_sub(setup.min_keycode).saturating_add(1);
        let map = connection.get_keyboard_mapping(setup.min_keycode, codes).map_err(failed)?.reply().map_err(failed)?;
        let keyboard = map.keysyms.chunks(usize::from(map.keysyms_per_keycode).max(1)).map(Vec::from).collect();
        Ok(Self { connection, root, keyboard })
    }

    pub fn size(&self) -> Result<(u32, u32)> {
        let shape = self.connection.get_geometry(self.root).map_err(failed)?.reply().map_err(failed)?;
        Ok((shape.width.into(), shape.height.into()))
    }

    fn send(&self, kind: u8, detail: u8, [x, y]: [i16; 2]) -> Result<()> {
        let sent = self.connection.xtest_fake_input(kind, detail, x11rb::CURRENT_TIME, self.root, x, y, 0);
        sent.map_err(failed)?.check().map_err(failed)
    }

    pub fn move_to(&mut self, x: i32, y: i32) -> Result<()> {
        self.send(xproto::MOTION_NOTIFY_EVENT, 0, [x as i16, y as i16])
    }

    pub fn click(&mut self, right: bool) -> Result<()> {
        self.focus_unless_managed()?;
        self.tap(if right { RIGHT } else { LEFT })
    }

    pub fn scroll(&mut self, notches: i32) -> Result<()> {
        (0..notches.abs()).try_for_each(|_| self.tap(if notches < 0 { WHEEL_UP } else { WHEEL_DOWN }))
    }

    fn tap(&self, button: u8) -> Result<()> {
        [xproto::BUTTON_PRESS_EVENT, xproto::BUTTON_RELEASE_EVENT]
            .into_iter()
            .try_for_each(|kind| self.send(kind, button, [0, 0]))
    }

    /// With no window manager, nothing else gives a window the keyboard.
    fn focus_unless_managed(&self) -> Result<()> {
        let attributes =
            |window| self.connection.get_window_attributes(window).map_err(failed)?.reply().map_err(failed);
        let is_managed = attributes(self.root)?.all_event_masks.contains(xproto::EventMask::SUBSTRUCTURE_REDIRECT);
        let window = self.connection.query_pointer(self.root).map_err(failed)?.reply().map_err(failed)?.child;
        // A menu closes when its program loses the keyboard, even to the menu.
        if !is_managed && attributes(window).is_ok_and(|found| !found.override_redirect) {
            let asked = self.connection.set_input_focus(InputFocus::POINTER_ROOT, window, x11rb::CURRENT_TIME);
            asked.map_err(failed)?.ignore_error();
        }
        Ok(())
    }

    pub fn press(&mut self, keys: &[Key]) -> Result<()> {
        let (mut codes, mut borrowed) = (Vec::new(), Vec::new());
        for symbol in keys.iter().map(|key| symbol(*key)) {
            match (self.code_of(symbol, 0), self.code_of(symbol, 1).zip(self.code_of(SHIFT, 0))) {
                (Some(code), _) => codes.push(code),
                (None, Some((code, shift))) => codes.extend([shift, code]),
                (None, None) => {
                    let mut unused = self.keyboard.iter().enumerate().filter(|(_, all)| all.iter().all(|it| *it == 0));
                    let (place, _) = unused.nth(borrowed.len()).ok_or_else(|| failed("it has no spare key"))?;
                    self.assign(self.code_at(place), symbol)?;
                    [&mut codes, &mut borrowed].into_iter().for_each(|list| list.push(self.code_at(place)));
                }
            }
        }
        codes.iter().try_for_each(|code| self.send(xproto::KEY_PRESS_EVENT, *code, [0, 0]))?;
        codes.iter().rev().try_for_each(|code| self.send(xproto::KEY_RELEASE_EVENT, *code, [0, 0]))?;
        borrowed.into_iter().try_for_each(|code| self.assign(code, 0))
    }

    fn code_of(&self, symbol: u32, level: usize) -> Option<u8> {
        self.keyboard.iter().position(|all| all.get(level) == Some(&symbol)).map(|place| self.code_at(place))
    }

    fn code_at(&self, place: usize) -> u8 {
        self.connection.setup().min_keycode.saturating_add(place as u8)
    }

    fn assign(&self, code: u8, symbol: u32) -> Result<()> {
        std::thread::sleep(REMAP_PAUSE);
        self.connection.change_keyboard_mapping(1, code, 2, &[symbol; 2]).map_err(failed)?;
        self.connection.sync().map_err(failed)?;
        std::thread::sleep(REMAP_PAUSE);
        Ok(())
    }

    pub fn capture(&self) -> Result<Image> {
        let (width, height) = self.size()?;
        let asked = self.connection.get_image(ImageFormat::Z_PIXMAP, self.root, 0, 0, width as u16, height as u16, !0);
        let shot = asked.map_err(failed)?.reply().map_err(failed)?;
        if ![24, 32].contains(&shot.depth) || self.connection.setup().image_byte_order != ImageOrder::LSB_FIRST {
            return Err(Error::new(format!("the display has {} bits of colour", shot.depth)).hint("Set it to 24."));
        }
        let pixels = shot.data.as_chunks().0.iter().flat_map(|[blue, green, red, _]| [*red, *green, *blue]);
        Image::from_pixels(width, height, pixels.collect())
    }
}

fn symbol(key: Key) -> u32 {
    match key {
        Key::Named(number) => number,
        Key::Character(latin @ '\0'..='\u{ff}') => latin.into(),
        Key::Character(other) => 0x0100_0000 + u32::from(other),
    }
}
