//! Large values, kept beside a chain under their digest so that its lines stay short.

use std::io::Read;
use std::path::PathBuf;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Context, Error, Result};
use crate::home::durable;
use crate::{digest, text};

const LONGEST_INLINE: usize = 32 * 1024;
/// JSON readers stop at some depth, ours at 128, and a line that cannot be read would end its session.
const DEEPEST: usize = 100;

/// An element of an entry's `blobs` list.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Reference {
    /// A JSON pointer into the entry's data, where `null` stands in for the value.
    pub field: String,
    pub sha256: String,
    pub bytes: u64,
}

pub struct Blobs(pub PathBuf);

impl Blobs {
    /// Moves every long string in `data` to a blob. What is nested too deeply first becomes its JSON text.
    pub fn move_long_strings(&self, data: &mut Value) -> Result<()> {
        let mut moved = Vec::new();
        self.visit(data, &mut String::new(), 0, &mut moved)?;
        moved.into_iter().try_for_each(|reference| list(data, reference))
    }

    fn visit(&self, value: &mut Value, pointer: &mut String, depth: usize, moved: &mut Vec<Reference>) -> Result<()> {
        if depth == DEEPEST && (value.is_array() || value.is_object()) {
            *value = value.to_string().into();
        }
        let children: Vec<(String, &mut Value)> = match value {
            Value::String(text) if text.len() > LONGEST_INLINE => {
                moved.push(self.store(pointer, text.as_bytes())?);
                *value = Value::Null;
                return Ok(());
            }
            Value::Array(items) => items.iter_mut().enumerate().map(|(n, item)| (n.to_string(), item)).collect(),
            Value::Object(map) => map.iter_mut().map(|(k, v)| (k.replace('~', "~0").replace('/', "~1"), v)).collect(),
            _ => return Ok(()),
        };
        let length = pointer.len();
        for (name, child) in children {
            pointer.extend(["/", &name]);
            self.visit(child, pointer, depth + 1, moved)?;
            pointer.truncate(length);
        }
        Ok(())
    }

    /// Sets `field` to bytes that may not be text. They stay inline if they are short and are.
    pub fn attach(&self, data: &mut Value, field: &str, bytes: &[u8]) -> Result<()> {
        let inline = Some(bytes).filter(|bytes| bytes.len() <= LONGEST_INLINE).and_then(|b| str::from_utf8(b).ok());
        data[field] = inline.into();
        if inline.is_none() {
            list(data, self.store(&format!("/{field}"), bytes)?)?;
        }
        Ok(())
    }

    fn store(&self, field: &str, bytes: &[u8]) -> Result<Reference> {
        let reference = Reference { field: field.into(), sha256: digest::of(bytes), bytes: bytes.len() as u64 };
        if self.check(&reference).is_err() {
            durable::write(&self.0.join(&reference.sha256), bytes)?;
        }
        Ok(reference)
    }

    /// Puts blobs back in place. A command's full output is only for an auditor, so it can be left out.
    pub fn restore(&self, data: &mut Value, with_output: bool) -> Result<()> {
        for reference in references(data)?.iter().filter(|reference| with_output || reference.field != "/output") {
            let mut bytes = Vec::new();
            self.open(reference)?.read_to_end(&mut bytes).context("cannot read a blob")?;
            matches(reference, &digest::of(&bytes))?;
            if let Some(slot) = data.pointer_mut(&reference.field) {
                *slot = String::from_utf8_lossy(&bytes).into();
            }
        }
        Ok(())
    }

    /// `data` is still JSON, since few entries have blobs and parsing is most of the cost of verifying.
    pub fn check_all(&self, data: &[u8]) -> Result<()> {
        static MENTION: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(r#""blobs""#));
        if MENTION.find(data).is_none() {
            return Ok(());
        }
        references(&serde_json::from_slice(data)?)?.iter().try_for_each(|reference| self.check(reference))
    }

    fn check(&self, reference: &Reference) -> Result<()> {
        matches(reference, &digest::of_reader(self.open(reference)?).context("cannot read a blob")?)
    }

    /// One byte more than is due is enough to show that it grew.
    fn open(&self, reference: &Reference) -> Result<impl Read> {
        let file = text::open_existing(&self.path(reference)?).context("cannot read the blob")?;
        Ok(file.take(reference.bytes.saturating_add(1)))
    }

    fn path(&self, reference: &Reference) -> Result<PathBuf> {
        if !digest::is_valid(&reference.sha256) {
            return Err(Error::new("a blob's name is not a digest"));
        }
        Ok(self.0.join(&reference.sha256))
    }
}

fn matches(reference: &Reference, found: &str) -> Result<()> {
    if found == reference.sha256 { Ok(()) } else { Err(Error::new(format!("blob {} was changed", reference.sha256))) }
}

fn references(data: &Value) -> Result<Vec<Reference>> {
    data.get("blobs").map_or(Ok(Vec::new()), |list| Ok(Vec::deserialize(list)?))
}

fn list(data: &mut Value, reference: Reference) -> Result<()> {
    let mut all = references(data)?;
    all.push(reference);
    data["blobs"] = serde_json::to_value(all)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::ledger::{Entry, Kind};

    #[test]
    fn data_of_any_depth_can_be_read_back() {
        let nested = |levels| (0..levels).fold(json!("x".repeat(LONGEST_INLINE)), |inner, _| json!([inner]));
        let folder = tempfile::tempdir().unwrap();
        let (blobs, mut data) = (Blobs(folder.path().into()), json!({"arguments": nested(127)}));
        blobs.move_long_strings(&mut data).unwrap();
        let line = serde_json::to_vec(&Entry::after(None, Kind::Action, data)).unwrap();
        let mut read = serde_json::from_slice::<Entry>(&line).unwrap().data;
        blobs.restore(&mut read, true).unwrap();
        let deepest = read["arguments"].pointer(&"/0".repeat(DEEPEST - 1)).unwrap();
        assert_eq!(deepest.as_str(), Some(nested(128 - DEEPEST).to_string().as_str()));
    }
}
