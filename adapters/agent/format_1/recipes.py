"""A recipe names the position at which a call's context was selected, and the files that hold its
prompts and tools. It is the output of the call's first step.
"""

from typing import TypedDict

import orjson

from tasktrail.adapters.agent.format_1.transcript import Attachment, Message, Transcript
from tasktrail.adapters.agent.tree_files import Prompt, TreeFiles
from tasktrail.adapters.client.trees.reading import Selection, TreeReader

STEP = "request"
_ATTACHED_BYTES = 20 * 1024 * 1024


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


async def rebuild(recipe: Recipe, trees: TreeReader, tree_files: TreeFiles, node_id: str) -> bytes:
    tree_id = tree_files.tree_id
    nodes = await trees.context(
        tree_id, node_id, position=recipe["position"], **recipe["selection"]
    )
    files: dict[str, Attachment] = {}
    room = _ATTACHED_BYTES
    for node in reversed(nodes):
        for file_id in node.content.data if node.content.type == "files" else ():
            if file_id not in files:
                info = await tree_files.files.get(file_id, owner=tree_files.owner)
                data = await tree_files.get(file_id) if info.size <= room else None
                files[file_id] = Attachment(info.name, info.type, data)
                room -= len(data or b"")
    transcript = Transcript(await trees.render(tree_id, nodes), files, recipe["multimodal"])
    before = _system(await tree_files.texts(recipe["before"]))
    after = _system(await tree_files.texts(recipe["after"]))
    fields = orjson.loads(await tree_files.get(recipe["fields"]))
    return orjson.dumps(fields | {"messages": [*before, *transcript.messages(), *after]})


def _system(texts: list[str]) -> list[Message]:
    return [{"role": "system", "content": "\n\n".join(texts)}] if any(texts) else []
