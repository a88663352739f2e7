//! WAV headers and Tesseract's table.

use crate::media::{ocr, sound};

pub fn wav(input: &[u8]) {
    let mended = sound::with_true_lengths(input.to_vec());
    assert_eq!((mended.len(), mended.get(44..)), (input.len(), input.get(44..)));
    assert_eq!(sound::with_true_lengths(mended.clone()), mended);

    let made = sound::wav(input);
    let stated = |at: usize| u32::from_le_bytes(made[at..at + 4].try_into().unwrap()) as usize;
    assert_eq!((sound::ending(&made), stated(4), stated(40)), (Some("wav"), made.len() - 8, input.len() & !1));
}

pub fn ocr(input: &[u8]) {
    let table = String::from_utf8_lossy(input);
    let [plain, enlarged] = [1, 2].map(|times| ocr::phrases(&table, times));
    assert_eq!(plain.len(), enlarged.len());
    for (plain, enlarged) in plain.iter().zip(enlarged) {
        assert!(!plain.text.is_empty() && plain.text.split(' ').all(|word| table.contains(word)));
        assert_eq!((&plain.text, plain.x / 2, plain.y / 2), (&enlarged.text, enlarged.x, enlarged.y));
    }
}
