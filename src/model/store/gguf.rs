//! Writes the header of a GGUF version 3 file.

use super::quantize::Format;

pub const MAGIC: &[u8] = b"GGUF";
const VERSION: u32 = 3;
/// The header and each tensor are padded to a multiple of this.
pub const ALIGNMENT: usize = 32;

pub enum Field<'a> {
    U32(u32),
    F32(f32),
    Bool(bool),
    Text(&'a str),
    Texts(&'a [String]),
    I32s(&'a [i32]),
}

pub struct TensorInfo {
    pub name: String,
    /// The length of a row first, which is the reverse of PyTorch's order.
    pub dimensions: Vec<u64>,
    pub format: Format,
}

pub mod type_id {
    pub const U32: u32 = 4;
    pub const I32: u32 = 5;
    pub const F32: u32 = 6;
    pub const BOOL: u32 = 7;
    pub const TEXT: u32 = 8;
    pub const ARRAY: u32 = 9;
}

#[derive(Default)]
struct Bytes(Vec<u8>);

impl Bytes {
    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn u32(&mut self, number: u32) -> &mut Self {
        self.raw(&number.to_le_bytes())
    }

    fn u64(&mut self, number: u64) -> &mut Self {
        self.raw(&number.to_le_bytes())
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.u64(text.len() as u64).raw(text.as_bytes())
    }

    fn array(&mut self, element: u32, length: usize) -> &mut Self {
        self.u32(type_id::ARRAY).u32(element).u64(length as u64)
    }
}

pub fn header<'a>(fields: &[(&str, Field<'_>)], tensors: impl ExactSizeIterator<Item = &'a TensorInfo>) -> Vec<u8> {
    let mut out = Bytes::default();
    out.raw(MAGIC).u32(VERSION).u64(tensors.len() as u64).u64(fields.len() as u64);
    for (key, field) in fields {
        out.text(key);
        match *field {
            Field::U32(number) => out.u32(type_id::U32).u32(number),
            Field::F32(number) => out.u32(type_id::F32).raw(&number.to_le_bytes()),
            Field::Bool(flag) => out.u32(type_id::BOOL).raw(&[flag.into()]),
            Field::Text(text) => out.u32(type_id::TEXT).text(text),
            Field::Texts(texts) => texts.iter().fold(out.array(type_id::TEXT, texts.len()), |out, text| out.text(text)),
            Field::I32s(all) => all.iter().fold(out.array(type_id::I32, all.len()), |out, n| out.raw(&n.to_le_bytes())),
        };
    }
    let mut offset = 0;
    for TensorInfo { name, dimensions, format } in tensors {
        out.text(name).u32(dimensions.len() as u32);
        dimensions.iter().fold(&mut out, |out, length| out.u64(*length)).u32(*format as u32).u64(offset);
        offset += format.bytes(dimensions.iter().product()).next_multiple_of(ALIGNMENT as u64);
    }
    out.0.resize(out.0.len().next_multiple_of(ALIGNMENT), 0);
    out.0
}
