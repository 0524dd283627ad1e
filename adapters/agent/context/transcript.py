"""Turning nodes into blocks. The same nodes always give the same blocks, so prompt caches hit."""

import base64
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tasktrail.adapters.agent import prompts
from tasktrail.adapters.agent.context.blocks import (
    Block,
    Call,
    Media,
    ModelState,
    Part,
    cut,
    function_name,
)
from tasktrail.adapters.agent.context.history import Attachment, History
from tasktrail.adapters.agent.errors import RequestRefused, RequestTooLong, is_error_of
from tasktrail.domain import limits
from tasktrail.domain.trees import agent
from tasktrail.domain.trees.arguments import USE
from tasktrail.domain.trees.placeholders import as_text
from tasktrail.domain.trees.views import Node

_CALLS_IN_MESSAGE = 128
_OVERSIZED_CHARS = 200
"""How much of an oversized message or result is still shown, after it has failed its turn."""
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_MEDIA = {kind: kind for kind in (*_IMAGES, "audio/wav", "audio/mpeg", "application/pdf")}
_MEDIA |= {"audio/x-wav": "audio/wav", "audio/mp3": "audio/mpeg"}
_STATE = TypeAdapter(ModelState)


@dataclass(frozen=True)
class Display:
    """How much of the nodes a model can be shown."""

    result_chars: int = limits.RESULT_CHARS
    files_as_media: bool = False
    results_as_images: bool = True


def newest_input(blocks: list[Block]) -> int:
    """The index of the blocks that the model is to answer: its last calls, or the user's turn."""
    for index in reversed(range(len(blocks))):
        if blocks[index].role == "assistant":
            return index if blocks[index].calls else min(index + 1, len(blocks) - 1)
        if blocks[index].begins_turn:
            return index
    return max(0, len(blocks) - 1)


class Transcript:
    def __init__(self, history: History, display: Display) -> None:
        self._history = history
        self._display = display
        self._aliases = history.aliases()
        calls = {node.id for node in history.nodes if node.content.type == "functioncall"}
        self._results: dict[str, list[Node]] = defaultdict(list)
        self._nodes: list[tuple[int, Node]] = []
        for place, node in enumerate(history.nodes):
            is_outcome = node.content.type in ("toolresult", "error") and not node.priorID
            call = node.result_of or (node.parentID if is_outcome else None)
            if call and call in calls:
                self._results[call].append(node)
            else:
                self._nodes.append((place, node))
            if late := _late_call(node):
                # The call is shown as it was while it waited, which also keeps the prompt's cache.
                others = (one for one in self._results[late] if not _says_the_same(one, node))
                self._results[late] = list(others)

    def blocks(self) -> list[Block]:
        blocks: list[Block] = []
        last: Node | None = None
        for place, node in self._nodes:
            follows = last is not None and node.priorID == last.id
            if node.content.type == "functioncall":
                reply = blocks[-1] if follows and blocks[-1].role == "assistant" else None
                if not reply or len(reply.calls) == _CALLS_IN_MESSAGE:
                    reply = Block("assistant", place, model_state=_state_of(node))
                    blocks.append(reply)
                reply.calls.append(self._call(node))
            elif block := self._message(place, node):
                if follows and last and last.content.type == "files":
                    block.begins_turn = False  # The turn has begun with its files.
                _withhold_refused(blocks, node)
                blocks.append(block)
            else:
                last = None
                continue
            last = node
        return blocks

    def _call(self, node: Node) -> Call:
        data = node.content.data
        arguments = dict(data.get("arguments") or {})
        if isinstance(references := arguments.get(USE), dict):
            arguments[USE] = {
                path: self._aliases.get(str(source).removeprefix("_t:"), source)
                for path, source in references.items()
            }
        images: list[Media] = []
        result = "\n".join(self._value(one, images) for one in self._results[node.id])
        result = cut(result, 5 * self._display.result_chars) or "[There is no result yet.]"
        name = function_name(data["name"])
        return Call(f"call_{node.id[:24]}", name, as_text(arguments), result, images)

    def _value(self, node: Node, images: list[Media]) -> str:
        """A value as text. Its images are added to `images`."""
        data, most = node.content.data, self._display.result_chars
        if node.content.type == "error":
            said = data.get("message", data) if isinstance(data, dict) else data
            return f"Error: {cut(as_text(said), most)}"
        if isinstance(data, list):
            data = [self._without_image(item, images) for item in data]
        label = " ".join(filter(None, (self._aliases.get(node.id), node.name)))
        text = cut(as_text(data), most)
        return f"[{label}] {text}" if label else text

    def _without_image(self, item: Any, images: list[Media]) -> Any:
        """Take the bytes out of an image that is written as MCP writes one."""
        match item:
            case {"type": "image", "data": str(encoded), "mimeType": str(kind)}:
                try:
                    image = Media("image", kind, base64.b64decode(encoded))
                except ValueError:
                    return item
                is_shown = self._display.results_as_images and kind in _IMAGES
                images += [image] if is_shown else []
                return item | {"data": "[Attached.]" if is_shown else "[It cannot be shown.]"}
        return item

    def _message(self, place: int, node: Node) -> Block | None:
        data, state = node.content.data, _state_of(node)
        match node.content.type:
            case "message" if data.strip():
                role = "user" if node.role == "function" else node.role
                return Block(role, place, [data], [], state, begins_turn=node.role == "user")
            case "structured" if node.role == "assistant":
                text = cut(as_text(data), self._display.result_chars)
                return Block("assistant", place, [text], model_state=state)
            case "structured" | "toolresult" | "error":
                images: list[Media] = []
                return Block("user", place, [self._value(node, images), *images])
            case "files" if data:
                parts = [self._file(self._history.files[id]) for id in data]
                return Block("user", place, parts, begins_turn=True)
        return None

    def _file(self, file: Attachment) -> Part:
        kind = _MEDIA.get(file.type.partition(";")[0].strip().lower())
        if file.data and kind and self._display.files_as_media:
            return Media(file.name, kind, file.data)
        text = "[It is too large to be shown.]"
        if file.data is not None:
            try:
                text = cut(file.data.decode("utf-8-sig"), limits.FILE_CHARS)
            except UnicodeDecodeError:
                text = "[It is not UTF-8 text, and cannot be shown.]"
        return f"File {file.name} ({file.type}):\n{text}"


def _late_call(node: Node) -> str | None:
    """If the node is the copy of an overtaken call's outcome, the id of that call."""
    labels = node.label if node.content.type in ("toolresult", "error") else None
    found = (one.removeprefix(agent.LATE) for one in labels or () if one.startswith(agent.LATE))
    return next(found, None)


def _says_the_same(one: Node, other: Node) -> bool:
    return bool(one.content.data == other.content.data)


def _state_of(node: Node) -> ModelState | None:
    """Anyone can append a node, so its state may be of any shape."""
    if node.content.model_state is None:
        return None
    try:
        return _STATE.validate_python(node.content.model_state)
    except ValidationError:
        return None


def _withhold_refused(blocks: list[Block], node: Node) -> None:
    """If the node says that a request was refused, leave out what was new in that request.

    Otherwise every later turn would send it again, and be refused too.
    """
    if not is_error_of(node, RequestRefused, RequestTooLong):
        return
    is_too_long = is_error_of(node, RequestTooLong)

    def shown(part: Part) -> str:
        keeps_start = is_too_long and isinstance(part, str)
        return cut(str(part), _OVERSIZED_CHARS) if keeps_start else prompts.WITHHELD

    for block in blocks[newest_input(blocks) :]:
        block.calls = [call._replace(result=shown(call.result), images=[]) for call in block.calls]
        if block.role != "assistant":
            block.parts = list(map(shown, block.parts))
