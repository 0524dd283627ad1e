"""The exact request that a model was sent, for `tasktrail audit request`."""

import hashlib
import re

from tasktrail.adapters.agent.format_1.recipes import STEP, Recipe, rebuild
from tasktrail.adapters.agent.tree_files import TreeFiles
from tasktrail.adapters.client import model_requests
from tasktrail.adapters.client.trees.reading import TreeReader
from tasktrail.adapters.sdk.client import Client
from tasktrail.domain.trees.node import called_at, job_id_of
from tasktrail.domain.wire.errors import TasktrailError


def is_job_id(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{32}", text))


async def sent_by(client: Client, job_id: str, number: int | None = None) -> bytes:
    """The bytes of a job's request, by default its last."""
    try:
        return (await model_requests.read(client._connection, job_id, number)).body
    except TasktrailError as error:
        if error.code != "not_found":
            raise
        place = called_at((await client.jobs.get(job_id)).origin)
        if place is None:
            raise
    return await _rebuilt(client, *place, number)


async def sent_for(client: Client, tree_id: str, node_id: str, number: int | None = None) -> bytes:
    """The bytes that a model call has sent. `node_id` is the call, or a node of its reply.

    A call can send several different requests. By default this gives the last.
    """
    [node] = await client.trees.context(tree_id, node_id, limit=1)
    for call_id in filter(None, [node.id, node.parentID]):
        for find in (_recorded, _rebuilt):
            try:
                return await find(client, tree_id, call_id, number)
            except TasktrailError as error:
                if error.code != "not_found":
                    raise
    message = f"node {node.id} is neither a model call that was sent, nor a reply to one"
    if number is not None:
        message = f"the model call of node {node.id} has sent no request {number}"
    raise TasktrailError("not_found", message, "node_id")


async def _recorded(client: Client, tree_id: str, node_id: str, number: int | None) -> bytes:
    job_id = job_id_of(tree_id, node_id)
    return (await model_requests.read(client._connection, job_id, number)).body


async def _rebuilt(client: Client, tree_id: str, node_id: str, number: int | None) -> bytes:
    """The one request of a call that is stored in format 1."""
    steps = (await client.jobs.steps(job_id_of(tree_id, node_id), limit=1)).items
    recipe = steps[0].output if steps and steps[0].key == STEP and number in (None, 1) else None
    if not (isinstance(recipe, dict) and recipe.keys() == Recipe.__required_keys__):
        raise TasktrailError("not_found", f"the call of node {node_id} has sent no such request")
    tree_files = TreeFiles(client.files, tree_id, (await client.trees.info(tree_id)).owner)
    # First select the nodes that the call could see, as the reader may see more. If the call's
    # owner has lost rights since, only the reader's own view can match.
    for trees in (TreeReader(client._connection, seen_by=node_id), client.trees):
        body = await rebuild(Recipe(**recipe), trees, tree_files, node_id)  # type: ignore[typeddict-item]
        if hashlib.sha256(body).hexdigest() == recipe["digest"]:
            return body
    message = "the request does not match its digest; the call may have seen nodes that you cannot"
    raise TasktrailError("conflict", message, reason="digest_mismatch")
