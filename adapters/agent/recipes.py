"""A recipe is a few hundred bytes from which a request follows, now or in ten years.

It names the position at which the context was selected, and the files that hold prompts and tools.
"""

import hashlib
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

import orjson

from tasktrail.adapters.agent.transcript import FORMAT, Attachment, Transcript
from tasktrail.adapters.client.trees.files import Files
from tasktrail.adapters.client.trees.reading import Selection, TreeReader
from tasktrail.domain import limits
from tasktrail.domain.trees.drafts import base64url
from tasktrail.domain.wire.errors import TasktrailError

Prompt = str | dict[str, str]
"""Text, or `{"file_id": …}`."""
STEP = "request"

_INLINE_CHARS = 80
_CACHED_FILES = 256
_cache: OrderedDict[tuple[str, str], bytes] = OrderedDict()


class Recipe(TypedDict):
    format: int
    position: int
    selection: Selection
    multimodal: bool
    before: list[Prompt]
    after: list[Prompt]
    fields: str
    """The file that holds the rest of the request: model, tools and options."""
    digest: str


class Request(NamedTuple):
    body: bytes
    aliases: dict[str, str]
    """The id of the node behind each."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.body).hexdigest()


@dataclass
class Shelf:
    """The files of a tree's owner. One that this process has seen is not fetched or sent again."""

    files: Files
    tree_id: str
    owner: str

    def _remember(self, file_id: str, data: bytes) -> bytes:
        _cache[self.tree_id, file_id] = data
        while len(_cache) > _CACHED_FILES:
            _cache.popitem(last=False)
        return data

    async def put(self, value: Any) -> str:
        data = value.encode() if isinstance(value, str) else orjson.dumps(value)
        file_id = base64url(hashlib.sha256(data).digest())
        if (self.tree_id, file_id) not in _cache:
            kind = "text/plain" if isinstance(value, str) else "application/json"
            registered = await self.files.register(data, name="model request", type=kind)
            # A call with other readers has to register it for itself.
            if not registered.restricted:
                self._remember(file_id, data)
        return file_id

    async def get(self, file_id: str) -> bytes:
        return _cache.get((self.tree_id, file_id)) or await self.files.read(
            file_id, owner=self.owner
        )

    async def prompt(self, prompt: Prompt) -> Prompt:
        is_long = isinstance(prompt, str) and len(prompt) > _INLINE_CHARS
        return {"file_id": await self.put(prompt)} if is_long else prompt

    async def system(self, prompts: list[Prompt]) -> list[dict[str, str]]:
        texts = [
            one if isinstance(one, str) else (await self.get(one["file_id"])).decode("utf-8-sig")
            for one in prompts
        ]
        return [{"role": "system", "content": "\n\n".join(texts)}] if any(texts) else []


async def cook(recipe: Recipe, trees: TreeReader, shelf: Shelf, node_id: str) -> Request:
    if recipe["format"] != FORMAT:
        raise TasktrailError("conflict", "a newer Tasktrail has made this request; upgrade")
    tree_id = shelf.tree_id
    nodes = await trees.context(
        tree_id, node_id, position=recipe["position"], **recipe["selection"]
    )
    files: dict[str, Attachment] = {}
    room = limits.ATTACHED_BYTES
    for node in reversed(nodes):
        for file_id in node.content.data if node.content.type == "files" else ():
            if file_id not in files:
                info = await shelf.files.get(file_id, owner=shelf.owner)
                data = await shelf.get(file_id) if info.size <= room else None
                files[file_id], room = (
                    Attachment(info.name, info.type, data),
                    room - len(data or b""),
                )
    transcript = Transcript(await trees.render(tree_id, nodes), files, recipe["multimodal"])
    before, after = await shelf.system(recipe["before"]), await shelf.system(recipe["after"])
    fields = orjson.loads(await shelf.get(recipe["fields"]))
    body = orjson.dumps(fields | {"messages": [*before, *transcript.messages(), *after]})
    return Request(body, {alias: id for id, alias in transcript.aliases.items()})
