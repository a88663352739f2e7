"""A scripted model that runs a task's reference solution through whatever an agent offers, and repeats its output.

It tests the evaluation and its adapters, and says nothing about any model. A token here is four bytes.
"""

import base64
import json
import re
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from wires import Json, shell_call, stream

# The marks are computed by the shell, so only real output matches.
COMMAND = "echo output-$((1+1))-begins; echo {script} | base64 -d | bash; echo output-$((1+1))-ends"
OUTPUT = re.compile(r"output-2-begins(.*)output-2-ends", re.DOTALL)


def strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from strings(inner)


def decide(request: Json, solution: str) -> tuple[str, Json | None]:
    """The reply's text, and its call."""
    if output := OUTPUT.search("\n".join(strings(request))):
        return output[1].strip() or "Done.", None
    return shell_call(request, COMMAND.format(script=base64.b64encode(solution.encode()).decode()))


class Handler(BaseHTTPRequestHandler):
    server: "Solver"

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        text, call = decide(json.loads(body), self.server.solution)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(stream(self.path, text, call, 1, (len(body) // 4, len(json.dumps(call or text)) // 4)))

    def log_message(self, format: str, *args: object) -> None:
        pass


class Solver(ThreadingHTTPServer):
    solution = ""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, daemon=True).start()
