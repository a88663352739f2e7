//! The JSON Schema that a final answer must match.

use serde_json::Value;

use crate::error::{Error, Result};
use crate::text;

const LOCATION: &str = "urn:output-schema";

pub struct OutputSchema {
    pub source: Value,
    schemas: boon::Schemas,
    root: boon::SchemaIndex,
}

impl OutputSchema {
    pub fn new(source: Value) -> Result<Self> {
        let invalid = |cause: boon::CompileError| {
            Error::new(format!("it is not a valid JSON Schema: {}", text::summary(&format!("{cause:#}"), 400)))
                .hint("Correct it.")
        };
        let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
        // With no loader, a `$ref` can reach neither a file nor the network.
        compiler.use_loader(Box::new(boon::SchemeUrlLoader::new()));
        compiler.add_resource(LOCATION, source.clone()).map_err(invalid)?;
        let root = compiler.compile(LOCATION, &mut schemas).map_err(invalid)?;
        Ok(Self { source, schemas, root })
    }

    /// The answer as bare JSON, or what is wrong with it.
    pub fn check<'a>(&self, answer: &'a str) -> Result<&'a str, String> {
        let fenced = answer.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
        let bare = fenced.map_or(answer, |inner| inner.strip_prefix("json").unwrap_or(inner)).trim();
        let value: Value = serde_json::from_str(bare).map_err(|cause| format!("it is not JSON ({cause})"))?;
        let verdict = self.schemas.validate(&value, self.root);
        verdict.map(|()| bare).map_err(|cause| {
            let details = format!("{cause:#}");
            text::summary(details.split_once('\n').map_or(&details, |(_, rest)| rest), 600)
        })
    }
}
