"""After a large batch, the writer's thread rests until the projections have caught up."""

import threading
from types import SimpleNamespace

import pytest

from tasktrail.adapters.server.writing import writer_thread
from tasktrail.commands.engine.settings import DEFAULTS
from tasktrail.domain import limits
from tests.support.bare_writer import request
from tests.support.expecting import eventually


@pytest.fixture
def db(sqlite_db):
    return sqlite_db


@pytest.fixture
async def running(writer, monkeypatch):
    """A thread whose projections stay behind until `caught_up` is set. Every batch is large."""
    writer.spawn()
    [lease] = writer.claim()
    writer.restart()
    monkeypatch.setattr(limits, "SLICE_ITEMS", 2)
    monkeypatch.setattr(limits, "TURN_EVENTS", 4)
    monkeypatch.setattr(writer_thread, "_LONGEST_REST_S", 600)
    seen = SimpleNamespace(lease=lease, answered=[], looks=0, caught_up=threading.Event())
    failures = []

    def on_commit(commit, access):
        seen.answered += [outcome.request for outcome in commit.outcomes]

    def look(position, most_s):
        seen.looks += 1
        return seen.caught_up.wait(most_s)

    async def rests():
        before = seen.looks
        await eventually(lambda: seen.looks > before + 3)

    thread = writer_thread.WriterThread(
        writer.store, lambda: writer.now, DEFAULTS, on_commit, failures.append
    )
    thread.yield_to_projector, seen.submit, seen.rests = look, thread.submit, rests
    thread.load()
    thread.start()
    yield seen
    seen.caught_up.set()
    thread.stop(90)
    assert failures == []


async def test_requests_that_are_the_load_wait_for_the_rest(running):
    first, second = (request("job.spawn", handler="h") for _ in range(2))
    running.submit(first)
    await eventually(lambda: running.answered)
    running.submit(second)
    await running.rests()
    assert running.answered == [first]

    running.caught_up.set()
    await eventually(lambda: second in running.answered)


async def test_a_request_is_served_while_a_chore_rests(running):
    children = [{"handler": "h", "input": n} for n in range(40)]
    batch = request("lease.spawn_children", **running.lease, key="b", children=children)
    other = request("job.spawn", "bob", handler="h")
    running.submit(batch)
    await running.rests()
    running.submit(other)
    await eventually(lambda: running.answered)
    assert running.answered == [other]

    running.caught_up.set()
    await eventually(lambda: batch in running.answered)
