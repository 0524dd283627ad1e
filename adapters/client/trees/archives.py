"""Moving a whole tree, with its files, out of one log and into another."""

import base64
import hashlib
from typing import Any

from tasktrail.adapters.client.connection import Connection, Fields, with_command_id
from tasktrail.adapters.client.fetching import all_items
from tasktrail.adapters.client.trees.files import Files
from tasktrail.adapters.client.trees.reading import with_contents
from tasktrail.commands.trees.importing import Import, Imported
from tasktrail.domain.trees import archive
from tasktrail.domain.trees.drafts import refusal
from tasktrail.domain.trees.ids import base64url
from tasktrail.domain.wire.errors import TasktrailError


async def write(connection: Connection, files: Files, tree_id: str) -> Fields:
    info = await connection.query("tree.info", {"tree_id": tree_id})
    stored = await all_items(connection, "tree.get", {"tree_id": tree_id})
    nodes = await with_contents(connection, stored)
    contents = [node["content"] for node in nodes]
    named = [one for content in contents if content["type"] == "files" for one in content["data"]]
    packed = []
    for file_id in dict.fromkeys(named):
        about = await files.get(file_id, owner=info["owner"])
        data = base64.b64encode(await files.read(file_id, owner=info["owner"])).decode()
        packed.append({"id": file_id, "name": about.name, "type": about.type, "data": data})
    extras = {
        "leafID": info["tip"],
        "entry_node": info["entry_node"],
        "tool_settings": info["tool_settings"],
        "files": packed,
    }
    return archive.write(nodes) | {name: value for name, value in extras.items() if value}


async def read(connection: Connection, files: Files, document: Any, options: Fields) -> Imported:
    tasks, whole = archive.read(document)
    settings = (
        {"entry_node": whole.entry_node, "tool_settings": whole.tool_settings} if whole else {}
    )
    given = {name: value for name, value in options.items() if value is not None}
    command = with_command_id(Import, {"tasks": tasks, **settings, **given})
    packed = [
        (one, _bytes_of(number, one)) for number, one in enumerate(whole.files if whole else ())
    ]
    try:
        return Imported(**await connection.call("command.tree.import", command))
    except TasktrailError as error:
        # Files are registered only once the nodes are known to be valid, so that a refused archive
        # leaves none behind.
        if error.reason != "unknown_file" or not packed:
            raise
    for one, data in packed:
        await files.register(
            data, name=one.name, type=one.type, destination=given.get("destination")
        )
    return Imported(**await connection.call("command.tree.import", command))


def _bytes_of(number: int, packed: archive.PackedFile) -> bytes:
    try:
        data = base64.b64decode("".join(packed.data.split()), validate=True)
    except ValueError:
        raise refusal(("files", number, "data"), "is not base64", "bad_file") from None
    if base64url(hashlib.sha256(data).digest()) != packed.id:
        raise refusal(("files", number, "id"), "is not the hash of the file's data", "bad_file")
    return data
