#!/usr/bin/env python3
"""Compare the embedded engine's tokens per second with a natively compiled llama.cpp's, on one file.

Our figures come from a whole `exec` run: confined, with the grammar on. llama-bench
then reads and writes the same numbers of tokens, at the same depth. It cannot guess
ahead, so that is off for the comparison and measured apart. Last, it times the first
token of a first `exec` in a new home and of a second one with another request.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from common import BINARY, machine, print_table

FILLER = "The quick brown fox jumps over the lazy dog. " * 30
# The first reply runs to the limit. The second copies its prompt, as commands mostly do.
COUNTING = FILLER + "Count from 101 to 160, in words, with commas between them."
COPYING = "Write one command that prints this text exactly: " + FILLER
# Each second request differs from the first, so only the fixed start of the prompt is reused.
PAIRS = {
    "A job": ["How many lines are in notes.txt?", "Make a copy of notes.txt called spare.txt."],
    "A plain question": ["Who painted Guernica?", "Why is the sea salty?"],
}
REPORT = re.compile(r"cached=(\d+) read=(\d+) read_seconds=(\S+) written=(\d+) write_seconds=(\S+)")


def run(binary: Path, model: Path, settings: list[str], folder: str, prompt: str) -> str:
    flags = [word for setting in ["limits.steps=1", *settings] for word in ("-c", setting)]
    environment = {"PATH": os.defpath, "HOME": folder, "INTERPRETER_LOG": "debug"}
    arguments = [str(binary), "exec", "-C", folder, "-m", str(model), *flags, prompt]
    log = subprocess.run(arguments, env=environment, input="", capture_output=True, text=True, check=False).stderr
    if not REPORT.search(log):
        raise SystemExit(log)
    return log


def ours(binary: Path, model: Path, settings: list[str], folder: str, prompt: str) -> tuple[list[int], list[float]]:
    """Return the numbers of tokens cached, read and written, and both speeds."""
    log = run(binary, model, ["model_max_output_tokens=64", *settings], folder, prompt)
    cached, read, read_seconds, written, write_seconds = map(float, REPORT.findall(log)[0])
    return [int(cached), int(read), int(written)], [read / read_seconds, written / write_seconds]


def first_tokens(binary: Path, model: Path, settings: list[str], prompts: list[str]) -> list[float]:
    """The seconds of each whole run that stops at one token."""
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "notes.txt").write_text("one\n")
        for prompt in prompts:
            started = time.perf_counter()
            run(binary, model, ["model_max_output_tokens=1", *settings], folder, prompt)
            seconds.append(time.perf_counter() - started)
    return seconds


def native(bench: Path, model: Path, cached: int, read: int, written: int) -> list[float]:
    def speed(*flags: object) -> float:
        arguments = [bench, "-m", model, "-t", len(os.sched_getaffinity(0)), "-r", 1, "-o", "json", *flags]
        report = subprocess.check_output([str(word) for word in arguments], stderr=subprocess.DEVNULL)
        return float(json.loads(report)[0]["avg_ts"])

    return [speed("-p", read, "-n", 0, "-d", cached), speed("-p", 0, "-n", written, "-d", cached + read)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--llama-bench", type=Path, required=True, help="built on this machine with GGML_NATIVE")
    parser.add_argument("--binary", type=Path, default=BINARY)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("-c", dest="settings", action="append", default=[], help="passed on to interpreter")
    options = parser.parse_args()

    binary, model, settings = options.binary, options.model.resolve(), options.settings
    rounds = []
    with tempfile.TemporaryDirectory() as folder:
        # This run also saves the fixed prefix, as llama-bench first warms up.
        _, (_, guessing) = ours(binary, model, settings, folder, COPYING)
        for _ in range(options.rounds):
            (cached, read, written), speeds = ours(binary, model, ["engine.guess=false", *settings], folder, COUNTING)
            rounds.append((speeds, native(options.llama_bench, model, cached, read, written)))
    rows = [["Tokens a second", "interpreter", "llama.cpp, native", "Share"]]
    for index, name in enumerate([f"Reading {read}", f"Writing {written}"]):
        mine, theirs = (statistics.median(pair[side][index] for pair in rounds) for side in (0, 1))
        rows.append([name, f"{mine:.1f}", f"{theirs:.1f}", f"{mine / theirs:.0%}"])
    print(f"{machine()}; {options.model.name}; medians of {options.rounds} interleaved rounds\n")
    print_table(rows)
    print(f"\nGuessing ahead, in one run of a reply that copies its prompt: {guessing:.1f} tokens a second\n")
    rows = [["Seconds to the first token, one run", "First exec", "Second exec", "Share"]]
    for name, prompts in PAIRS.items():
        first, second = first_tokens(binary, model, settings, prompts)
        rows.append([name, f"{first:.1f}", f"{second:.1f}", f"{second / first:.0%}"])
    print_table(rows)


if __name__ == "__main__":
    main()
