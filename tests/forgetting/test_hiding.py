"""Between an erasure's commit and its purge, the rows are still stored, and nobody sees them."""

import sys
import threading
import time

import orjson
import pytest

from tasktrail import TasktrailError
from tasktrail.adapters.server.background import Pace, giving_way
from tasktrail.adapters.server.direct import DirectTransport
from tasktrail.adapters.store import purging
from tasktrail.adapters.store.database import Store
from tests.support.customers import tags_of
from tests.support.database import on_both_databases, on_projections, projection_tables
from tests.support.expecting import everything
from tests.support.stores import assert_sound

ZELDA = tags_of("zelda")
LISTS = ["job.list", "job.stats", "tree.list", "run.list", "outbound.list", "usage.get"]


@pytest.fixture
def may_purge(shop, monkeypatch):
    allowed, purge = threading.Event(), purging.purge

    def once_allowed(*arguments):
        allowed.wait()
        purge(*arguments)

    monkeypatch.setattr(purging, "purge", once_allowed)
    yield allowed
    allowed.set()


def count(db, table):
    [(rows,)] = on_projections(db, f"SELECT count(*) FROM {projection_tables(db, table)[0]}")
    return rows


async def questions_about_zelda(client):
    job = {"job_id": (await client.jobs.get(key="order-zelda")).job_id}
    tree = {"tree_id": (info := await client.trees.info(key="chat-zelda")).tree_id}
    return [
        *((name, {}) for name in LISTS),
        *((name, {"tags": ZELDA}) for name in ("job.list", "tree.list", "audit.log")),
        *((name, job) for name in ("job.get", "job.steps", "job.graph")),
        *((name, tree) for name in ("tree.info", "tree.get", "tree.view")),
        ("job.list", {"waiting_for": "paid"}),
        ("handler.list", {}),
        ("tree.turn", tree | {"turn": 1}),
        ("tree.context", tree | {"node_id": info.tip}),
        ("tree.locate", {"node_id": info.tip}),
    ]


async def answers(client, questions):
    found = []
    for name, fields in questions:
        try:
            found.append(await client.query(name, **fields))
        except TasktrailError as error:
            found.append(error.code)
    return found


@on_both_databases
async def test_queries_answer_as_they_will_once_the_rows_are_deleted(shop, db, may_purge):
    client = shop.client
    questions = await questions_about_zelda(client)
    before, stored = await answers(client, questions), count(db, "jobs")

    erasure = await client.data.erase(tags=ZELDA, reason="request 7")
    await shop.settle()
    hidden = await answers(client, questions)
    assert count(db, "jobs") == stored and count(db, "hidden_jobs")
    assert [one for one, a, b in zip(questions, before, hidden, strict=True) if a == b] == []

    may_purge.set()
    await client.data.wait(erasure.erasure_id)
    assert await answers(client, questions) == hidden
    assert count(db, "jobs") == len(await everything(client.jobs.list)) < stored
    assert count(db, "hidden_jobs") == 0
    await assert_sound(client)


async def test_a_reader_of_the_database_learns_of_an_erasure_after_its_start(shop, db, may_purge):
    with Store(db) as store:
        reader, question = DirectTransport(store, "local"), orjson.dumps({"tags": ZELDA})
        for route in ("query.audit.log", "query.job.list"):
            assert b"zelda" in await reader.send(route, question)
        await shop.client.data.erase(tags=ZELDA, reason="request 7")
        for route in ("query.audit.log", "query.job.list"):
            assert orjson.loads(await reader.send(route, question))["result"]["items"] == []


def test_long_work_rests_only_while_requests_come(monkeypatch):
    rests, requests = [], []
    monkeypatch.setattr(time, "sleep", rests.append)
    pace = Pace(requests.__len__)
    pace.rest()
    assert rests == []
    requests.append("job.list")
    pace.rest()
    pace.rest()
    assert len(rests) == 1 and rests[0] > 0


def test_the_switch_interval_is_restored_when_the_last_long_work_ends():
    usual, first, second = sys.getswitchinterval(), giving_way(), giving_way()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert sys.getswitchinterval() < usual
    second.__exit__(None, None, None)
    assert sys.getswitchinterval() == usual
