#!/usr/bin/env python3
"""Compare what a turn's snapshots cost with `git status`, in workspaces of two sizes.

A turn looks at the tree before its first command and after its last. Their cost is the time
of a whole run with undo on, less that of the same run with it off.
"""

import argparse
import statistics
import subprocess
import time
from pathlib import Path

from common import BINARY, machine, print_table
from rig import COMMAND, Agent, cut_off_network, scratch
from scripted import Script, Server

SIZES = [10_000, 100_000]
ACTIONS = 20


def timed(arguments: list[str], agent: Agent) -> float:
    quiet, started = subprocess.DEVNULL, time.perf_counter()
    subprocess.run(arguments, cwd=agent.work, env=agent.environment, stdin=quiet, capture_output=True, check=True)
    return (time.perf_counter() - started) * 1000


def turn(agent: Agent, actions: int, *flags: str) -> float:
    agent.server.script = Script(COMMAND, actions)
    return timed([str(agent.program), "exec", "-s", "workspace-write", *flags, "Do the job."], agent)


def fill(agent: Agent, files: int) -> None:
    agent.add_files(files)
    commit = "git init -q && git add . && git -c gc.auto=0 -c user.name=n -c user.email=e commit -qm all && sync"
    timed(["sh", "-c", commit], agent)


def measure(agent: Agent) -> list[float]:
    snapshots = turn(agent, 1) - turn(agent, 1, "-c", "undo.enabled=false")
    turn(agent, ACTIONS + 1)
    arrivals = agent.server.script.arrivals
    return [snapshots, timed(["git", "status"], agent), (arrivals[-1] - arrivals[1]) * 1000 / ACTIONS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=BINARY)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    cut_off_network()

    rows = [["Milliseconds", "The first turn", "A later turn's snapshots", "`git status`", "Ratio", "Each more action"]]
    with scratch() as folder:
        for files in SIZES:
            agent = Agent(options.binary, Server(), Path(folder, str(files)))
            fill(agent, files)
            first, rounds = turn(agent, 1), [measure(agent) for _ in range(options.rounds)]
            ours, git, action = (statistics.median(each[index] for each in rounds) for index in range(3))
            figures = [f"{first:,.0f}", f"{ours:.0f}", f"{git:.0f}", f"{ours / git:.2f}", f"{action:.1f}"]
            rows.append([f"{files:,} files", *figures])
        # Before the trees are removed, which can take minutes.
        print(f"{machine()}; medians of {options.rounds} interleaved rounds\n")
        print_table(rows)


if __name__ == "__main__":
    main()
