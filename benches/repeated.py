"""Fills a home with sessions quickly, by repeating a real one and sealing it with the home's key.

Needs the `cryptography` package.
"""

import base64
import hashlib
import itertools
import json
import uuid
from collections.abc import Iterator
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import load_ssh_private_key

TIME = "2026-01-01T00:00:00.000Z"
# Each entry's kind, and its data as JSON.
Write = list[tuple[str, str]]


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def writes_in(session: Path) -> Iterator[Write]:
    entries = map(json.loads, session.read_text().splitlines())
    for is_seal, run in itertools.groupby(entries, lambda entry: entry["kind"] == "seal"):
        if not is_seal:
            yield [(entry["kind"], compact(entry["data"])) for entry in run]


class Chain:
    def __init__(self, path: Path, key: Ed25519PrivateKey, fingerprint: str) -> None:
        lines = path.read_bytes().splitlines() if path.exists() else []
        self.name, self.key, self.fingerprint, self.file = path.stem, key, fingerprint, path.open("ab")
        self.seq, self.prev = len(lines), hashlib.sha256(lines[-1]).hexdigest() if lines else "0" * 64

    def add(self, kind: str, data: str) -> None:
        line = f'{{"v":1,"seq":{self.seq},"time":"{TIME}","prev":"{self.prev}","kind":"{kind}","data":{data}}}'.encode()
        self.file.write(line + b"\n")
        self.seq, self.prev = self.seq + 1, hashlib.sha256(line).hexdigest()

    def seal(self, write: Write) -> None:
        for kind, data in write:
            self.add(kind, data)
        signature = self.key.sign(f"interpreter-seal-v1\n{self.name}\n{self.seq}\n{TIME}\n{self.prev}\n".encode())
        self.add("seal", compact({"key": self.fingerprint, "sig": base64.b64encode(signature).decode()}))


def fill(home: Path, sample: Path, sessions: int, entries: int) -> None:
    """Adds that many sessions, with about that many entries in all."""
    key = load_ssh_private_key((home / "identity/agent").read_bytes(), None)
    assert isinstance(key, Ed25519PrivateKey)
    fingerprint = json.loads(sample.read_text().splitlines()[-1])["data"]["key"]
    catalog = Chain(home / "ledger/catalog.jsonl", key, fingerprint)
    (opening, *steps, _), total = writes_in(sample), 0
    for number in range(1, sessions + 1):
        session = Chain(sample.with_stem(str(uuid.uuid4())), key, fingerprint)
        for write in itertools.chain([opening], itertools.cycle(steps)):
            session.seal(write)
            if write is opening or write[-1][0] == "decision":
                head = {"session": session.name, "seq": session.seq - 1, "sha256": session.prev}
                catalog.seal([("head", compact(head))])
            if total + session.seq + catalog.seq >= entries * number / sessions:
                break
        session.file.close()
        total += session.seq
    catalog.file.close()
