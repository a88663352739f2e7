"""A scripted model that runs one command a set number of times, then answers."""

import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from wires import Json, shell_call, stream


@dataclass
class Script:
    command: str
    actions: int
    arrivals: list[float] = field(default_factory=list)
    first_request: bytes = b""
    # The text and the call that run the command.
    action: tuple[str, Json | None] = ("", None)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Server"

    def do_POST(self) -> None:
        script = self.server.script
        request = self.rfile.read(int(self.headers["content-length"]))
        script.arrivals.append(time.perf_counter())
        step = len(script.arrivals)
        if step == 1:
            script.first_request, script.action = request, shell_call(json.loads(request), script.command)
        text, call = script.action if step <= script.actions else ("done", None)
        body = stream(self.path, text, call, step, (1, 1))
        head = f"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {len(body)}\r\n\r\n"
        self.wfile.write(head.encode() + body)

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    script: Script

    def __init__(self, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request: object, client_address: object) -> None:
        """An agent that exits resets its connection, which is no fault."""
