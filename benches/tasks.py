#!/usr/bin/env python3
"""Count how many small jobs a real model gets done.

Each line of the task file is JSON with `id`, `prompt`, and two bash scripts: `setup`
fills an empty folder, and `check` succeeds if the job was done. `check` finds the
agent's answer in the file that $ANSWER names. Both scripts run unconfined.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import BINARY, machine


def attempt(task: dict[str, str], command: list[str], folder: Path) -> tuple[bool, float, str]:
    work, answer = folder / task["id"], folder / f"{task['id']}.answer"
    work.mkdir()
    answer.touch()
    environment = {**os.environ, "INTERPRETER_HOME": str(folder / "home"), "ANSWER": str(answer)}

    def run(arguments: list[str], *, check: bool = False) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            arguments, cwd=work, env=environment, input="", capture_output=True, text=True, check=check
        )

    run(["bash", "-c", task["setup"]], check=True)
    started = time.perf_counter()
    log = run([*command, "-o", str(answer), task["prompt"]]).stderr
    seconds = time.perf_counter() - started
    return run(["bash", "-c", task["check"]]).returncode == 0, seconds, log


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags, such as -m, are passed on to exec.")
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--binary", type=Path, default=BINARY)
    parser.add_argument("--at-least", type=int, default=0, help="fail unless this many are solved")
    parser.add_argument("--verbose", action="store_true", help="show what happened in each failed task")
    options, flags = parser.parse_known_args()

    tasks = [json.loads(line) for line in options.tasks.read_text().splitlines() if line.strip()]
    command = [str(options.binary.resolve()), "exec", "-s", "workspace-write", *flags]
    solved, total_seconds = 0, 0.0
    with tempfile.TemporaryDirectory() as folder:
        for task in tasks:
            done, seconds, log = attempt(task, command, Path(folder))
            solved, total_seconds = solved + done, total_seconds + seconds
            print(f"{'solved' if done else 'FAILED'} {seconds:5.1f} s  {task['id']}", flush=True)
            if options.verbose and not done:
                print(task["prompt"], log, sep="\n")
    print(f"\n{solved} of {len(tasks)} solved, {total_seconds / len(tasks):.1f} s a task; {machine()}")
    sys.exit(solved < options.at_least)


if __name__ == "__main__":
    main()
