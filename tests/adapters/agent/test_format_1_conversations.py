"""Conversations that were stored in format 1 go on, and their requests still rebuild."""

import gzip
import json

import orjson
import pytest

from tasktrail import testing
from tasktrail.adapters.sdk.model_requests import sent_for
from tasktrail.adapters.store.database import Store
from tasktrail.adapters.store.exports.archive import import_log
from tests.support.agent import dialogue, say
from tests.support.database import on_both_databases
from tests.support.format_1_conversations import EXPORT, NOW, REQUESTS, make_app
from tests.support.providers import rules
from tests.support.trees import calls_of

SENT = json.loads(gzip.decompress(REQUESTS.read_bytes()))


@pytest.fixture
async def engine(db, provider):
    with Store(db, create=True) as store, gzip.open(EXPORT, "rt") as lines:
        import_log(store, lines)
    async with testing.engine(make_app(provider.model()), db=db, now=NOW) as engine:
        yield engine


@on_both_databases
async def test_old_requests_rebuild_and_old_work_goes_on(engine, provider):
    client = engine.client
    ids = {key: (await client.trees.info(key=key)).tree_id for key in SENT}
    for key, requests in SENT.items():
        calls = [one.node for one in await calls_of(client, ids[key])]
        asked = [node.id for node in calls if node.content.data["name"] == "chatCompletion"]
        rebuilt = [await sent_for(client, ids[key], node_id) for node_id in asked]
        assert rebuilt == list(map(orjson.dumps, requests))

    provider.rules += [rules.window_of(2_000), rules.reasoned_calls]
    provider.otherwise = "Going on."
    await engine.advance(61)
    assert (await client.trees.turn(ids["limited"], 1)).answer.content.data == "Going on."
    wait = (await client.trees.turn(ids["asking"], 1)).wait
    await client.jobs.answer(wait.job_id, wait.waiting_for, ["That one"])
    assert (await client.trees.turn(ids["asking"], 1)).answer.content.data == "Going on."
    turn = await say(client, "And now?", ids["rich"])
    assert "assistant: Let me see. weather() weather()" in dialogue(provider.requests[-1])
    assert await sent_for(client, turn.tree_id, turn.answer.id) == provider.bodies[-1]
    assert (await say(client, "Still there?", ids["overflowed"])).status == "answered"
