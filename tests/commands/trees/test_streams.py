"""Each piece of streamed text names its attempt, so that a watcher can drop what was replaced."""

import pytest

from tests.support.expecting import eventually, refused
from tests.support.manual_worker import claim_with
from tests.support.trees import call, finished


@pytest.fixture
def db(sqlite_db):
    return sqlite_db


async def attempts(client, tree_id):
    """The text of each attempt, in order."""
    texts = {}
    for piece in (await client.trees.stream(tree_id, timeout=0)).items:
        texts[piece.attempt] = texts.get(piece.attempt, "") + piece.text
    return list(texts.values())


async def test_a_tool_replaces_or_withdraws_its_text_by_raising_the_attempt(app, start):
    @app.tool
    async def write(ctx):
        for text, attempt in [("", 1), ("a", 1), ("b", 1), ("c", 2), ("", 3)]:
            await ctx.stream(text, attempt=attempt)

    client = (await start()).client
    assert await attempts(client, await finished(client, call("write"))) == ["ab", "c", ""]


@pytest.mark.parametrize("ending", ["release", pytest.param("silence", marks=pytest.mark.full)])
async def test_a_new_lease_is_a_new_attempt_and_the_lost_one_cannot_add_to_it(client, ending):
    await client.command("tool.register", name="far")
    tree = await client.trees.append(call("far"))
    place = {"tree_id": tree.tree_id, "node_id": tree.node_ids[0][0]}
    lost = await claim_with(client, "tool:far")
    await lost("stream", text="old", **place)

    async def is_queued():
        return (await client.jobs.get(lost.job_id)).status == "queued"

    if ending == "release":
        await lost("release")
    await eventually(is_queued)
    await (await claim_with(client, "tool:far"))("stream", text="new", **place)
    with refused("stale"):
        await lost("stream", text="er", **place)
    assert await attempts(client, tree.tree_id) == ["old", "new"]
