"""Seeded hostile input on every route: each gets a coded reply, and nothing crashes."""

import logging
from dataclasses import asdict
from random import Random
from typing import get_args

from tasktrail import TasktrailError
from tasktrail.adapters.server import codec
from tasktrail.adapters.server.operations import OperationStarted
from tasktrail.adapters.server.registry import ENDPOINTS
from tasktrail.domain.wire.errors import Code
from tests.support.direct_wire import wire_to
from tests.support.hostile import BODIES, VALUES, damaged, mutated
from tests.support.populated import TEAM, populate
from tests.support.samples import samples

REFUSALS = set(get_args(Code)) - {"internal", "unavailable", "overloaded"}


def would_wait(route, sample, body):
    """Whether it is a valid request to wait, where the sample asks for an answer at once."""
    try:
        message = codec.decode(ENDPOINTS[route].message, body)
    except TasktrailError:
        return False
    return sample.get("timeout_s") == 0 and message.timeout_s > 0


async def outcome_of(wire, started):
    asked = {"operation_id": started["operation_id"], "timeout_s": 60}
    return (await wire.send("local", "query.operation.get", asked))["result"]


async def code_of(wire, principal, route, body):
    reply = await wire.send(principal, route, body)
    if "result" in reply:
        if ENDPOINTS[route].result is OperationStarted:
            # Or else how many are waiting, and so what is refused, would depend on timing.
            ended = await outcome_of(wire, reply["result"])
            assert ended["status"] == "succeeded", (route, body[:2000], ended)
        return "accepted"
    error = reply["error"]
    assert error["code"] in REFUSALS and error["message"], (route, body[:2000], error)
    return error["code"]


async def fuzz(wire, seed, tries):
    """The codes of the replies to `tries` variations of each sample."""
    dice, codes = Random(seed), []
    things = await populate(wire, TEAM)
    for number in range(len(samples(things))):
        is_used_up = False
        for _ in range(tries):
            if is_used_up:
                things = await populate(wire, TEAM)
            route, by, fields = samples(things)[number]
            names = list(ENDPOINTS[route].message.model_fields)
            body = mutated(dice, fields, names, [*asdict(things).values()])
            body = damaged(dice, body) if dice.random() < 0.1 else body
            is_used_up = False
            if not would_wait(route, fields, body):
                codes.append(await code_of(wire, by, route, body))
                is_used_up = codes[-1] == "stale" and not await holds_its_lease(wire, fields)
    return codes


async def holds_its_lease(wire, fields):
    lease = {name: fields.get(name) for name in ("job_id", "token")}
    return "token" not in fields or "result" in await wire.send(
        "worker", "query.lease.journal", lease
    )


async def test_variations_of_valid_requests_get_coded_replies_and_break_nothing(db, caplog):
    async with wire_to(db) as wire:
        codes = await fuzz(wire, seed=db.partition(":")[0], tries=4)
        verified = await outcome_of(wire, await wire.do("local", "projections.verify"))
    assert verified["result"]["ok"]
    assert [one.message for one in caplog.records if one.levelno >= logging.ERROR] == []
    assert codes.count("accepted") > len(codes) / 15
    assert {"invalid", "too_large", "not_found"} <= set(codes)


async def test_bodies_that_are_no_request_are_refused_on_every_route(sqlite_db):
    async with wire_to(sqlite_db) as wire:
        for route in ENDPOINTS:
            for body in BODIES:
                assert await code_of(wire, "local", route, body) in ("invalid", "too_large")


async def test_routes_that_are_no_route_are_refused(sqlite_db):
    names = [one for one in VALUES if isinstance(one, str)] + ["\ud800", "job.spawn.x", "job."]
    async with wire_to(sqlite_db) as wire:
        for route in (kind + name for kind in ("", "command.", "query.") for name in names):
            assert await code_of(wire, "local", route, b"{}") == "invalid"
