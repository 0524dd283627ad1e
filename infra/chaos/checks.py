"""What must be true after the last fault."""

import asyncio
import subprocess
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress
from typing import Any

import nats
import orjson

from infra.chaos.load import SLOTS, Load
from infra.servers import program
from tasktrail import Client

_TIMEOUT_S = 90
_ENDS = ("job.succeeded", "job.failed", "job.cancelled")
Event = dict[str, Any]


async def _unfinished(client: Client) -> list[str]:
    live = [
        (await client.jobs.list(status=one)).items for one in ("queued", "running", "suspended")
    ]
    waiting = (await client.query("activation.list"))["items"]
    return [*(job.job_id for jobs in live for job in jobs), *(one["task_id"] for one in waiting)]


async def whole_log(client: Client) -> list[Event]:
    events, cursor = [], None
    while True:
        page = await client.query("audit.log", bookkeeping=True, cursor=cursor, limit=1000)
        events += page["items"]
        if (cursor := page["next"]) is None:
            return events


def problems_in_log(events: list[Event], load: Load) -> Iterator[str]:
    def of(*types: str) -> list[Event]:
        return [event for event in events if event["type"] in types]

    roots = Counter(e["stream"] for e in of("job.spawned") if e["body"]["handler"] == "parent")
    if roots != Counter(f"job/{job_id}" for job_id in load.jobs):
        yield "the jobs in the log are not those that were acknowledged"
    if Counter(e["stream"] for e in of(*_ENDS)) != Counter(e["stream"] for e in of("job.spawned")):
        yield "a job has no end, or several"
    if failed := of("job.failed", "job.cancelled"):
        yield f"{len(failed)} jobs did not succeed, such as {failed[0]}"
    steps = Counter((e["stream"], e["body"]["key"]) for e in of("job.step_completed"))
    if set(steps.values()) != {1} or {stream for stream, _ in steps} != roots.keys():
        yield "a step has no result, or several"
    opened, ended = (
        Counter((e["stream"], e["body"]["node_id"]) for e in of(f"tree.call_{what}"))
        for what in ("opened", "ended")
    )
    if opened != ended or {stream for stream, _ in ended} != {f"tree/{one}" for one in load.trees}:
        yield "a tree is lost, or a call has no outcome, or several"
    slots = Counter((e["body"]["task_id"], e["body"]["scheduled_for"]) for e in of("run.started"))
    runs = Counter(task_id for task_id, _ in slots)
    if set(slots.values()) != {1} or runs != dict.fromkeys(load.tasks, SLOTS):
        yield "a slot has no run, or several"


async def _read_feed(url: str, last: int) -> list[Event]:
    """The feed's messages up to this position."""
    events: list[Event] = []
    async with await nats.connect(url.split(",")) as connection:
        with suppress(TimeoutError):
            async with asyncio.timeout(_TIMEOUT_S):
                feed = None
                while not events or events[-1]["position"] < last:
                    # The stream may still be choosing its leader.
                    with suppress(nats.errors.Error):
                        feed = feed or await connection.jetstream().pull_subscribe(
                            "tasktrail-feed.default.>",
                            stream="TASKTRAIL_default",
                            config=nats.js.api.ConsumerConfig(max_ack_pending=-1, ack_wait=600),
                        )
                        events += [orjson.loads(one.data) for one in await feed.fetch(500, 1)]
    return [event for event in events if event["position"] <= last]


def _without_seals(events: list[Event]) -> list[Event]:
    """The log and the feed drop the seals of forgotten events by different rules."""
    return [event for event in events if event["type"] != "log.sealed"]


async def _still_to_forget(load: Load) -> list[str]:
    notes = await load.client.jobs.list(handler="note")
    erasures = await load.client.data.erasures(limit=1000)
    unfinished = (one for one in erasures.items if one.status != "finished")
    return [
        *(f"job {job.job_id}" for job in notes.items),
        *(f"erasure {one.erasure_id}" for one in unfinished),
    ]


def traces(customers: Iterable[str], data: bytes) -> list[str]:
    """The customers whose name is in these bytes. A dump has the log's events in hex."""
    return [one for one in customers if one.encode() in data or one.encode().hex().encode() in data]


async def _problems_of_forgetting(
    load: Load, db: str, events: list[Event], feed: list[Event]
) -> AsyncIterator[str]:
    ends = (event["body"] for event in events if event["type"] == "erasure.finished")
    finished = [body["erasure_id"] for body in ends if body["reason"] != "retention"]
    if not finished or sorted(finished) != sorted(load.erased.values()):
        yield "the erasures that have finished are not those that were acknowledged"
    dumping = [program("pg_dump"), db]
    dump = await asyncio.to_thread(subprocess.check_output, dumping)
    if not traces(load.jobs[:1], dump):
        yield "the dump lacks a job that was not erased"
    tables = {
        f"the table {part.partition(b' ')[0].decode(errors='replace')}": part
        for part in dump.split(b"\nCOPY ")
    }
    for place, data in (*tables.items(), ("the feed", orjson.dumps(feed))):
        if left := traces([*load.erased, *load.short_lived], data):
            yield f"{place} still has {len(left)} forgotten customers or jobs, such as {left[0]}"


async def problems(load: Load, url: str, db: str) -> AsyncIterator[str]:
    client, deadline = load.client, asyncio.get_running_loop().time() + _TIMEOUT_S
    while stuck := await _unfinished(client) or await _still_to_forget(load):
        if asyncio.get_running_loop().time() > deadline:
            yield f"{len(stuck)} jobs, tasks or erasures are stuck, such as {stuck[0]}"
            break
        await asyncio.sleep(0.2)
    events = await whole_log(client)
    for problem in problems_in_log(events, load):
        yield problem
    feed = await _read_feed(url, events[-1]["position"])
    if _without_seals(feed) != _without_seals(events):
        yield "the feed is not the log"
    async for problem in _problems_of_forgetting(load, db, events, feed):
        yield problem
    if not (await client.projections.verify()).ok:
        yield "the projections differ from a rebuild"
    if not (await client.audit.verify()).ok:
        yield "the chain does not verify"
