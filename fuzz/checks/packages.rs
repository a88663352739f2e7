//! What comes from elsewhere as a file: manifests, archives and models.

use std::fs;
use std::path::{Component, Path};
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{fixture, scratch};
use crate::config::settings::{Conversion, Quantization};
use crate::custody as export;
use crate::digest;
use crate::error::Result;
use crate::home::Home;
use crate::identity::{self, AgentKey, attest};
use crate::model::store::to_gguf;
use crate::supply::bundle;

fn assert_stays_inside(name: &str) {
    let is_plain = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
    assert!(is_plain && !name.is_empty() && !name.contains('\0'), "{name:?}");
}

/// Of a release, a bundle and an export.
pub fn manifests(input: &[u8]) {
    static OWNER: LazyLock<(AgentKey, ssh_key::Certificate, String)> = LazyLock::new(|| {
        let home = Home::evidence(fixture("home-v1"));
        let owner = identity::fingerprint(&identity::owner(&home).unwrap());
        let copy = Home::at(scratch().into());
        fs::create_dir_all(copy.identity()).unwrap();
        for file in fs::read_dir(home.identity()).unwrap().flatten() {
            let path = copy.identity().join(file.file_name());
            fs::write(&path, fs::read(file.path()).unwrap()).unwrap();
            fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
        }
        (AgentKey::open(&copy).unwrap(), identity::agent_certificate(&home).unwrap(), owner)
    });
    if let Ok(manifest) = crate::supply::ReleaseManifest::parse(input) {
        manifest.has_expired();
        assert!(manifest.binary().iter().all(|file| !file.name.contains(['/', '\\'])));
    }
    if let Ok(index) = bundle::Index::parse(input) {
        index.files.iter().for_each(|member| assert_stays_inside(&member.name));
        assert_eq!(bundle::Index::parse(&serde_json::to_vec(&index).unwrap()).unwrap(), index);
    }
    // Anyone can sign an export for an owner of their own.
    let (key, certificate, owner) = &*OWNER;
    let signed = String::from_utf8_lossy(input).replace("OWNER", owner);
    if signed.contains(owner) && serde_json::from_str::<Value>(&signed).is_ok() {
        let content = attest::Content::read(signed.as_bytes()).unwrap();
        let signature = attest::sign(key, certificate.clone(), export::NAMESPACE, &content).unwrap();
        for member in
            export::Manifest::read(signed.as_bytes(), signature.as_bytes()).into_iter().flat_map(|it| it.files)
        {
            assert_stays_inside(member.in_home().map_or(&member.name, |(name, _)| name));
        }
    }
}

/// Otherwise nearly every change to a header would stop at its checksum.
fn with_checksums(input: &[u8]) -> Vec<u8> {
    let mut tar = input.to_vec();
    for block in tar.chunks_exact_mut(512).filter(|block| block[257..].starts_with(b"ustar")) {
        let mut header = tar::Header::from_byte_slice(block).clone();
        header.set_cksum();
        block.copy_from_slice(header.as_bytes());
    }
    tar
}

fn read_bundle(tar: &[u8]) -> Result<()> {
    let mut archive = tar::Archive::new(tar);
    let mut reader = bundle::Reader::new(&mut archive)?;
    let index = bundle::Index::parse(&reader.unlisted("bundle.json")?)?;
    reader.unlisted("bundle.json.sig")?;
    for member in &index.files {
        let mut content = Vec::new();
        reader.listed(member, &mut content)?;
        assert_eq!((content.len() as u64, &digest::of(&content)), (member.bytes, &member.sha256));
    }
    reader.finish()
}

fn read_export(tar: &[u8], member: &export::Member) -> Result<Vec<u8>> {
    let (mut archive, mut content) = (tar::Archive::new(tar), Vec::new());
    let mut reader = export::Reader(archive.entries()?.raw(true));
    reader.listed(member, &mut content)?;
    reader.finish().map(|()| content)
}

pub fn archives(input: &[u8]) {
    let _ = read_bundle(&with_checksums(input));

    // Any name that a file can have comes back from an export, and damage never gives other content.
    let (name, damage) = input.split_at(memchr::memchr(0, input).unwrap_or(input.len()).min(250));
    let name = format!("home/x{}x", String::from_utf8_lossy(name).replace('/', "x/x"));
    let member = export::Member { name, bytes: 5, sha256: digest::of(b"hello"), executable: false };
    let mut builder = tar::Builder::new(Vec::new());
    export::append(&mut builder, &member, &b"hello"[..]).unwrap();
    let mut tar = builder.into_inner().unwrap();
    assert_eq!(read_export(&tar, &member).unwrap(), b"hello");
    for [high, low, byte] in damage.as_chunks().0.iter().rev().take(8) {
        let place = usize::from(u16::from_be_bytes([*high, *low])) % tar.len();
        tar[place] = *byte;
    }
    assert!(read_export(&with_checksums(&tar), &member).iter().all(|content| content == b"hello"));
}

/// Lines of JSON: the safetensors header, the model's config, and its tokenizer. The weights are the input again.
pub fn gguf(input: &[u8]) {
    let [header, config, tokenizer, ..] = input.split(|byte| *byte == b'\n').collect::<Vec<_>>()[..] else { return };
    let weights = [&(header.len() as u64).to_le_bytes(), header, input].concat();
    let template = json!({"chat_template": "t"}).to_string();
    let names = ["model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json"];
    for (name, content) in names.into_iter().zip([&weights, config, tokenizer, template.as_bytes()]) {
        fs::write(scratch().join(name), content).unwrap();
    }
    let quantization = [Quantization::Q4_0, Quantization::Q8_0][input.len() % 2];
    let (conversion, mut out) = (Conversion { quantization, pretokenizer: "p".into(), sha256: None }, Vec::new());
    if to_gguf(scratch(), "m", &conversion, &mut out).is_ok() {
        assert_eq!(length_by_header(&out), out.len());
    }
}

/// Reads a GGUF header as its specification says, and checks that each tensor starts where the last one ended.
fn length_by_header(file: &[u8]) -> usize {
    fn number(rest: &mut &[u8], bytes: usize) -> usize {
        rest.split_off(..bytes).unwrap().iter().rfold(0, |sum, byte| sum << 8 | usize::from(*byte))
    }
    fn skip(rest: &mut &[u8], kind: usize) {
        let (inner, count) = match kind {
            0 | 7 => return *rest = &rest[1..],
            4..=6 => (0, 4),
            8 => (0, number(rest, 8)),
            9 => (number(rest, 4), number(rest, 8)),
            _ => panic!("type {kind}"),
        };
        (0..count).for_each(|_| skip(rest, inner));
    }
    let rest = &mut file.strip_prefix(b"GGUF\x03\0\0\0").unwrap();
    let (tensors, fields, mut end) = (number(rest, 8), number(rest, 8), 0);
    for _ in 0..fields {
        skip(rest, 8);
        let kind = number(rest, 4);
        skip(rest, kind);
    }
    for _ in 0..tensors {
        skip(rest, 8);
        let weights: usize = (0..number(rest, 4)).map(|_| number(rest, 8)).product();
        let bytes_in_32 = [(0, 128), (2, 18), (8, 34)];
        let (format, offset) = (number(rest, 4), number(rest, 8));
        assert_eq!(offset, end);
        end += (weights * bytes_in_32.iter().find(|it| it.0 == format).unwrap().1 / 32).next_multiple_of(32);
    }
    (file.len() - rest.len()).next_multiple_of(32) + end
}
