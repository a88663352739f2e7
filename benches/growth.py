#!/usr/bin/env python3
"""Measure the agent at a usual size and at ten times that, on a scripted model.

Start-up and the cost of a step should stay flat, and nothing should grow faster than its input.
Needs the `cryptography` package and GNU time.
"""

import argparse
import contextlib
import ctypes
import os
import resource
import shutil
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from common import BINARY, machine, print_table
from repeated import fill
from rig import ACTIONS, COMMAND, PROMPT, Agent, cut_off_network, scratch
from scripted import Server

HEADING = ["", "Size", "Start-up, ms", "A step, ms", "Whole run, ms", "CPU, ms", "Peak MiB"]
ENTRIES_IN_A_SESSION = 30
# A step's output is sent again in every later request, so it should not be empty.
TALKING = f"{COMMAND}; seq 100"


@dataclass
class Case:
    name: str
    actions: int = ACTIONS
    command: str = COMMAND
    resumes: bool = False
    # Its snapshots are removed before each run.
    is_first_turn: bool = False


def sessions(agent: Agent, size: int) -> Iterator[Case]:
    fill(agent.home, next(agent.home.glob("ledger/sessions/*")), size, size * ENTRIES_IN_A_SESSION)
    # Real runs keep the index up to date as they go.
    agent.run()
    yield Case("Sessions in the home")
    yield Case("The same, with `resume --last`", resumes=True)


def steps(agent: Agent, size: int) -> Iterator[Case]:
    yield Case("Steps in a turn", size, TALKING)
    yield Case("Resuming after them", resumes=True)


def files(agent: Agent, size: int) -> Iterator[Case]:
    agent.add_files(size)
    yield Case("Files, the first turn", is_first_turn=True)
    yield Case("Files, a later turn")


def output(agent: Agent, size: int) -> Iterator[Case]:
    yield Case("MB of output in a step", 1, f"{COMMAND}; yes 'A line of the output of a build.' | head -c {size}MB")


KINDS: dict[str, tuple[Callable[[Agent, int], Iterator[Case]], int]] = {
    "sessions": (sessions, 1000),
    "steps": (steps, 100),
    "files": (files, 10_000),
    "output": (output, 100),
}


def adopt_orphans() -> None:
    """The sandbox's helper can outlive the agent by a moment, and would take its CPU time with it."""
    set_child_subreaper = 36
    ctypes.CDLL(None).prctl(set_child_subreaper, 1, 0, 0, 0)


def cpu_ms_so_far() -> float:
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) * 1000


def measure(agent: Agent, case: Case) -> list[float]:
    if case.is_first_turn:
        shutil.rmtree(agent.home / "snapshots")
    # A child's own peak would start from that of this Python, so a small program stands between.
    peak = agent.work.with_name("peak")
    flags = ["-s", "workspace-write", "-c", f"limits.steps={case.actions + 1}"]
    resume = ["resume", "--last"] if case.resumes else []
    agent.arguments = ["time", "-f%M", "-o", str(peak), str(agent.program), "exec", *flags, *resume, PROMPT]
    cpu_before = cpu_ms_so_far()
    run = agent.run(case.actions, case.command)
    # The first step also takes the turn's snapshot, which shows in the whole run.
    step = statistics.mean(run.steps_ms[1:] or run.steps_ms)
    return [run.start_ms, step, run.whole_ms, cpu_ms_so_far() - cpu_before, int(peak.read_text()) / 1024]


def compare(kind: str, options: argparse.Namespace, folder: Path) -> Iterator[list[str]]:
    prepare, usual = KINDS[kind]
    sizes, server = [usual, usual * 10], Server()
    pair = [Agent(options.binary, server, folder / f"{kind}-{size}") for size in sizes]
    for agent in pair:
        agent.run()
    for cases in zip(*map(prepare, pair, sizes), strict=True):
        os.sync()
        rounds = [list(map(measure, pair, cases)) for _ in range(options.rounds)]
        small, large = ([statistics.median(it) for it in zip(*side, strict=True)] for side in zip(*rounds, strict=True))
        cells = (f"{show(a)} → {show(b)} ({b / a:.1f}x)" for a, b in zip(small, large, strict=True))
        yield [cases[0].name, f"{sizes[0]:,} → {sizes[1]:,}", *cells]


def show(figure: float) -> str:
    return f"{figure:,.{1 if figure < 100 else 0}f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=BINARY)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=KINDS, action="append")
    options = parser.parse_args()
    if not options.binary.is_file():
        parser.error(f"there is no program {options.binary}; build it, or give --binary")
    cut_off_network()
    adopt_orphans()

    with scratch() as folder:
        rows = [row for kind in options.only or KINDS for row in compare(kind, options, Path(folder))]
        # Before the trees are removed, which can take long.
        print(f"{machine()}; medians of {options.rounds} interleaved rounds\n")
        print_table([HEADING, *rows])


if __name__ == "__main__":
    main()
