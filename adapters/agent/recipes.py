"""A recipe is the few hundred bytes from which a request to a model can be rebuilt at any time.

It names the position at which the context was selected, and the files that hold the prompts and
tools. A model call records its recipe in place of the whole request.
"""

import hashlib
from typing import NamedTuple, TypedDict

import orjson

from tasktrail.adapters.agent.transcript import FORMAT, Attachment, Transcript
from tasktrail.adapters.agent.tree_files import Prompt, TreeFiles
from tasktrail.adapters.client.trees.reading import Selection, TreeReader
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import TasktrailError

STEP = "request"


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
    """The id of the node that each alias, such as `result1`, stands for."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.body).hexdigest()


async def build_request(
    recipe: Recipe, trees: TreeReader, tree_files: TreeFiles, node_id: str
) -> Request:
    if recipe["format"] != FORMAT:
        raise TasktrailError("conflict", "a newer Tasktrail has made this request; upgrade")
    tree_id = tree_files.tree_id
    nodes = await trees.context(
        tree_id, node_id, position=recipe["position"], **recipe["selection"]
    )
    files: dict[str, Attachment] = {}
    room = limits.ATTACHED_BYTES
    for node in reversed(nodes):
        for file_id in node.content.data if node.content.type == "files" else ():
            if file_id not in files:
                info = await tree_files.files.get(file_id, owner=tree_files.owner)
                data = await tree_files.get(file_id) if info.size <= room else None
                files[file_id] = Attachment(info.name, info.type, data)
                room -= len(data or b"")
    transcript = Transcript(await trees.render(tree_id, nodes), files, recipe["multimodal"])
    before, after = (
        await tree_files.system(recipe["before"]),
        await tree_files.system(recipe["after"]),
    )
    fields = orjson.loads(await tree_files.get(recipe["fields"]))
    body = orjson.dumps(fields | {"messages": [*before, *transcript.messages(), *after]})
    return Request(body, {alias: id for id, alias in transcript.aliases.items()})
