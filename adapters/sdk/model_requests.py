"""Rebuilding the exact request that a model was sent, for `tasktrail audit request`."""

from tasktrail.adapters.agent.recipes import STEP, Recipe, build_request
from tasktrail.adapters.agent.tree_files import TreeFiles
from tasktrail.adapters.client.trees.reading import TreeReader
from tasktrail.adapters.sdk.client import Client
from tasktrail.domain.trees import agent
from tasktrail.domain.trees.node import job_id_of
from tasktrail.domain.wire.errors import TasktrailError


async def sent_for(client: Client, tree_id: str, node_id: str) -> bytes:
    """The bytes that a model call has sent. `node_id` is the call, or a node of its reply."""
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
    tree_files = TreeFiles(client.files, tree_id, (await client.trees.info(tree_id)).owner)
    # First select the nodes that the call could see, as the reader may see more. If the call's
    # owner has lost rights since, only the reader's own view can match.
    for trees in (TreeReader(client._connection, seen_by=node_id), client.trees):
        request = await build_request(Recipe(**recipe), trees, tree_files, node_id)  # type: ignore[typeddict-item]
        if request.digest == recipe["digest"]:
            return request.body
    message = "the request does not match its digest; the call may have seen nodes that you cannot"
    raise TasktrailError("conflict", message, reason="digest_mismatch")
