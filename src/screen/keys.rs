//! The names that models use for keys.

use crate::error::{Error, Result};

/// Each with its number in X11, by which every system's code knows it.
const NAMED: [(&str, u32); 19] = [
    ("backspace", 0xff08),
    ("tab", TAB),
    ("enter return", ENTER),
    ("esc escape", 0xff1b),
    ("home", 0xff50),
    ("left arrowleft", 0xff51),
    ("up arrowup", 0xff52),
    ("right arrowright", 0xff53),
    ("down arrowdown", 0xff54),
    ("pageup prior pgup", 0xff55),
    ("pagedown next pgdn", 0xff56),
    ("end", 0xff57),
    ("insert", 0xff63),
    ("menu", 0xff67),
    ("shift", SHIFT),
    ("ctrl control", 0xffe3),
    ("alt option", 0xffe9),
    ("super cmd command meta win", 0xffeb),
    ("delete del", 0xffff),
];
const TAB: u32 = 0xff09;
const ENTER: u32 = 0xff0d;
pub const SHIFT: u32 = 0xffe1;
pub const F1: u32 = 0xffbe;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Key {
    Character(char),
    Named(u32),
}

impl Key {
    pub fn typed(c: char) -> Result<Self> {
        match c {
            '\n' => Ok(Self::Named(ENTER)),
            '\t' => Ok(Self::Named(TAB)),
            c if c.is_control() => Err(Error::new(format!("{c:?} cannot be typed")).hint("Use the action `key`.")),
            c => Ok(Self::Character(c)),
        }
    }
}

/// Keys that are held together, as in `ctrl+shift+s`.
pub fn chord(text: &str) -> Result<Vec<Key>> {
    let text = match text.strip_suffix('+') {
        Some(held) if held.is_empty() || held.ends_with('+') => format!("{held}plus"),
        _ => text.into(),
    };
    // In `ctrl+S` the capital is only how such things are written.
    let text = if text.contains('+') { text.to_lowercase() } else { text };
    text.split('+').map(key).collect()
}

fn key(name: &str) -> Result<Key> {
    if let Ok(single) = name.parse() {
        return Key::typed(single);
    }
    let plain = name.to_lowercase().replace('_', "");
    let function = plain.strip_prefix('f').and_then(|number| number.parse().ok()).filter(|it| (1..=12).contains(it));
    let named = NAMED.iter().find(|(names, _)| names.split(' ').any(|it| it == plain)).map(|(_, number)| *number);
    let character = [("space", ' '), ("plus", '+'), ("minus", '-')].into_iter().find(|(it, _)| *it == plain);
    let found = named.or(function.map(|number: u32| F1 + number - 1)).map(Key::Named);
    found.or(character.map(|(_, c)| Key::Character(c))).ok_or_else(|| {
        Error::new(format!("there is no key {name:?}")).hint("Write keys as in `ctrl+s`, `enter` or `pagedown`.")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_known_however_they_are_written() {
        let ctrl = Key::Named(0xffe3);
        assert_eq!(chord("Ctrl+S").unwrap(), [ctrl, Key::Character('s')]);
        assert_eq!(chord("control++").unwrap(), [ctrl, Key::Character('+')]);
        assert_eq!(chord("Page_Down").unwrap(), chord("pgdn").unwrap());
        assert_eq!(chord("F12").unwrap(), [Key::Named(0xffc9)]);
        assert!(["ctrl+", "f13", "hello"].iter().all(|text| chord(text).is_err()));
    }
}
