//! Converts a Llama-shaped model with a byte-pair tokenizer from bfloat16 safetensors to GGUF.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use half::bf16;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::gguf::{self, Field, TensorInfo};
use super::quantize::{BLOCK, Format};
use crate::config::settings::{Conversion, Quantization};
use crate::error::{Context, Error, Result};
use crate::os;

const EMBEDDING: &str = "token_embd.weight";
const NORMAL_TOKEN: i32 = 1;
const CONTROL_TOKEN: i32 = 3;
const QUANTIZATION_VERSION: u32 = 2;

const OUTER_NAMES: [(&str, &str); 3] =
    [("model.embed_tokens", "token_embd"), ("model.norm", "output_norm"), ("lm_head", "output")];
const LAYER_NAMES: [(&str, &str); 9] = [
    ("input_layernorm", "attn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("post_attention_layernorm", "ffn_norm"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

#[derive(Deserialize)]
struct Shape {
    model_type: String,
    num_hidden_layers: u32,
    max_position_embeddings: u32,
    hidden_size: u32,
    intermediate_size: u32,
    num_attention_heads: std::num::NonZeroU32,
    num_key_value_heads: std::num::NonZeroU32,
    rope_theta: f32,
    rms_norm_eps: f32,
    bos_token_id: u32,
    eos_token_id: u32,
}

#[derive(Deserialize)]
struct Stored {
    dtype: String,
    shape: Vec<u32>,
    data_offsets: (u64, u64),
}

struct Tensor {
    info: TensorInfo,
    start: u64,
    rows: usize,
    columns: usize,
    /// Set for the two projections whose rows must be reordered.
    rows_per_head: Option<usize>,
}

pub fn to_gguf(folder: &Path, name: &str, conversion: &Conversion, out: &mut dyn Write) -> Result<()> {
    let shape: Shape = read_json(&folder.join("config.json"))?;
    if shape.model_type != "llama" {
        return Err(
            Error::new(format!("a `{}` model cannot be converted", shape.model_type)).hint("Use its GGUF file.")
        );
    }
    let (format, file_type) = match conversion.quantization {
        Quantization::Q4_0 => (Format::Q4_0, 2),
        Quantization::Q8_0 => (Format::Q8_0, 7),
    };
    let path = folder.join("model.safetensors");
    let weights = File::open(&path).at("read", &path)?;
    let tensors = list_tensors(&weights, &shape, format).at("convert", &path)?;
    let tokenizer = Tokenizer::read(folder)?;
    let fields = [
        ("general.architecture", Field::Text("llama")),
        ("general.name", Field::Text(name)),
        ("general.file_type", Field::U32(file_type)),
        ("general.quantization_version", Field::U32(QUANTIZATION_VERSION)),
        ("llama.block_count", Field::U32(shape.num_hidden_layers)),
        ("llama.context_length", Field::U32(shape.max_position_embeddings)),
        ("llama.embedding_length", Field::U32(shape.hidden_size)),
        ("llama.feed_forward_length", Field::U32(shape.intermediate_size)),
        ("llama.attention.head_count", Field::U32(shape.num_attention_heads.get())),
        ("llama.attention.head_count_kv", Field::U32(shape.num_key_value_heads.get())),
        ("llama.attention.layer_norm_rms_epsilon", Field::F32(shape.rms_norm_eps)),
        ("llama.rope.freq_base", Field::F32(shape.rope_theta)),
        ("llama.rope.dimension_count", Field::U32(shape.hidden_size / shape.num_attention_heads)),
        ("tokenizer.ggml.model", Field::Text("gpt2")),
        ("tokenizer.ggml.pre", Field::Text(&conversion.pretokenizer)),
        ("tokenizer.ggml.tokens", Field::Texts(&tokenizer.tokens)),
        ("tokenizer.ggml.token_type", Field::I32s(&tokenizer.kinds)),
        ("tokenizer.ggml.merges", Field::Texts(&tokenizer.merges)),
        ("tokenizer.ggml.bos_token_id", Field::U32(shape.bos_token_id)),
        ("tokenizer.ggml.eos_token_id", Field::U32(shape.eos_token_id)),
        ("tokenizer.ggml.add_bos_token", Field::Bool(false)),
        ("tokenizer.chat_template", Field::Text(&tokenizer.template)),
    ];
    out.write_all(&gguf::header(&fields, tensors.iter().map(|tensor| &tensor.info)))?;
    tensors.iter().try_for_each(|tensor| write_tensor(&weights, tensor, out))
}

fn list_tensors(weights: &File, shape: &Shape, format: Format) -> Result<Vec<Tensor>> {
    let file_length = weights.metadata()?.len();
    let mut length = [0; 8];
    os::read_at(weights, &mut length, 0)?;
    let mut header = vec![0; u64::from_le_bytes(length).min(file_length).min(1 << 26) as usize];
    os::read_at(weights, &mut header, 8)?;
    let data_start = 8 + header.len() as u64;
    let mut entries: BTreeMap<String, Value> = serde_json::from_slice(&header)?;
    entries.remove("__metadata__");

    let tensor = |(source, entry): (String, Value)| {
        let unusable =
            || Error::new(format!("the tensor `{source}` has a name, type or shape that cannot be converted"));
        let (stored, name) = (Stored::deserialize(entry)?, gguf_name(&source).ok_or_else(unusable)?);
        let (rows, columns, format) = match stored.shape[..] {
            [length] => (1, length as usize, Format::F32),
            [rows, columns] if (columns as usize).is_multiple_of(BLOCK) => {
                (rows as usize, columns as usize, if name == EMBEDDING { Format::Q8_0 } else { format })
            }
            _ => return Err(unusable()),
        };
        let heads = [("attn_q.", shape.num_attention_heads), ("attn_k.", shape.num_key_value_heads)];
        let heads = heads.iter().find(|(part, _)| name.contains(part)).map(|(_, heads)| heads.get() as usize);
        let (start, end) = stored.data_offsets;
        // The file's size bounds both rows and columns only if neither is 0.
        let bytes = (rows as u64 * columns as u64).checked_mul(2).filter(|bytes| *bytes > 0);
        let fits = end <= file_length - data_start && bytes.is_some_and(|bytes| end.checked_sub(start) == Some(bytes));
        if stored.dtype != "BF16" || !fits || heads.is_some_and(|heads| !rows.is_multiple_of(heads * 2)) {
            return Err(unusable());
        }
        let info = TensorInfo {
            name,
            dimensions: stored.shape.iter().rev().map(|length| u64::from(*length)).collect(),
            format,
        };
        Ok(Tensor { info, start: data_start + start, rows, columns, rows_per_head: heads.map(|heads| rows / heads) })
    };
    entries.into_iter().map(tensor).collect()
}

fn gguf_name(source: &str) -> Option<String> {
    let source = source.strip_suffix(".weight")?;
    let look_up = |table: &[(&str, &'static str)], name: &str| Some(table.iter().find(|pair| pair.0 == name)?.1);
    Some(match source.strip_prefix("model.layers.").and_then(|rest| rest.split_once('.')) {
        Some((layer, part)) => format!("blk.{layer}.{}.weight", look_up(&LAYER_NAMES, part)?),
        None => format!("{}.weight", look_up(&OUTER_NAMES, source)?),
    })
}

/// One row at a time, so that memory stays flat.
fn write_tensor(weights: &File, tensor: &Tensor, out: &mut dyn Write) -> Result<()> {
    let (mut raw, mut row, mut encoded, mut written) = (vec![0; tensor.columns * 2], Vec::new(), Vec::new(), 0);
    for number in 0..tensor.rows {
        let source = tensor.rows_per_head.map_or(number, |per_head| rotary_source_row(number, per_head));
        os::read_at(weights, &mut raw, tensor.start + (source * tensor.columns * 2) as u64)?;
        row.clear();
        row.extend(raw.as_chunks().0.iter().map(|pair| bf16::from_le_bytes(*pair).to_f32()));
        encoded.clear();
        tensor.info.format.encode(&row, &mut encoded);
        out.write_all(&encoded)?;
        written += encoded.len();
    }
    Ok(out.write_all(&vec![0; written.next_multiple_of(gguf::ALIGNMENT) - written])?)
}

/// Rotary embedding turns pairs of rows. The source keeps each pair half a head apart; GGUF keeps it adjacent.
fn rotary_source_row(row: usize, per_head: usize) -> usize {
    let within = row % per_head;
    row - within + within / 2 + (within % 2) * (per_head / 2)
}

struct Tokenizer {
    tokens: Vec<String>,
    kinds: Vec<i32>,
    merges: Vec<String>,
    template: String,
}

impl Tokenizer {
    fn read(folder: &Path) -> Result<Self> {
        let source: Value = read_json(&folder.join("tokenizer.json"))?;
        let settings: Value = read_json(&folder.join("tokenizer_config.json"))?;
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let added: HashSet<String> =
            list(&source["added_tokens"]).iter().filter_map(|token| Some(token["content"].as_str()?.into())).collect();
        let mut numbered: Vec<(String, u32)> = BTreeMap::deserialize(&source["model"]["vocab"])?.into_iter().collect();
        numbered.sort_by_key(|(_, number)| *number);
        let tokens: Vec<String> = numbered.into_iter().map(|(token, _)| token).collect();
        let kinds =
            tokens.iter().map(|token| if added.contains(token) { CONTROL_TOKEN } else { NORMAL_TOKEN }).collect();
        let merge = |merge: Value| {
            String::deserialize(&merge).or_else(|_| Vec::<String>::deserialize(&merge).map(|pair| pair.join(" ")))
        };
        let merges = list(&source["model"]["merges"]).into_iter().map(merge).collect::<Result<_, _>>()?;
        Ok(Self { tokens, kinds, merges, template: String::deserialize(&settings["chat_template"])? })
    }
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&fs::read(path).at("read", path)?).at("use", path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tensor_cannot_be_larger_than_its_file() {
        let shape = r#"{"model_type": "llama", "num_hidden_layers": 1, "max_position_embeddings": 1, "hidden_size": 1,
            "intermediate_size": 1, "num_attention_heads": 1, "num_key_value_heads": 1, "rope_theta": 1,
            "rms_norm_eps": 1, "bos_token_id": 1, "eos_token_id": 1}"#;
        let is_accepted = |dimensions: [u32; 2], offsets: [u64; 2]| {
            let tensor = serde_json::json!({"dtype": "BF16", "shape": dimensions, "data_offsets": offsets});
            let (header, mut file) = (format!(r#"{{"lm_head.weight": {tensor}}}"#), tempfile::tempfile().unwrap());
            file.write_all(&[&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[0; 64]].concat()).unwrap();
            list_tensors(&file, &serde_json::from_str(shape).unwrap(), Format::Q8_0).is_ok()
        };
        let huge = u32::MAX - 31;
        assert!(is_accepted([1, 32], [0, 64]));
        assert!(!is_accepted([0, huge], [0, 0]) && !is_accepted([huge, 0], [0, 0]) && !is_accepted([huge; 2], [1, 0]));
    }

    #[test]
    fn the_halves_of_each_head_are_interleaved() {
        assert_eq!(
            (0..12).map(|row| rotary_source_row(row, 6)).collect::<Vec<_>>(),
            [0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11]
        );
    }
}
