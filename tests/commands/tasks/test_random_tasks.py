"""Seeded random commands, clock jumps and restarts, with the invariants checked throughout."""

import random
from collections import Counter

import orjson

from tasktrail import TasktrailError
from tasktrail.adapters.server.registry import ENDPOINTS
from tasktrail.commands.engine.index.index import Index
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.tasks.task import Task
from tasktrail.domain.wire import times
from tasktrail.projections.catalog import PROJECTIONS
from tasktrail.projections.engine.lookups import run_lookup
from tasktrail.projections.engine.projector import Projector
from tasktrail.projections.engine.query_context import QueryContext
from tests.support.bare_writer import request
from tests.support.tasks import EVIDENCE


def timing(dice, now):
    start = {"start_at": times.rfc3339(now + times.span(60 * dice.randint(-3, 3)))}
    repeat = {"frequency": "minutely", "count": dice.choice([None, 2, 6])}
    cleared = {"schedule": None, "repeat": None, "trigger": None}
    return cleared | dice.choice(
        [
            {},
            {"schedule": start},
            {"repeat": repeat},
            {"schedule": start, "repeat": repeat},
            {"trigger": {"medium": "m", "judge": dice.choice([None, "none"])}},
        ]
    )


def random_request(dice, now, tasks, runs, leases):
    task = dice.choice(tasks)
    on, lease = {"task_id": task.id}, dice.choice(leases[-5:])
    instance = on | {"instance_id": task.instances - 1}
    policies = {
        "missed": dice.choice(["once", "skip", "all"]),
        "overlap": dice.choice(["allow", "skip"]),
    }
    new = {"name": dice.choice("abcdef"), "description": "d", "entrypoint": "h", **policies}
    due = {"scheduled_for": times.rfc3339(task.due or now), "activation_revision": task.revision}
    return dice.choice(
        [
            request("task.apply", tasks=[new | timing(dice, now)]),
            request("task.update", **on, **timing(dice, now)),
            request("task.update", **on, description=dice.choice("de")),
            request("task.update_instance", **instance, status="cancelled"),
            request(
                "task.update_instance",
                **instance,
                start_at=times.rfc3339(now + dice.randint(-2, 2) * 10**8),
            ),
            request(f"task.{dice.choice(['pause', 'resume', 'resume', 'delete'])}", **on),
            request("task.cancel", **on, stop_active=dice.random() < 0.5),
            request("task.execute", **on),
            request("task.due", **on, **due),
            request("review.open", **on),
            request(
                "review.submit_certification",
                **on,
                certification_evidence=dice.choice([{}, EVIDENCE]),
                promotion_rationale="r",
            ),
            request("inbound.receive", medium="m", source_ref=str(dice.randint(0, 40))),
            request(
                f"run.{dice.choice(['pause', 'resume', 'stop'])}", run_key=dice.choice(runs[-5:])
            ),
            request("lease.succeed", **lease),
            request("lease.fail", **lease, error={"code": "c", "message": "m"}),
        ]
    )


def summary(index):
    groups = [set(index.scoped_jobs.everyone()), index.triggers.passing("local", "m", None)]
    return (
        {owner: heap._ranks for owner, heap in index.timers._of_owner.items()},
        len(index.ready),
        *groups,
    )


def listed(writer, name):
    lookup = ENDPOINTS[f"query.{name}"]
    position = Projector(writer.store.generations, PROJECTIONS).catch_up()
    admin = Caller("local", frozenset(["local"]))
    context = QueryContext(admin, writer.store.log, "", position, writer.now)
    page, _ = run_lookup(writer.store.generations, lookup, lookup.message(limit=1000), context)
    return {item["task_id"]: item for item in orjson.loads(orjson.dumps(page))["items"]}


def test_every_run_is_accounted_for(writer, seed):
    dice, runs, leases = random.Random(seed), ["none"], [{"job_id": "none", "token": 1}]
    ids = [writer.send("task.create", name="n", description="d", entrypoint="h")["task_id"]]
    for step in range(250):
        tasks = [writer.writer.world.state.find(f"task/{one}") for one in ids]
        batch = [random_request(dice, writer.now, tasks, runs, leases) for _ in range(3)]
        for answer in writer.batch(*batch):
            assert not (isinstance(answer, TasktrailError) and answer.code == "internal")
        ids += [one.subject for one in writer.commit.events if one.name == "task.created"]
        runs += [one.subject for one in writer.commit.events if one.name == "run.started"]
        writer.advance(dice.choice([0, 0, 30, 60, 200]))
        leases += writer.claim()
        world = writer.writer.world
        assert summary(world.index) == summary(Index(world.state))
        if step % 25 == 0:
            tasks = [world.state.find(f"task/{one}") for one in set(ids)]
            rows, activations = listed(writer, "task.list"), listed(writer, "activation.list")
            for task in tasks:
                row, fires = rows.get(task.id), bool(task.due or task.listens_for)
                assert (row is None, task.id in activations) == (task.deleted, fires)
                assert not row or (
                    row["status"],
                    row["instance_id"],
                    row["activation_revision"],
                ) == (task.status, task.armed and task.armed.id, task.revision)
        if step % 50 == 25:
            writer.writer.checkpoint(force=dice.random() < 0.5)
            writer.restart()

    assert writer.events("engine.parked") == []
    live = writer.writer.world.state.live
    active = {key for one in live.values() if isinstance(one, Task) for key in one.active.values()}
    starts, ends = (
        Counter(e.subject for e in writer.events(f"run.{n}")) for n in ("started", "ended")
    )
    assert len(starts) > 50 and set(starts.values()) == set(ends.values()) == {1}
    assert active == starts.keys() - ends.keys()
    assert all(f"job/{live[f'run/{key}'].job_id}" in live for key in active)
    fired = {event.body.run_key for event in writer.events("activation.fired")} - {None}
    assert fired == {key for key in starts if key.endswith("schedule")}
    assert writer.verify().ok
