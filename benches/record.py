#!/usr/bin/env python3
"""Measure `audit verify` on a million entries beside sha256sum, and how a session's size grows.

The agent would need twenty minutes to write that many, so the entries of one real session are repeated.
Needs the `cryptography` package and GNU time.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from common import BINARY, machine, print_table
from repeated import fill
from rig import CONFIG
from scripted import Script, Server

ENTRIES = 1_000_000


def real_session(program: Path, home: Path, steps: int) -> Path:
    server = Server()
    server.script = Script("ls -l /usr", steps)
    home.mkdir()
    (home / "config.toml").write_text(CONFIG.format(port=server.server_port))
    command = [str(program), "exec", "-c", f"limits.steps={steps + 1}", "Do the job."]
    environment = {"PATH": "/usr/bin:/bin", "INTERPRETER_HOME": str(home)}
    subprocess.run(command, cwd="/usr", env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return next(home.glob("ledger/sessions/*"))


def timed(command: list[str], home: Path) -> tuple[float, float]:
    """Seconds, and peak MiB."""
    environment, started = {"PATH": "/usr/bin:/bin", "INTERPRETER_HOME": str(home)}, time.perf_counter()
    run = subprocess.run(["time", "-f%M", *command], cwd=home, env=environment, capture_output=True, check=True)
    return time.perf_counter() - started, int(run.stderr.split()[-1]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--interpreter", type=Path, default=BINARY)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    program = options.interpreter.resolve()
    speed = [["Sessions", "MiB on disk", "`audit verify`, s", "`sha256sum`, s", "Share of its speed", "Peak MiB"]]
    growth = [["Steps", "KiB on disk"]]
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        for sessions in (1, 100, 10_000):
            home = Path(scratch, f"sessions-{sessions}")
            fill(home, real_session(program, home, 20), sessions, ENTRIES)
            files = [str(path.relative_to(home)) for path in home.glob("ledger/**/*.jsonl")]
            commands = [[str(program), "audit", "verify"], ["sha256sum", *files]]
            rounds = [[timed(command, home) for command in commands] for _ in range(options.rounds)]
            ours, theirs = (statistics.median(each[side][0] for each in rounds) for side in (0, 1))
            size, peak = sum((home / file).stat().st_size for file in files) / 2**20, max(each[0][1] for each in rounds)
            speed.append(
                [f"{sessions:,}", f"{size:.0f}", f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.0%}", f"{peak:.0f}"]
            )
        for steps in (10, 100, 1000):
            home = Path(scratch, f"steps-{steps}")
            real_session(program, home, steps)
            stored = [*home.glob("ledger/**/*.jsonl"), *home.glob("blobs/*/*")]
            growth.append([f"{steps:,}", f"{sum(path.stat().st_size for path in stored) / 1024:,.0f}"])
    print(machine(), subprocess.check_output(["sha256sum", "--version"], text=True).splitlines()[0], sep="; ")
    for table in (speed, growth):
        print()
        print_table(table)


if __name__ == "__main__":
    main()
