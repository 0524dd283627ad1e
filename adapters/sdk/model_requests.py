"""Rebuilding the exact request that a model was sent, for `tasktrail audit request`."""

from tasktrail.adapters.agent.recipes import STEP, Recipe, cook
from tasktrail.adapters.agent.tree_files import Shelf
from tasktrail.adapters.client.trees.reading import TreeReader
from tasktrail.adapters.sdk.client import Client
from tasktrail.domain.trees import agent
from tasktrail.domain.trees.node import job_id_of
from tasktrail.domain.wire.errors import TasktrailError


async def sent_for(client: Client, tree_id: str, node_id: str) -> bytes:
    """What the model was sent by this call, or by the call that appended this node."""
    [node] = await client.trees.context(tree_id, node_id, limit=1)
    if node.content.type != "functioncall" or node.content.data["name"] != agent.COMPLETION:
        node_id = node.parentID or node_id
    try:
        steps = (await client.jobs.steps(job_id_of(tree_id, node_id), limit=1)).items
    except TasktrailError as error:
        if error.code != "not_found":
            raise
        steps = []
    recipe = steps[0].output if steps and steps[0].key == STEP else None
    if not (isinstance(recipe, dict) and recipe.keys() == Recipe.__required_keys__):
        message = f"node {node.id} is neither a model call that was sent, nor a reply to one"
        raise TasktrailError("not_found", message, "node_id")
    shelf = Shelf(client.files, tree_id, (await client.trees.info(tree_id)).owner)
    # The reader may see more than the call did. And the call may have lost rights since.
    for trees in (TreeReader(client._connection, seen_by=node_id), client.trees):
        request = await cook(Recipe(**recipe), trees, shelf, node_id)  # type: ignore[typeddict-item]
        if request.digest == recipe["digest"]:
            return request.body
    message = "the request does not match its digest; the call may have seen nodes that you cannot"
    raise TasktrailError("conflict", message, reason="digest_mismatch")
