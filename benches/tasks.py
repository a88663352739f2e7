#!/usr/bin/env python3
"""Count how many small jobs an agent gets done with a model, in how many seconds and tokens.

Each line of a task file is JSON with `id`, `prompt`, and bash scripts: `setup` fills an
empty folder, `check` succeeds if the job was done, and the optional `solution` does it and
prints the answer. `check` finds the agent's answer in the file that $ANSWER names.

Those scripts run unconfined. So do the peers' commands, but for having no network:
give peers a real model only on a machine that you can throw away.
"""

import argparse
import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import urlsplit

import agents
import isolated
import taskfile
from common import BINARY, machine, print_table
from meter import Meter, Tokens, count
from solver import Solver
from taskfile import Task

OURS = "interpreter"
OUR_ENGINE = "interpreter, own engine"


@dataclass
class Result:
    agent: str
    task: str
    kind: str
    solved: bool
    timed_out: bool
    seconds: float
    tokens: Tokens


def wait(process: subprocess.Popen[bytes], seconds: float) -> bool:
    """Whether it ended by itself. Either way, nothing of it is left."""
    try:
        process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        return False
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    return True


def attempt(name: str, program: str, task: Task, home: Path, options: argparse.Namespace) -> tuple[Result, str]:
    """Also returns all that the agent printed."""
    near, far = socket.socketpair()
    with taskfile.set_up(task) as folder, near, far, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        job = agents.Job(program, task.prompt, options.model, options.window, home, folder.answer)
        if name == OUR_ENGINE:
            launch = agents.ours(job, ["-m", str(options.gguf.resolve()), *options.flags])
        elif name != OURS:
            launch = agents.PEERS[name](job)
        elif options.server:
            launch = agents.ours(job, [*agents.provider_flags(job, options.wire), *options.flags])
        else:
            launch = agents.ours(job, [*(["-m", options.model] if options.model else []), *options.flags])
        # With no server named, our agent finds its model by itself, and may need the user's keys for that.
        variables = taskfile.environment(home) if options.server else os.environ
        process = subprocess.Popen(
            isolated.wrap(launch.command, far) if options.server else launch.command,
            cwd=folder.work,
            env={**variables, "PWD": str(folder.work), **launch.variables},
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            pass_fds=[far.fileno()] if options.server else [],
            start_new_session=True,
        )
        far.close()
        listeners = socket.recv_fds(near, 1, 1)[1]
        meters = [Meter(socket.socket(fileno=listener), options.server, options.key) for listener in listeners]
        started = time.perf_counter()
        ended = wait(process, options.timeout)
        seconds = time.perf_counter() - started
        output, errors = (os.pread(log.fileno(), 1 << 24, 0).decode(errors="replace") for log in (out, err))
        if options.server and not meters:
            sys.exit(f"Cannot give {name} a network of its own: {errors}Allow user namespaces, or run as root.")
        metered = [meter.finish() for meter in meters]
        tokens = metered[0] if metered and name != OUR_ENGINE else count(output)
        if launch.answer_in:
            folder.answer.write_text(launch.answer_in(output))
        return Result(name, task.id, task.kind, folder.passes(task), not ended, seconds, tokens), output + errors


def summary(name: str, results: list[Result]) -> list[str]:
    total, tokens = len(results), Tokens()
    for result in results:
        tokens.add(result.tokens)
    at_least = "≥ " if tokens.uncounted else ""
    return [
        name,
        f"{sum(result.solved for result in results)} of {total}",
        str(sum(result.timed_out for result in results)),
        f"{sum(result.seconds for result in results) / total:.1f}",
        *(f"{at_least}{amount / total:,.0f}" for amount in (tokens.read, tokens.written)),
    ]


def evaluate(tasks: list[Task], programs: dict[str, str], options: argparse.Namespace) -> list[Result]:
    solver = Solver() if options.scripted else None
    if solver:
        options.server, options.model = solver.url, options.model or "scripted"
    results = []
    # Not under /tmp, where Codex will not set up its helpers. An agent keeps its home, and so its caches.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as homes:
        for task in tasks:
            if solver:
                solver.solution = task.solution
            for name, program in programs.items():
                Path(homes, name).mkdir(exist_ok=True)
                result, log = attempt(name, program, task, Path(homes, name), options)
                results.append(result)
                verdict = "solved" if result.solved else "FAILED"
                print(f"{verdict} {result.seconds:5.1f} s  {name}  {task.id}", flush=True)
                if options.verbose and not result.solved:
                    lines = [task.prompt, *log.splitlines()]
                    print(*(line if line.isprintable() else ascii(line) for line in lines), sep="\n")
    return results


def self_check(tasks: list[Task]) -> bool:
    faults = [f"{task.id}: {fault}" for task in tasks if (fault := taskfile.fault(task))]
    sound = len(tasks) - len(faults)
    print(*faults, f"{sound} of {len(tasks)} checks fail on the untouched set-up and pass after the solution", sep="\n")
    return not faults


def parse_arguments() -> tuple[argparse.Namespace, dict[str, str]]:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Other flags, such as -c, are passed on to our exec.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add, source = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("tasks", type=Path, nargs="+")
    add("-m", "--model", help="a GGUF file, or a name that the server knows")
    source("--server", metavar="URL", help="an OpenAI-compatible server that every agent uses, ending in /v1")
    source("--scripted", action="store_true", help="in place of a model, play each task's solution")
    source("--self-check", action="store_true", help="run no agent: test each check against its solution")
    add("--peer", action="append", default=[], metavar="NAME=PROGRAM", help=f"one of {', '.join(agents.PEERS)}")
    add("--gguf", type=Path, help="the file that the server has loaded: also run our agent on its own engine with it")
    add("--key-env", metavar="VARIABLE", help="holds the server's key")
    add("--wire", choices=["chat", "responses"], default="chat", help="the one that our agent uses")
    add("--window", type=int, default=32768, help="the server's context window, in tokens")
    add("--timeout", type=float, default=300, help="seconds for one task; what is done by then counts")
    add("--binary", type=Path, default=BINARY)
    add("--at-least", type=int, default=0, help="fail unless our agent solves this many")
    add("--results", type=argparse.FileType("w"), help="write each attempt here as a line of JSON")
    add("--verbose", action="store_true", help="show what happened in each failed task")
    options, flags = parser.parse_known_args()
    options.flags, options.key = flags, os.environ.get(options.key_env or "")
    if options.key_env and not options.key:
        parser.error(f"{options.key_env} is not set")
    if options.server and not (options.model and urlsplit(options.server).scheme in ("http", "https")):
        parser.error("--server takes an http or https URL, and needs -m")
    if options.peer and not (options.server or options.scripted):
        parser.error("peers need --server or --scripted")
    if options.gguf and not (options.server and options.gguf.is_file()):
        parser.error("--gguf takes a file, and needs --server")
    # Each task runs in a folder of its own.
    if options.model and not options.server and Path(options.model).is_file():
        options.model = os.path.abspath(options.model)
    programs = {}
    for name, _, program in (peer.partition("=") for peer in [f"{OURS}={options.binary.resolve()}", *options.peer]):
        if name in programs or name not in [OURS, *agents.PEERS]:
            parser.error(f"--peer takes each of {', '.join(agents.PEERS)} at most once")
        if found := shutil.which(program):
            programs[name] = os.path.abspath(found)
        elif not options.self_check:
            parser.error(f"there is no program {program!r} for {name}; build or install it")
    if options.gguf:
        programs[OUR_ENGINE] = programs[OURS]
    return options, programs


def main() -> None:
    options, programs = parse_arguments()
    tasks = taskfile.load(options.tasks)
    if options.self_check:
        sys.exit(not self_check(tasks))
    if options.scripted and not all(task.solution for task in tasks):
        sys.exit("--scripted needs a `solution` in every task.")
    results = evaluate(tasks, programs, options)
    if options.results:
        with options.results as file:
            file.writelines(json.dumps(asdict(result)) + "\n" for result in results)
    print(f"\n{'A scripted model' if options.scripted else options.model or 'The default model'}; {machine()}\n")
    heading = ["Agent", "Solved", "Timed out", "Seconds a task", "Tokens read a task", "Tokens written a task"]
    print_table([heading, *(summary(name, [it for it in results if it.agent == name]) for name in programs)])
    sys.exit(sum(result.solved for result in results if result.agent == OURS) < options.at_least)


if __name__ == "__main__":
    main()
