"""Runs an agent on the scripted model, in a throwaway home and with no network but loopback."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from isolated import raise_loopback
from scripted import Script, Server

ACTIONS = 20
COMMAND = "echo x >> log"
PROMPT = "Do the job."
CONFIG = """model = "scripted"
model_provider = "bench"
[model_providers.bench]
name = "bench"
base_url = "http://127.0.0.1:{port}/v1"
wire_api = "responses"
"""


def cut_off_network() -> None:
    """Start again in an empty network namespace, since peers call out by default."""
    if "BENCH_ISOLATED" not in os.environ:
        flags = "-n" if os.geteuid() == 0 else "-rn"
        os.execvpe("unshare", ["unshare", flags, sys.executable, *sys.argv], {**os.environ, "BENCH_ISOLATED": "1"})
    raise_loopback()


def tree_memory(pid: int) -> float:
    """MiB resident in a process and all its descendants. A shared page counts once."""
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        own = sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        return own + sum(tree_memory(int(child)) for path in lists for child in path.read_text().split())
    except OSError:
        return 0


def scratch() -> tempfile.TemporaryDirectory[str]:
    """Not under /tmp, which may not be a disk, and where Codex will not set up its helpers."""
    return tempfile.TemporaryDirectory(dir="/var/tmp")


@dataclass
class Run:
    start_ms: float
    # From each request to the next.
    steps_ms: list[float]
    whole_ms: float
    first_request_bytes: int
    # Zero unless it was watched.
    peak_mib: float


class Agent:
    """Ours or Codex, which take the same settings. Any other needs its own `arguments` and `environment`."""

    def __init__(self, program: Path, server: Server, folder: Path) -> None:
        self.program, self.server = program.absolute(), server
        self.work, self.home = folder / "work", folder / "home"
        self.work.mkdir(parents=True)
        self.home.mkdir()
        (self.home / "config.toml").write_text(CONFIG.format(port=server.server_port))
        homes = dict.fromkeys(["INTERPRETER_HOME", "CODEX_HOME"], str(self.home))
        self.environment = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "SHELL": "/bin/bash", **homes}
        self.arguments = [str(self.program), "exec", "--skip-git-repo-check", "-s", "workspace-write", PROMPT]

    def run(self, actions: int = ACTIONS, command: str = COMMAND, *, watch_memory: bool = False) -> Run:
        """Each `command` must do what COMMAND does, which is how a run that skipped one is caught."""
        log = self.work / "log"
        log.write_text("")
        script = self.server.script = Script(command, actions)
        with tempfile.TemporaryFile() as printed:
            peak, started = 0.0, time.perf_counter()
            process = subprocess.Popen(
                self.arguments,
                cwd=self.work,
                env={**self.environment, "PWD": str(self.work)},
                stdin=subprocess.DEVNULL,
                stdout=printed,
                stderr=printed,
                start_new_session=True,
            )
            try:
                while watch_memory and process.poll() is None:
                    peak = max(peak, tree_memory(process.pid))
                    time.sleep(0.005)
                process.wait()
                whole = time.perf_counter() - started
            finally:
                # What an agent leaves running would slow the next one.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            if process.returncode != 0 or log.read_text() != "x\n" * actions or len(script.arrivals) != actions + 1:
                printed.seek(0)
                said = printed.read()[-2000:].decode(errors="replace")
                sys.exit(f"{said}\n{self.program} did not run all {actions} commands (status {process.returncode})")
        start, *steps = ((later - earlier) * 1000 for earlier, later in pairwise([started, *script.arrivals]))
        return Run(start, steps, whole * 1000, len(script.first_request), peak)

    def add_files(self, count: int) -> None:
        for number in range(count):
            folder = self.work / f"d{number // 1000}/e{number // 25}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"f{number}.txt").write_text(f"line {number}\n" * 20)
        # Both git and our snapshots read again any file that is as new as their last look.
        time.sleep(2)
