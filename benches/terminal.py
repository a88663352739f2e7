#!/usr/bin/env python3
"""Measure the interactive terminal beside Codex's: its first frame, its CPU use while idle, and typing.

Each runs on a pty in a trusted folder, with a scripted model and a throwaway home, in a network
namespace that holds only loopback. The long session is really typed, one turn after another.
"""

import argparse
import contextlib
import os
import pty
import select
import signal
import statistics
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Iterator
from pathlib import Path

from common import BINARY, machine, print_table
from rig import Agent, cut_off_network
from scripted import Script, Server

PROMPT = "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}".encode()
MODEL = b"scripted"
KEYS = 100
# They never answer, which is the worst that a server can do to a start.
SERVERS = "".join(f'[mcp_servers.s{number}]\ncommand = "sleep"\nargs = ["60"]\n' for number in range(10))
# A program that asks a terminal about itself must not be kept waiting.
ANSWERS = {
    b"\x1b[6n": b"\x1b[1;1R",
    b"\x1b[c": b"\x1b[?62c",
    b"\x1b[?u": b"\x1b[?0u",
    b"\x1b]10;?": b"\x1b]10;rgb:ffff/ffff/ffff\x1b\\",
    b"\x1b]11;?": b"\x1b]11;rgb:0000/0000/0000\x1b\\",
}


def threads(pid: int) -> list[Path]:
    """Those of a process and of all its descendants."""
    own = list(Path(f"/proc/{pid}/task").iterdir())
    return own + [
        task for path in own for child in (path / "children").read_text().split() for task in threads(int(child))
    ]


class Session:
    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.terminal, inner = pty.openpty()
        termios.tcsetwinsize(inner, (40, 120))
        environment = {**agent.environment, "TERM": "xterm-256color", "LANG": "C.UTF-8"}
        # Opened by name in a new session, it becomes the controlling terminal.
        streams = [(os.POSIX_SPAWN_OPEN, number, os.ttyname(inner), os.O_RDWR, 0) for number in range(3)]
        os.chdir(agent.work)
        started = time.perf_counter()
        self.pid = os.posix_spawn(agent.program, (agent.program,), environment, file_actions=streams, setsid=True)
        os.close(inner)
        shown = self.wait_for(PROMPT)
        first_frame = time.perf_counter()
        if MODEL not in shown:
            self.wait_for(MODEL)
        self.start = [(moment - started) * 1000 for moment in (first_frame, time.perf_counter())]

    def read(self, seconds: float) -> bytes:
        output = os.read(self.terminal, 1 << 16) if select.select([self.terminal], [], [], seconds)[0] else b""
        for _, answer in sorted((output.find(asked), answer) for asked, answer in ANSWERS.items() if asked in output):
            os.write(self.terminal, answer)
        return output

    def wait_for(self, text: bytes) -> bytes:
        output, deadline = b"", time.monotonic() + 60
        while text not in output:
            output += self.read(1)
            if time.monotonic() > deadline:
                sys.exit(f"{self.agent.program} never showed {text!r}; it ended with {output[-2000:]!r}")
        return output

    def watch(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.read(left)

    def converse(self, turns: int) -> None:
        for _ in range(turns):
            self.agent.server.script = Script("", 0)
            os.write(self.terminal, b"\x1b[200~Say something.\x1b[201~\r")
            self.wait_for(b"done")

    def idle_cpu(self, seconds: float) -> float:
        """Milliseconds on a CPU, over that long."""

        def spent() -> dict[Path, int]:
            return {task: int((task / "schedstat").read_text().split()[0]) for task in threads(self.pid)}

        self.watch(3)
        before = spent()
        self.watch(seconds)
        return sum(now - before.get(task, 0) for task, now in spent().items()) / 1e6

    def typing(self) -> float:
        """The median milliseconds from a key to its letter on the screen."""
        delays = []
        for _ in range(KEYS):
            self.watch(0.04)
            pressed = time.perf_counter()
            os.write(self.terminal, b"z")
            self.wait_for(b"z")
            delays.append((time.perf_counter() - pressed) * 1000)
        os.write(self.terminal, b"\x15")
        self.watch(0.2)
        return statistics.median(delays)

    def close(self) -> None:
        os.killpg(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        os.close(self.terminal)


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """Not under /tmp, where Codex will not set up its helpers. It copies a daemon here, which outlives it."""
    with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as folder:
        try:
            yield Path(folder)
        finally:
            for program in Path("/proc").glob("[0-9]*"):
                with contextlib.suppress(OSError):
                    if (program / "exe").readlink().is_relative_to(folder):
                        os.kill(int(program.name), signal.SIGKILL)


def trusting(program: Path, server: Server, folder: Path, more: str = "") -> Agent:
    agent = Agent(program, server, folder)
    with (folder / "home/config.toml").open("a") as config:
        config.write(f'[projects."{agent.work}"]\ntrust_level = "trusted"\n{more}')
    return agent


def start(agent: Agent) -> list[float]:
    session = Session(agent)
    session.watch(0.5)
    session.close()
    return session.start


def in_use(agent: Agent, idle: float, messages: int | None) -> list[float]:
    """A turn is two messages, so five are reached after three."""
    session = Session(agent)
    try:
        session.watch(1)
        session.converse(3)
        figures = [session.idle_cpu(idle), session.typing()]
        if messages:
            session.converse(messages // 2 - 3)
            figures.append(session.typing())
        return figures
    finally:
        session.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--codex", type=Path, required=True, help="the native binary inside npm's @openai/codex")
    parser.add_argument("--binary", type=Path, default=BINARY)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--idle", type=float, default=10, metavar="SECONDS")
    parser.add_argument("--messages", type=int, default=5000)
    options = parser.parse_args()
    cut_off_network()

    with scratch() as folder:
        server = Server()
        ours = trusting(options.binary, server, Path(folder, "a"))
        peer = trusting(options.codex, server, Path(folder, "b"))
        served = trusting(options.binary, server, Path(folder, "c"), SERVERS)
        version = subprocess.check_output([peer.program, "--version"], env=peer.environment, text=True).strip()
        # The first round makes databases, and is left out.
        rounds = [(start(ours), start(peer), start(served)) for _ in range(options.rounds + 1)][1:]
        mine, theirs = in_use(ours, options.idle, options.messages), in_use(peer, options.idle, None)

    def share(figure: int) -> list[str]:
        own, other = (statistics.median(pair[side][figure] for pair in rounds) for side in (0, 1))
        return [f"{own:.1f} ({own / other:.1%})", f"{other:.1f}"]

    with_servers = statistics.median(each[2][0] for each in rounds)
    print(f"{machine()}; medians of {options.rounds} interleaved starts and of {KEYS} keys\n")
    print_table(
        [
            ["", "interpreter", version, "Target"],
            ["First frame with a prompt, ms", *share(0), "25%"],
            ["The same with ten MCP servers, ms", f"{with_servers:.1f}", "", "The same"],
            ["Until the model's name shows too, ms", *share(1), ""],
            [f"CPU in {options.idle:g} idle seconds, ms", f"{mine[0]:.2f}", f"{theirs[0]:.2f}", "0"],
            ["Key to screen after 5 messages, ms", f"{mine[1]:.2f}", f"{theirs[1]:.2f}", ""],
            [f"The same after {options.messages:,}, ms", f"{mine[2]:.2f}", "", "The same"],
        ]
    )


if __name__ == "__main__":
    main()
