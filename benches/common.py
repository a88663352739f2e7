"""What the benchmarks share."""

import os
import platform
from collections.abc import Sequence
from pathlib import Path

BINARY = Path(__file__).resolve().parent.parent / "target/release/interpreter"


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    return f"{next(names, platform.machine())}, {len(os.sched_getaffinity(0))} cores, Linux {platform.release()}"


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print Markdown, so that results can be pasted into the manual."""
    heading, *body = rows
    for row in [heading, ["---"] * len(heading), *body]:
        print("| " + " | ".join(row) + " |")
