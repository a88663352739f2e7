#!/usr/bin/env python3
"""Compare the cost of one confined command with bubblewrap's, in a tiny and a huge workspace.

Ours is a whole step of a running agent on a scripted model: the request, the synced
record, the sandbox and `bash -c`. bubblewrap's is one start of the same command with
like mounts and namespaces. Starting the `sandbox` subcommand afresh is shown too.
"""

import argparse
import statistics
import subprocess
import time
from pathlib import Path

from common import BINARY, machine, print_table
from rig import ACTIONS, COMMAND, Agent, cut_off_network, scratch
from scripted import Server

FILES = 100_000


def bubblewrap(work: Path, home: Path) -> list[str]:
    mounts = f"--ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --bind {work} {work} --tmpfs {home}"
    pinned = f"--bind {work}/.git {work}/.git"
    protected = " ".join(f"--ro-bind {work}/{name} {work}/{name}" for name in [".git/hooks", ".git/config", ".agents"])
    return f"bwrap --unshare-all --die-with-parent --new-session {mounts} {pinned} {protected} --chdir {work}".split()


def time_starts(arguments: list[str], agent: Agent) -> float:
    started = time.perf_counter()
    for _ in range(ACTIONS):
        command = [*arguments, "bash", "-c", COMMAND]
        subprocess.run(command, cwd=agent.work, env=agent.environment, stdin=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - started) * 1000 / ACTIONS


def measure(agent: Agent) -> list[float]:
    return [
        # The first step also takes the turn's snapshot, which snapshots.py measures.
        statistics.mean(agent.run().steps_ms[1:]),
        time_starts(bubblewrap(agent.work, agent.home), agent),
        time_starts([str(agent.program), "sandbox", "-s", "workspace-write", "--"], agent),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=BINARY)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    cut_off_network()

    with scratch() as folder:
        server = Server()
        agents = [Agent(options.binary, server, Path(folder, name)) for name in ["tiny", "huge"]]
        for agent in agents:
            subprocess.run(["git", "init", "-q", agent.work], check=True)
            (agent.work / ".agents").mkdir()
        for number in range(FILES):
            parent = agents[1].work / f"d{number // 1000}"
            parent.mkdir(exist_ok=True)
            (parent / f"f{number}").touch()
        subprocess.run(["sync"], check=True)
        rounds = [[measure(agent) for agent in agents] for _ in range(options.rounds + 1)][1:]

    rows = [["Milliseconds", "A step of a run", "bubblewrap", "Ratio", "`sandbox`, started afresh"]]
    for side, name in enumerate(["Tiny workspace", f"{FILES:,} files"]):
        step, peer, afresh = (statistics.median(pair[side][index] for pair in rounds) for index in range(3))
        rows.append([name, f"{step:.1f}", f"{peer:.1f}", f"{step / peer:.2f}", f"{afresh:.1f}"])
    print(f"{machine()}; medians of {options.rounds} interleaved rounds\n")
    print_table(rows)


if __name__ == "__main__":
    main()
