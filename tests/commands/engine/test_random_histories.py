"""Seeded random commands, with restarts and crashes. Memory, log and projections must agree."""

import random

import orjson

from tasktrail.adapters.server.registry import ENDPOINTS
from tasktrail.commands.engine.index.index import Index
from tasktrail.commands.engine.requests import Decision, Request
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs.job import Job
from tasktrail.projections.catalog import PROJECTIONS
from tasktrail.projections.engine import inspection
from tasktrail.projections.engine.lookups import run_lookup
from tasktrail.projections.engine.projector import Projector
from tasktrail.projections.engine.query_context import QueryContext
from tasktrail.projections.jobs.jobs import GetJob
from tests.support.bare_writer import expiry, request

ERROR = {"code": "c", "message": "m", "retryable": True}


def crash(unit, job_id):
    if (job := unit.job(job_id)).live:
        unit.record(job, e.Cancelled())
    raise RuntimeError


def random_request(dice, jobs, joinable, leases):
    job_id, lease, key = dice.choice(jobs), dice.choice(leases[-8:]), str(dice.random())
    join = {
        "dependencies": {str(n): dice.choice(joinable[-12:]) for n in range(dice.randint(1, 3))},
        "condition": dice.choice(["all", "any"]),
        "failure_policy": dice.choice(["require_success", "all_settled"]),
    }
    child = {
        "handler": "h",
        "retry": {"max_attempts": 2},
        "timeout_s": 9,
        **dice.choice([{}, {}, join]),
    }
    return dice.choice(
        [
            request("job.spawn", **child, tags={"t": key[-1]}),
            request("job.cancel", job_id=job_id),
            request("job.pause", job_id=job_id),
            request("job.resume", job_id=job_id),
            request("job.signal", job_id=job_id, name="s"),
            request("lease.spawn", **lease, key=key, **child),
            request(
                "lease.spawn_children", **lease, key=key, children=[child] * 3, max_concurrency=1
            ),
            request("lease.complete_step", **lease, key=key, fingerprint="f"),
            request(
                "lease.fail_step",
                **lease,
                key=key,
                fingerprint="f",
                attempt=1,
                error=ERROR,
                retry={"max_attempts": 2},
            ),
            request("lease.wait_for_dependencies", **lease, key=key, **join),
            request(
                "lease.wait_for_signal", **lease, key=key, name="s", timeout_s=5, senders=["local"]
            ),
            request("lease.succeed", **lease),
            request("lease.fail", **lease, error=ERROR),
            expiry(lease, reached_worker=dice.random() < 0.5),
            Request(Decision("crash", None, None, crash), "local", job_id),
        ]
    )


def summary(index):
    return (
        index.ready._queue_of,
        index.ready._of_handler,
        [index.used("local", kind) for kind in ("live_jobs", "running_jobs")],
        {owner: heap._ranks for owner, heap in index.timers._of_owner.items()},
        index.leases._holder,
        index.families._children._group,
        index.families.live_under,
        index.joins.unfinished,
        {batch: heap._ranks for batch, heap in index.batches._held.items()},
        dict(index.batches._admitted),
    )


def test_nothing_is_stuck_and_every_view_agrees(writer, seed):
    dice = random.Random(seed)
    jobs = [writer.spawn()]
    # Not the children of batches: one that waits for a sibling behind it keeps the slot for ever.
    joinable = list(jobs)
    leases = writer.claim()
    for turn in range(120):
        requests = [random_request(dice, jobs, joinable, leases) for _ in range(dice.randint(1, 6))]
        for sent, answer in zip(requests, writer.batch(*requests), strict=True):
            assert (getattr(answer, "code", "") == "internal") == (sent.decision.name == "crash")
        spawns = [event for event in writer.commit.events if event.name == "job.spawned"]
        jobs += [event.subject for event in spawns]
        joinable += [event.subject for event in spawns if not event.body.batch_id]
        leases += writer.claim()
        writer.advance(dice.random())
        world = writer.writer.world
        assert summary(world.index) == summary(Index(world.state))
        if turn % 25 == 10:
            writer.writer.checkpoint(force=True)
        if turn % 25 == 20:
            Projector(writer.store.generations, PROJECTIONS).catch_up()
            writer.restart()
            assert writer.writer.world.state.live == world.state.live

    store = writer.store
    assert inspection.verify(store.generations, PROJECTIONS).ok
    get = ENDPOINTS["query.job.get"]
    for job_id in jobs:
        context = QueryContext(Caller("local", frozenset(["local"])), store.log, "", 0, 0)
        projected, _ = run_lookup(store.generations, get, GetJob(job_id=job_id), context)
        assert projected == orjson.loads(orjson.dumps(writer.job(job_id)))

    writer.batch(*map(expiry, leases))
    for _ in range(100):
        live = [job for job in writer.writer.world.state.live.values() if isinstance(job, Job)]
        if not live:
            break
        writer.batch(*(request("job.resume", job_id=job.id) for job in live))
        writer.batch(*(request("lease.succeed", **lease) for lease in writer.claim()))
        writer.advance(10)
    ends = [event.subject for event in writer.events() if type(event.body) in e.ENDS]
    assert len(jobs) > 30 and sorted(ends) == sorted(jobs)
    assert writer.events("engine.parked") == [] and writer.verify().ok
