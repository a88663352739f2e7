#!/usr/bin/env python3
"""Speech to text for tests: the weights of openai/whisper-tiny, run by whisper.cpp.

whisper.py --install FOLDER    fetches both into FOLDER; needs micromamba
whisper.py FOLDER < IN.wav     prints what is said, in English; needs no network
"""

import hashlib
import json
import os
import struct
import subprocess
import sys
import urllib.request
from collections.abc import Iterator
from pathlib import Path

MODEL = "openai/whisper-tiny"
SHA256 = {
    "config.json": "ffdccec4f3211f4c63310f2b7098f309fe70f3952cedc5e4d11e43f5b2379b98",
    "model.safetensors": "7ebd0e69e78190ffe1438491fa05cc1f5c1aa3a4c4db3bc1723adbb551ea2395",
    "preprocessor_config.json": "9b5cd03a36fbb8a627c64d98a5b5b126ead95a77720723944487311f0110b666",
    "tokenizer.json": "27fc476bfe7f17299480be2273fc0608e4d5a99aba2ab5dec5374b4482d1a566",
}
# Named one by one to leave out SDL and its desktop libraries, which only the microphone demos use.
PACKAGES = ["whisper.cpp=1.8.3", "libgcc", "libgomp", "libstdcxx"]

# The settings in the order of a ggml file's header.
HEADER = [
    "vocab_size",
    "max_source_positions",
    "d_model",
    "encoder_attention_heads",
    "encoder_layers",
    "max_target_positions",
    "d_model",
    "decoder_attention_heads",
    "decoder_layers",
    "num_mel_bins",
]
# Parts of a tensor's name in the repository and in whisper.cpp, replaced in this order.
RENAMES = {
    "model.": "",
    "layers": "blocks",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "attn_layer_norm": "attn_ln",
    "final_layer_norm": "mlp_ln",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "embed_tokens": "token_embedding",
    "embed_positions.weight": "positional_embedding",
}


def fetch(name: str) -> bytes:
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
    with urllib.request.urlopen(f"{hub}/{MODEL}/resolve/main/{name}", timeout=300) as response:
        content: bytes = response.read()
    if hashlib.sha256(content).hexdigest() != SHA256[name]:
        sys.exit(f"{name} of {MODEL} has changed. Check it, then update its digest in {__file__}.")
    return content


def integers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


def vocabulary(ids: dict[str, int]) -> Iterator[bytes]:
    """Tokens are stored as GPT-2 spells them: each byte that does not print has a letter from U+0100 on."""
    printing = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(0x100) if byte not in printing]
    byte_of = {chr(byte): byte for byte in printing} | {chr(0x100 + n): byte for n, byte in enumerate(others)}
    yield integers(len(ids))
    for token in sorted(ids, key=ids.__getitem__):
        yield integers(len(token)) + bytes(byte_of[letter] for letter in token)


def tensors(safetensors: bytes) -> Iterator[bytes]:
    start = 8 + int.from_bytes(safetensors[:8], "little")
    index = json.loads(safetensors[8:start])
    index.pop("__metadata__", None)
    for name, tensor in index.items():
        for old, new in RENAMES.items():
            name = name.replace(old, new)
        begin, end = tensor["data_offsets"]
        data, shape = safetensors[start + begin : start + end], tensor["shape"]
        half = len(shape) > 1 and "positional" not in name
        if half:
            data = struct.pack(f"<{len(data) // 4}e", *memoryview(data).cast("f"))
        elif "conv" in name:
            shape = [*shape, 1]
        yield integers(len(shape), len(name), half, *reversed(shape)) + name.encode() + data


def ggml() -> Iterator[bytes]:
    config = json.loads(fetch("config.json"))
    half_precision = 1
    yield b"lmgg" + integers(*(config[name] for name in HEADER), half_precision)
    filters = json.loads(fetch("preprocessor_config.json"))["mel_filters"]
    yield integers(len(filters), len(filters[0]))
    yield from (struct.pack(f"<{len(row)}f", *row) for row in filters)
    yield from vocabulary(json.loads(fetch("tokenizer.json"))["model"]["vocab"])
    yield from tensors(fetch("model.safetensors"))


def install(folder: Path) -> None:
    channel = ["--override-channels", "--channel", "conda-forge"]
    create = ["micromamba", "create", "--quiet", "--yes", "--no-deps", "--prefix", str(folder / "program")]
    subprocess.run([*create, *channel, *PACKAGES], check=True)
    (folder / "model.bin").write_bytes(b"".join(ggml()))


def transcribe(folder: Path) -> None:
    program, model = folder / "program/bin/whisper-cli", folder / "model.bin"
    if not model.exists():
        sys.exit(f"There is no model in {folder}. Run: {sys.argv[0]} --install {folder}")
    # Greedy, so that one sound always gives one text. Its threads spin while they wait, which a busy machine punishes.
    settings = ["--beam-size", "1", "--no-fallback", "--threads", "1", "--no-timestamps", "--no-prints"]
    # Ten seconds of sound, of the model's thirty, are enough here and take a third of the time.
    settings += ["--audio-ctx", "512"]
    command = [str(program), "--model", str(model), *settings, "--output-txt", "--file", "-"]
    run = subprocess.run(command, capture_output=True, text=True)
    # It exits with 0 when it cannot read the sound.
    if run.returncode != 0 or "error:" in run.stderr:
        sys.exit(f"whisper.cpp failed:\n{run.stderr.strip()}")
    print(" ".join(run.stdout.split()))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--install", folder]:
            install(Path(folder).absolute())
        case [folder] if not folder.startswith("-"):
            transcribe(Path(folder))
        case _:
            sys.exit(__doc__)
