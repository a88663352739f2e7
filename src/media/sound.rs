//! The little that must be known of audio files.

const SAMPLES_A_SECOND: u32 = 16_000;
const HEADER_BYTES: u32 = 36;

/// The ending of its name, by which servers tell its format.
pub fn ending(audio: &[u8]) -> Option<&'static str> {
    Some(match audio {
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'A', b'V', b'E', ..] => "wav",
        [b'O', b'g', b'g', b'S', ..] => "ogg",
        [b'f', b'L', b'a', b'C', ..] => "flac",
        [b'I', b'D', b'3', ..] | [0xFF, 0xE0..=0xFD, ..] => "mp3",
        [_, _, _, _, b'f', b't', b'y', b'p', ..] => "m4a",
        [0x1A, 0x45, 0xDF, 0xA3, ..] => "webm",
        _ => return None,
    })
}

/// Makes a file of raw 16-bit mono samples.
pub fn wav(samples: &[u8]) -> Vec<u8> {
    let (format, rates) =
        ([1u16, 1].map(u16::to_le_bytes), [SAMPLES_A_SECOND, 2 * SAMPLES_A_SECOND].map(u32::to_le_bytes));
    let header: [&[u8]; 5] = [
        b"RIFF\0\0\0\0WAVEfmt \x10\0\0\0",
        format.as_flattened(),
        rates.as_flattened(),
        b"\x02\0\x10\0",
        b"data\0\0\0\0",
    ];
    with_true_lengths([&header.concat(), &samples[..samples.len() & !1]].concat())
}

/// A program that writes a WAV to a pipe cannot go back to fill these in, and strict readers need them.
pub fn with_true_lengths(mut audio: Vec<u8>) -> Vec<u8> {
    let start = HEADER_BYTES as usize;
    let stated =
        audio.get(start..start + 8).and_then(|it| Some(u32::from_le_bytes(it.strip_prefix(b"data")?.try_into().ok()?)));
    if let (Some("wav"), Some(stated), Ok(whole)) = (ending(&audio), stated, u32::try_from(audio.len()))
        && (stated == 0 || stated > whole - HEADER_BYTES - 8)
    {
        audio[4..8].copy_from_slice(&(whole - 8).to_le_bytes());
        audio[start + 4..start + 8].copy_from_slice(&(whole - HEADER_BYTES - 8).to_le_bytes());
    }
    audio
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_get_the_header_that_a_recorder_would_write() {
        let expected =
            b"RIFF\x26\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x80\x3e\0\0\0\x7d\0\0\x02\0\x10\0data\x02\0\0\0ab";
        assert_eq!(wav(b"abc"), expected);
    }
}
