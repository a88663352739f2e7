//! Whether a GGUF file is as long as its header says. This only adds up sizes: the worker parses the rest, confined.

use std::io::{self, BufReader, ErrorKind, Read, Seek};

use super::gguf::{ALIGNMENT, MAGIC, type_id};

const ALIGNMENT_KEY: &[u8] = b"general.alignment";
/// The bytes of a value of each type. Text and arrays give their own length.
const VALUE_BYTES: [u64; 13] = [1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8];
/// A tensor's type, the weights in one of its blocks, and that block's bytes.
#[rustfmt::skip]
const BLOCKS: [(u32, u64, u64); 31] = [
    (0, 1, 4), (1, 1, 2), (2, 32, 18), (3, 32, 20), (6, 32, 22), (7, 32, 24), (8, 32, 34), (10, 256, 84),
    (11, 256, 110), (12, 256, 144), (13, 256, 176), (14, 256, 210), (15, 256, 292), (16, 256, 66), (17, 256, 74),
    (18, 256, 98), (19, 256, 50), (20, 32, 18), (21, 256, 110), (22, 256, 82), (23, 256, 136), (24, 1, 1), (25, 1, 2),
    (26, 1, 4), (27, 1, 8), (28, 1, 8), (29, 256, 56), (30, 1, 2), (34, 256, 54), (35, 256, 66), (39, 32, 17),
];

/// A version or a type that is not known here gets the benefit of the doubt.
pub fn is_cut_short(file: impl Read + Seek, length: u64) -> io::Result<bool> {
    match (Header { file: BufReader::new(file), read: 0, length }).end_of_tensors() {
        Ok(end) => Ok(end > length),
        Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => Ok(true),
        Err(cause) if cause.kind() == ErrorKind::Unsupported => Ok(false),
        Err(cause) => Err(cause),
    }
}

struct Header<R> {
    file: BufReader<R>,
    read: u64,
    length: u64,
}

impl<R: Read + Seek> Header<R> {
    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read += N as u64;
        self.file.read_exact(&mut bytes).map(|()| bytes)
    }

    fn u32(&mut self) -> io::Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> io::Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn skip(&mut self, bytes: u64) -> io::Result<()> {
        self.read = self.read.checked_add(bytes).filter(|end| *end <= self.length).ok_or(ErrorKind::UnexpectedEof)?;
        self.file.seek_relative(bytes as i64)
    }

    fn skip_values(&mut self, kind: u32, count: u64) -> io::Result<()> {
        match VALUE_BYTES.get(kind as usize) {
            _ if kind == type_id::TEXT => (0..count).try_for_each(|_| self.u64().and_then(|bytes| self.skip(bytes))),
            Some(bytes @ 1..) => self.skip(count.saturating_mul(*bytes)),
            _ => Err(ErrorKind::Unsupported.into()),
        }
    }

    /// Reads one field, and returns the alignment if that is what it sets.
    fn field(&mut self) -> io::Result<Option<u32>> {
        let is_alignment = match self.u64()? {
            bytes if bytes == ALIGNMENT_KEY.len() as u64 => self.bytes::<{ ALIGNMENT_KEY.len() }>()? == ALIGNMENT_KEY,
            bytes => self.skip(bytes).map(|()| false)?,
        };
        let (kind, count) = match self.u32()? {
            type_id::U32 if is_alignment => return self.u32().map(Some),
            type_id::ARRAY => (self.u32()?, self.u64()?),
            kind => (kind, 1),
        };
        self.skip_values(kind, count).map(|()| None)
    }

    /// Reads one tensor's description, and returns where it ends among the tensors.
    fn tensor(&mut self) -> io::Result<u64> {
        self.skip_values(type_id::TEXT, 1)?;
        let weights = (0..self.u32()?).try_fold(1, |all, _| self.u64().map(|side| side.saturating_mul(all)))?;
        let (kind, offset) = (self.u32()?, self.u64()?);
        let block = BLOCKS.iter().find(|(known, ..)| *known == kind);
        Ok(offset.saturating_add(block.map_or(0, |(_, held, bytes)| (weights / held).saturating_mul(*bytes))))
    }

    fn end_of_tensors(mut self) -> io::Result<u64> {
        self.skip(MAGIC.len() as u64)?;
        if !matches!(self.u32()?, 2 | 3) {
            return Err(ErrorKind::Unsupported.into());
        }
        let (tensors, fields, mut alignment) = (self.u64()?, self.u64()?, ALIGNMENT as u64);
        for _ in 0..fields {
            alignment = self.field()?.map_or(alignment, |set| set.max(1).into());
        }
        let end = (0..tensors).try_fold(0, |end, _| self.tensor().map(|own| own.max(end)))?;
        Ok(if tensors == 0 { self.read } else { self.read.next_multiple_of(alignment).saturating_add(end) })
    }
}

#[cfg(test)]
mod tests {
    use super::super::gguf::{self, Field, TensorInfo};
    use super::super::quantize::Format;
    use super::*;

    #[test]
    fn every_shorter_copy_is_cut_short() {
        let words = ["a".to_owned(), "bc".to_owned()];
        let fields =
            [("general.alignment", Field::U32(32)), ("words", Field::Texts(&words)), ("kinds", Field::I32s(&[1, 2]))];
        let tensors =
            [Format::F32, Format::Q4_0].map(|format| TensorInfo { name: "t".into(), dimensions: vec![32, 2], format });
        let mut file = gguf::header(&fields, tensors.iter());
        file.resize(file.len() + 64 * 4 + 2 * 18, 0);
        for length in 0..=file.len() {
            let found = is_cut_short(io::Cursor::new(&file[..length]), length as u64).unwrap();
            assert_eq!(found, length < file.len(), "{length}");
        }
    }
}
