"""A scripted model on the Responses wire: it runs one command a set number of times, then answers."""

import json
import socket
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


@dataclass
class Script:
    command: str
    actions: int
    arrivals: list[float] = field(default_factory=list)
    bodies: list[bytes] = field(default_factory=list)


def shell_call(first_request: bytes, command: str) -> Json:
    """Use whichever shell tool the agent offers."""
    offered = {tool.get("name") for tool in json.loads(first_request)["tools"]}
    if "exec_command" in offered:
        return {"name": "exec_command", "arguments": json.dumps({"cmd": command, "login": False})}
    return {"name": "shell", "arguments": json.dumps({"command": command})}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: "Server"

    def setup(self) -> None:
        super().setup()
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def do_POST(self) -> None:
        script = self.server.script
        script.bodies.append(self.rfile.read(int(self.headers["content-length"])))
        script.arrivals.append(time.perf_counter())
        step = len(script.bodies)
        if step == 1:
            self.server.call = shell_call(script.bodies[0], script.command)
        item: Json = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]}
        if step <= script.actions:
            item = {"type": "function_call", "call_id": f"call_{step}", **self.server.call}
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
        events = [
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": f"r{step}", "usage": usage}},
        ]
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        head = f"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {len(body)}\r\n\r\n"
        self.wfile.write((head + body).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    script: Script
    call: Json

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request: object, client_address: object) -> None:
        """An agent that exits resets its connection, which is no fault."""
