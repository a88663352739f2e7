//! The block formats of GGUF tensors. Only exactly specified float operations are used,
//! so every machine writes the same bytes and the result can be pinned.

use half::f16;

/// Weights to a block.
pub const BLOCK: usize = 32;

/// Numbered as in GGUF.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    F32 = 0,
    Q4_0 = 2,
    Q8_0 = 8,
}

impl Format {
    pub fn bytes(self, weights: u64) -> u64 {
        match self {
            Self::F32 => weights * 4,
            Self::Q4_0 => weights / BLOCK as u64 * 18,
            Self::Q8_0 => weights / BLOCK as u64 * 34,
        }
    }

    pub fn encode(self, row: &[f32], out: &mut Vec<u8>) {
        let blocks = row.as_chunks::<BLOCK>().0.iter();
        match self {
            Self::F32 => out.extend(row.iter().flat_map(|weight| weight.to_le_bytes())),
            Self::Q4_0 => blocks.for_each(|block| four_bits(block, out)),
            Self::Q8_0 => blocks.for_each(|block| eight_bits(block, out)),
        }
    }
}

/// Writes a block's scale, and returns what its weights are multiplied by.
fn write_scale(scale: f32, out: &mut Vec<u8>) -> f32 {
    out.extend(f16::from_f32(scale).to_le_bytes());
    if scale == 0.0 { 0.0 } else { scale.recip() }
}

fn furthest_from_zero(block: &[f32; BLOCK]) -> f32 {
    block.iter().fold(block[0], |best, weight| if weight.abs() > best.abs() { *weight } else { best })
}

/// Levels run from -8 to 7, and the extreme weight takes -8. A byte holds one weight from each half.
fn four_bits(block: &[f32; BLOCK], out: &mut Vec<u8>) {
    let factor = write_scale(furthest_from_zero(block) / -8.0, out);
    let levels = block.map(|weight| ((weight * factor + 8.5) as u8).min(15));
    let (low, high) = levels.split_at(BLOCK / 2);
    out.extend(low.iter().zip(high).map(|(low, high)| low | high << 4));
}

fn eight_bits(block: &[f32; BLOCK], out: &mut Vec<u8>) {
    let factor = write_scale(furthest_from_zero(block).abs() / 127.0, out);
    out.extend(block.map(|weight| ((weight * factor).round() as i8).cast_unsigned()));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_weight_lands_within_one_step(block in prop::array::uniform32(-4.0f32..4.0)) {
            for format in [Format::Q4_0, Format::Q8_0] {
                let mut bytes = Vec::new();
                format.encode(&block, &mut bytes);
                prop_assert_eq!(bytes.len() as u64, format.bytes(32));
                let scale = f16::from_le_bytes([bytes[0], bytes[1]]).to_f32();
                for (n, weight) in block.iter().enumerate() {
                    let level = match format {
                        Format::Q4_0 => f32::from(bytes[2 + n % 16] >> (n / 16 * 4) & 15) - 8.0,
                        _ => f32::from(bytes[2 + n].cast_signed()),
                    };
                    prop_assert!((level * scale - weight).abs() <= scale.abs() * 1.01);
                }
            }
        }
    }
}
