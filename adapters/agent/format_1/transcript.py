"""Turning nodes into the messages of a request, as format 1 did."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tasktrail.domain.trees.arguments import USE
from tasktrail.domain.trees.placeholders import as_text
from tasktrail.domain.trees.views import Node

Message = dict[str, Any]

RESULT_CHARS = 20_000
FILE_CHARS = 100_000
_NAME_CHARS = 64
_CALLS_IN_MESSAGE = 128
_ALIASED = ("toolresult", "structured")
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_SOUNDS = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}


class Attachment(NamedTuple):
    name: str
    type: str
    data: bytes | None
    """None if it is too large to send."""


def function_name(tool: str) -> str:
    """The tool's name for the model. Providers allow 64 characters, so a longer one is cut."""
    if len(tool) <= _NAME_CHARS:
        return tool
    return f"{tool[: _NAME_CHARS - 9]}_{hashlib.sha256(tool.encode()).hexdigest()[:8]}"


def cut(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[:most]}\n[Cut here: {len(text) - most:,} more characters follow.]"


class Transcript:
    def __init__(
        self, nodes: Sequence[Node], files: Mapping[str, Attachment], multimodal: bool
    ) -> None:
        self._files = files
        self._multimodal = multimodal
        values = [node.id for node in nodes if node.content.type in _ALIASED]
        self.aliases = {id: f"result{number}" for number, id in enumerate(values, 1)}
        """The label of each value, such as `result1`, by its node's id."""
        calls = {node.id for node in nodes if node.content.type == "functioncall"}
        self._results: dict[str, list[Node]] = defaultdict(list)
        self._nodes: list[Node] = []
        for node in nodes:
            is_outcome = node.content.type in ("toolresult", "error") and not node.priorID
            call = node.result_of or (node.parentID if is_outcome else None)
            (self._results[call] if call and call in calls else self._nodes).append(node)

    def messages(self) -> list[Message]:
        messages: list[Message] = []
        assistant: Message | None = None
        """The assistant's latest message. A call that directly follows `last` is added to it."""
        last = None
        for node in self._nodes:
            if node.content.type == "functioncall":
                if (
                    not assistant
                    or node.priorID != last
                    or len(assistant.get("tool_calls", ())) == _CALLS_IN_MESSAGE
                ):
                    messages.append(assistant := {"role": "assistant", "content": None})
                call, result = self._exchange(node)
                assistant.setdefault("tool_calls", []).append(call)
                messages.append(result)
            else:
                message = self._message(node)
                messages += [message] if message else []
                assistant = message if message and message["role"] == "assistant" else None
            last = node.id
        if not any(message["role"] == "user" for message in messages):
            messages.insert(0, {"role": "user", "content": "[Earlier messages are left out.]"})
        return messages

    def _exchange(self, node: Node) -> tuple[Message, Message]:
        id, data = f"call_{node.id[:24]}", node.content.data
        arguments = dict(data.get("arguments") or {})
        if isinstance(references := arguments.get(USE), dict):
            arguments[USE] = {
                path: self.aliases.get(str(source).removeprefix("_t:"), source)
                for path, source in references.items()
            }
        function = {"name": function_name(data["name"]), "arguments": as_text(arguments)}
        result = "\n".join(map(self._value, self._results[node.id])) or "[There is no result.]"
        call = {"id": id, "type": "function", "function": function}
        return call, {"role": "tool", "tool_call_id": id, "content": cut(result, 5 * RESULT_CHARS)}

    def _value(self, node: Node) -> str:
        data = node.content.data
        if node.content.type == "error":
            said = data.get("message", data) if isinstance(data, dict) else data
            return f"Error: {cut(as_text(said), RESULT_CHARS)}"
        label = " ".join(filter(None, (self.aliases.get(node.id), node.name)))
        text = cut(as_text(data), RESULT_CHARS)
        return f"[{label}] {text}" if label else text

    def _message(self, node: Node) -> Message | None:
        data = node.content.data
        match node.content.type:
            case "message" if data.strip():
                return {"role": "user" if node.role == "function" else node.role, "content": data}
            case "structured" if node.role == "assistant":
                return {"role": "assistant", "content": cut(as_text(data), RESULT_CHARS)}
            case "structured" | "toolresult" | "error":
                return {"role": "user", "content": self._value(node)}
            case "files" if data:
                return {"role": "user", "content": [self._part(self._files[id]) for id in data]}
        return None

    def _part(self, file: Attachment) -> Message:
        kind = file.type.partition(";")[0].strip().lower()
        is_media = kind in (*_IMAGES, *_SOUNDS, "application/pdf")
        if file.data and is_media and self._multimodal:
            encoded = base64.b64encode(file.data).decode()
            if kind in _SOUNDS:
                return {
                    "type": "input_audio",
                    "input_audio": {"data": encoded, "format": _SOUNDS[kind]},
                }
            url = f"data:{kind};base64,{encoded}"
            if kind in _IMAGES:
                return {"type": "image_url", "image_url": {"url": url}}
            return {"type": "file", "file": {"filename": file.name, "file_data": url}}
        text = "[It is too large to be shown.]"
        if file.data is not None:
            try:
                text = cut(file.data.decode("utf-8-sig"), FILE_CHARS)
            except UnicodeDecodeError:
                text = "[It is not UTF-8 text, and cannot be shown.]"
        return {"type": "text", "text": f"File {file.name} ({file.type}):\n{text}"}
