"""How a scripted model's reply is put to any agent, on the Responses or the Chat Completions wire."""

import json
import re
from typing import Any

Json = dict[str, Any]

SHELL_TOOLS = {"shell": "command", "bash": "command", "shell_command": "command", "exec_command": "cmd"}


def shell_call(request: Json, command: str) -> tuple[str, Json | None]:
    """The text and the call that run `command` with whichever shell tool is offered, or else in a code block."""
    for offered in request.get("tools") or []:
        tool = offered.get("function", offered)
        if field := SHELL_TOOLS.get(tool.get("name")):
            arguments: Json = {**dict.fromkeys(tool["parameters"].get("required", []), "run"), field: command}
            # A login shell would charge the machine's profile scripts to the agent.
            if "login" in tool["parameters"].get("properties", {}):
                arguments["login"] = False
            return "", {"name": tool["name"], "arguments": json.dumps(arguments)}
    return f"```shell\n{command}\n```", None


def chat_events(text: str, call: Json | None, step: int, read: int, written: int) -> list[Json]:
    delta: Json = {"role": "assistant", "content": text}
    if call:
        delta["tool_calls"] = [{"index": 0, "id": f"call_{step}", "type": "function", "function": call}]
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    # In pieces, as a model writes: some agents find a code block only as it grows.
    pieces = [delta] if call else [{**delta, "content": piece} for piece in re.findall(r"```|\n|[^`\n]+|`", text)]
    events: list[Json] = [{"choices": [{"index": 0, "delta": piece}]} for piece in pieces]
    events.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}]})
    common = {"id": f"r{step}", "object": "chat.completion.chunk", "created": 0, "model": "scripted"}
    return [{**common, **event} for event in [*events, {"choices": [], "usage": usage}]]


def responses_events(text: str, call: Json | None, step: int, read: int, written: int) -> list[Json]:
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    item = {"type": "function_call", "call_id": f"call_{step}", **call} if call else message
    usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
    return [
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"r{step}", "usage": usage}},
    ]


def stream(path: str, text: str, call: Json | None, step: int, tokens: tuple[int, int]) -> bytes:
    """The body of the reply to a request for `path`. `tokens` are those read and written."""
    is_chat = path.endswith("/chat/completions")
    events = (chat_events if is_chat else responses_events)(text, call, step, *tokens)
    lines = [*map(json.dumps, events), *(["[DONE]"] if is_chat else [])]
    return "".join(f"data: {line}\n\n" for line in lines).encode()
