//! A small PNG of two colours, to see whether a model can see.

use crate::error::Result;
use crate::model::Image;

const COLOURS: [(&str, [u8; 3]); 5] = [
    ("red", [255, 0, 0]),
    ("green", [0, 170, 0]),
    ("blue", [0, 0, 255]),
    ("yellow", [255, 255, 0]),
    ("black", [0, 0, 0]),
];
/// Some servers refuse anything much smaller.
const SIDE: u8 = 64;

/// The image, and the names of its left and right halves.
pub fn two_colours(seed: u32) -> Result<(Image, [&'static str; 2])> {
    let first = seed as usize % COLOURS.len();
    let second = (first + 1 + seed as usize / COLOURS.len() % (COLOURS.len() - 1)) % COLOURS.len();
    let halves = [COLOURS[first], COLOURS[second]];
    let pixels = halves.map(|(_, colour)| colour.repeat(usize::from(SIDE / 2))).concat();
    let image = Image::from_pixels(SIDE.into(), SIDE.into(), pixels.repeat(SIDE.into()))?;
    Ok((image, halves.map(|(name, _)| name)))
}

/// The colours that a text names, in the order of their first mention.
pub fn colours_in(text: &str) -> Vec<&'static str> {
    let mut named = Vec::new();
    for word in text.split(|c: char| !c.is_alphabetic()) {
        let colour = COLOURS.iter().map(|(name, _)| *name).find(|name| name.eq_ignore_ascii_case(word));
        named.extend(colour.filter(|colour| !named.contains(colour)));
    }
    named
}
