"""Idle work leaves the writer's memory, and goes on when it is needed."""

import pytest

from infra.simulation.checks.index_contents import contents
from tasktrail.commands.engine import staging
from tasktrail.commands.engine import writer as writing
from tasktrail.commands.engine.index.index import Index
from tasktrail.commands.engine.index.keyed_heap import KeyedHeap
from tasktrail.commands.engine.requests import Decision, Request
from tasktrail.commands.jobs.control import cancel_family
from tasktrail.domain import limits
from tests.support.bare_writer import request
from tests.support.database import on_log
from tests.support.expecting import refused

COUNT = 40
DAILY = {"description": "d", "entrypoint": "h", "repeat": {"frequency": "daily"}}


@pytest.fixture(autouse=True)
def little_room(monkeypatch):
    for name, value in {"AWAKE_AGGREGATES": 5, "SNAPSHOTS_AT_ONCE": 7, "CACHED_EVENTS": 2}.items():
        monkeypatch.setattr(limits, name, value)


def rest(writer):
    writer.writer.checkpoint(force=True)
    writer.batch()
    return writer.writer.world.state


def idle_work(writer):
    """A parent with children that sleep, as many queued jobs, and as many armed tasks."""
    writer.spawn()
    [parent] = writer.claim()
    writer.send("lease.spawn_children", **parent, key="k", children=[{"handler": "h"}] * COUNT)
    leases = writer.claim()
    writer.batch(*(request("lease.sleep", **one, key="nap", seconds=60) for one in leases))
    join = {one["job_id"]: one["job_id"] for one in leases}
    writer.send("lease.wait_for_dependencies", **parent, key="join", dependencies=join)
    writer.batch(*(request("job.spawn", handler="h") for _ in range(COUNT)))
    writer.send("task.create_many", tasks=[DAILY | {"name": str(n)} for n in range(COUNT)])
    return parent["job_id"]


def finish_all(writer):
    done = 0
    while leases := writer.claim():
        done += len(writer.batch(*(request("lease.succeed", **one) for one in leases)))
    return done


@pytest.mark.parametrize(
    "damage",
    [None, "SELECT 1", "DELETE FROM writer_checkpoint", "UPDATE snapshots SET state = :junk"],
)
def test_idle_work_is_dormant_also_after_a_start_and_all_of_it_goes_on(writer, damage):
    parent = idle_work(writer)
    index = contents(writer.writer.world.index)
    state = rest(writer)
    if damage:
        writer.close()
        on_log(writer.db, damage, junk=b"junk")
        writer.restart()
        state = rest(writer)
    assert len(state.awake) <= 7 and len(state.live) == 3 * COUNT + 3
    assert contents(writer.writer.world.index) == index

    writer.advance(86_400)
    assert finish_all(writer) == 3 * COUNT + 1 and writer.job(parent)["status"] == "succeeded"
    assert len(rest(writer).live) == COUNT + 2


def test_a_running_job_stays_awake(writer):
    writer.batch(*(request("job.spawn", handler="h") for _ in range(COUNT)))
    writer.claim()
    rest(writer)
    writer.restart()
    assert not writer.writer.world.state.dormant


def test_a_discard_reads_and_tracks_only_what_the_unit_has_touched(writer, monkeypatch):
    parent = idle_work(writer)

    def crash(unit, message):
        cancel_family(unit, unit.known_job(parent))
        raise RuntimeError("planted")

    state, index = rest(writer), writer.writer.world.index
    before, tasks = contents(index), {one for one in state.dormant if one.startswith("task/")}
    monkeypatch.setattr(staging.logger, "disabled", True)
    [answer] = writer.batch(Request(Decision("crash", None, None, crash), "local", None))
    assert answer.code == "internal" and writer.writer.world.index is index
    assert tasks <= state.dormant and contents(index) == before == contents(Index(state))


def test_a_start_between_any_two_slices_of_a_checkpoint_has_the_whole_state(writer, monkeypatch):
    monkeypatch.setattr(writing, "CHECKPOINT_EVENTS", 1)
    idle_work(writer)
    rest(writer)
    for slices in range(1, 5):
        checkpointed = writer.writer.world.state.checkpointed
        writer.batch(*(request("job.spawn", handler="h") for _ in range(COUNT)))
        for _ in range(slices):
            writer.writer.checkpoint()
            assert writer.writer.has_backlog
            # These end, or change, while their snapshots wait to be saved.
            ends, sleeps = writer.claim(concurrency=2)
            writer.send("lease.succeed", **ends)
            writer.send("lease.sleep", **sleeps, key="nap", seconds=10**6)
        live = dict(writer.writer.world.state.live)
        writer.restart()
        assert writer.writer.world.state.checkpointed >= checkpointed > 0
        assert writer.writer.world.state.live == live


def test_a_heap_keeps_its_order_while_it_sheds_stale_entries():
    heap, ranks = KeyedHeap(), {}
    for number in range(5000):
        key, rank = str(number * 7 % 150), (number * 31 % 997, number)
        heap.set(key, ranks.setdefault(key, rank) if number % 3 else rank)
        ranks[key] = heap._ranks[key]
        if number % 11 == 0:
            heap.discard(key)
            del ranks[key]
        assert heap.first() == min(((rank, key) for key, rank in ranks.items()), default=None)
    assert len(heap._heap) + len(heap._old) < 4 * len(ranks)
    assert set(heap.up_to(500, 1000)) == {key for key, rank in ranks.items() if rank[0] <= 500}


def test_a_handler_keeps_one_version_in_memory_and_a_client_a_share(writer, monkeypatch):
    for version in "123":
        schema = {"const": version * 1000}
        writer.send("handler.register", name="h", version=version, output_schema=schema)
    assert "2" * 1000 not in repr(writer.writer.world.state.awake["handler/h"])
    writer.spawn()
    [claim] = writer.send("worker.claim", worker_id="w", handlers={"h": "2"})["jobs"]
    lease = {"job_id": claim["job_id"], "token": claim["token"]}
    assert writer.send("lease.succeed", **lease, output="2" * 1000)["status"] == "succeeded"

    monkeypatch.setattr(limits, "CLIENT_TOOLS", 2)
    monkeypatch.setattr(limits, "CLIENT_TOOL_VERSIONS", 3)
    for name, version in ["a1", "a2", "a3", "a4", "b1"]:
        writer.send("tool.register", "eve", name=name, version=version, worker_id="w")
    assert list(writer.writer.world.state.awake["handler/tool:a@eve"].versions) == ["2", "3", "4"]
    with refused("too_large", "a client may offer 2 tools"):
        writer.send("tool.register", "eve", name="c", worker_id="w")
    writer.send("tool.register", "bob", name="c", worker_id="w")
