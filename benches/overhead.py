#!/usr/bin/env python3
"""Measure what the agent itself costs on a scripted model, beside its peers and the floor.

All run in a network namespace that holds only loopback, with throwaway homes. Ours and Codex are
sandboxed in workspace-write mode. opencode and classic Open Interpreter have no sandbox.
"""

import argparse
import json
import os
import platform
import statistics
import subprocess
import time
from pathlib import Path

import agents
from common import BINARY, machine, print_table
from isolated import PORT
from rig import ACTIONS, COMMAND, PROMPT, Agent, cut_off_network, scratch
from scripted import Server

# The most that each figure may be, as a share of the best peer's.
TARGETS = {
    "Time to first request, ms": "10%",
    "Cost per action, ms": "25%",
    "Peak memory, MiB": "20%",
    "First request, bytes": "15% of Codex's",
}
WINDOW = 128_000


def installed(peers: Path) -> dict[str, tuple[str, Path]]:
    """Each peer's label and program. The native ones, since npm's launchers would add the start of Node."""

    def one(pattern: str) -> Path:
        if found := sorted(peers.glob(pattern)):
            return found[0]
        raise SystemExit(f"There is no {peers / pattern}. Run benches/install-peers {peers}")

    def version(package: str) -> str:
        return str(json.loads(one(f"node_modules/{package}/package.json").read_text())["version"])

    cpu = "x64" if platform.machine() == "x86_64" else "arm64"
    classic = one("classic/lib/*/site-packages/open_interpreter-*.dist-info").stem.split("-")[1]
    return {
        "codex": (f"Codex {version('@openai/codex')}", one(f"node_modules/@openai/codex-linux-{cpu}/vendor/*/*/codex")),
        "opencode": (f"opencode {version('opencode-ai')}", one(f"node_modules/opencode-linux-{cpu}/bin/opencode")),
        "open-interpreter": (f"Open Interpreter {classic}", one("classic/bin/python")),
    }


def peer(name: str, program: Path, server: Server, folder: Path) -> Agent:
    agent = Agent(program, server, folder)
    if name != "codex":
        launch = agents.PEERS[name](agents.Job(str(program), PROMPT, "scripted", WINDOW, folder, folder / "answer"))
        agent.arguments = launch.command
        agent.environment.update(launch.variables)
    return agent


def measure(agent: Agent) -> list[float]:
    run = agent.run()
    # Apart, since watching slows it. Each command lasts long enough to be seen.
    watched = agent.run(command=f"{COMMAND}; sleep 0.05", watch_memory=True)
    return [run.start_ms, statistics.mean(run.steps_ms), watched.peak_mib, run.first_request_bytes]


def floor(command: list[str], folder: Path) -> float:
    """Milliseconds to append and sync a record of a command, and to run it."""
    with (folder / "floor").open("ab", buffering=0) as record:
        started = time.perf_counter()
        for _ in range(ACTIONS):
            record.write(b"x" * 1024)
            os.fdatasync(record.fileno())
            subprocess.run(command, cwd=folder, env={}, stdin=subprocess.DEVNULL, check=True)
        return (time.perf_counter() - started) * 1000 / ACTIONS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="the folder that benches/install-peers filled")
    parser.add_argument("--binary", type=Path, default=BINARY)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    peers = installed(options.peers.absolute())
    if not options.binary.is_file():
        parser.error(f"there is no program {options.binary}; build it, or give --binary")
    cut_off_network()

    with scratch() as name:
        folder, server = Path(name), Server(PORT)
        everyone = [Agent(options.binary, server, folder / "ours")]
        everyone += [peer(name, program, server, folder / name) for name, (_, program) in peers.items()]
        bare = [["/bin/true"], ["/bin/bash", "-c", COMMAND]]
        # The first round makes keys and databases, and is left out.
        rounds = [
            [[floor(command, folder) for command in bare], *map(measure, everyone)] for _ in range(options.rounds + 1)
        ][1:]

    least, *medians = (
        [statistics.median(figures) for figures in zip(*column, strict=True)] for column in zip(*rounds, strict=True)
    )
    rows = [["", "Floor", "interpreter", *(label for label, _ in peers.values()), "Share of the best peer", "Target"]]
    for index, (name, target) in enumerate(TARGETS.items()):
        ours, *theirs = figures = [each[index] for each in medians]
        is_bytes = "bytes" in name
        share = f"{ours / min(theirs):.1%}" + (f" ({ours / theirs[0]:.1%} of Codex's)" if is_bytes else "")
        cells = [f"{figure:,.{0 if is_bytes else 1}f}" for figure in figures]
        rows.append([name, f"{least[index]:.1f}" if index < len(least) else "", *cells, share, target])
    print(f"{machine()}; medians of {options.rounds} interleaved rounds\n")
    print_table(rows)


if __name__ == "__main__":
    main()
