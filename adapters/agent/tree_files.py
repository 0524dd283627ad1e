"""The files in which model calls keep their prompts and settings."""

import hashlib
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import orjson

from tasktrail.adapters.client.exceptions import Unrecoverable
from tasktrail.adapters.client.trees.files import Files
from tasktrail.adapters.worker.tools.tool_context import ToolContext
from tasktrail.domain.trees.ids import base64url

Prompt = str | dict[str, str]
"""Text, or `{"file_id": …}`."""


_INLINE_CHARS = 80
_CACHED_FILES = 256
_cache: OrderedDict[tuple[str, str], bytes] = OrderedDict()


@dataclass
class TreeFiles:
    """The files of a tree's owner, with a cache so that this process stores each only once."""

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
            # A restricted file is not cached, since a call with other readers must register it
            # again.
            if not registered.restricted:
                self._remember(file_id, data)
        return file_id

    async def get(self, file_id: str) -> bytes:
        return _cache.get((self.tree_id, file_id)) or await self.files.read(
            file_id, owner=self.owner
        )

    async def prompt(self, prompt: Prompt) -> Prompt:
        """Store a long prompt as a file, and return a reference. A short one stays inline."""
        is_long = isinstance(prompt, str) and len(prompt) > _INLINE_CHARS
        return {"file_id": await self.put(prompt)} if is_long else prompt

    async def texts(self, prompts: list[Prompt]) -> list[str]:
        return [
            one if isinstance(one, str) else (await self.get(one["file_id"])).decode("utf-8-sig")
            for one in prompts
        ]


def files_of(ctx: ToolContext) -> TreeFiles:
    if ctx.tree_id is None:
        raise Unrecoverable("this tool works on a tree, so append a call of it to one")
    return TreeFiles(ctx.files, ctx.tree_id, ctx.owner)
