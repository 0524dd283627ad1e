"""To an intruder, what is not theirs must be just like what does not exist, on every route."""

from dataclasses import asdict, replace
from typing import NamedTuple

import orjson
import pytest

from tasktrail.adapters.server.registry import ENDPOINTS
from tasktrail.domain.tasks import functions
from tasktrail.domain.wire.messages import Leased
from tests.support.direct_wire import wire_to
from tests.support.populated import SECRET, TEAM, Things, populate
from tests.support.samples import samples


class Intruder(NamedTuple):
    principal: str
    works_for: str | None = None
    """The owner of a job whose lease it does hold, and uses wherever a request takes one."""


CASES = {
    "a stranger to a person": (Intruder("mallory"), "personal"),
    "a stranger to a team": (Intruder("mallory"), TEAM),
    "a former member": (Intruder("carol"), TEAM),
    "a worker without the lease": (Intruder("idler"), "personal"),
    "a stranger's job": (Intruder("idler", works_for="mallory"), "personal"),
    "a former member's job": (Intruder("idler", works_for="carol"), TEAM),
}


@pytest.fixture
async def wire(sqlite_db):
    async with wire_to(sqlite_db) as wire:
        yield wire


def nothing(destination):
    stored = functions.Stored(name="n", code="c")
    return Things(destination, function=functions.function_id("nobody", stored))


def of_kind(kind, things):
    return [one for one in samples(things) if one.route.startswith(kind)]


def test_every_route_has_a_sample():
    routes = {one.route for one in samples(nothing(TEAM))}
    assert routes == ENDPOINTS.keys(), "add a sample to tests/support/samples.py"


@pytest.mark.parametrize("destination", ["personal", TEAM])
async def test_every_sample_is_accepted_from_its_rightful_sender(wire, destination):
    things = await populate(wire, destination)
    routes = [one.route for one in samples(things)]
    for number in sorted(range(len(routes)), key=lambda n: routes[n].startswith("command")):
        route, by, fields = samples(things)[number]
        if "error" in await wire.send(by, route, fields):
            # An earlier sample may have used up what this one is about.
            things = await populate(wire, destination)
            route, by, fields = samples(things)[number]
            reply = await wire.send(by, route, fields)
            assert "result" in reply, (route, fields, reply)


async def test_each_route_refuses_a_stranger_as_it_declares(wire):
    """A route that admits strangers may still refuse a sample that names the owner's things."""
    admitted, things = set(), await populate(wire, "personal")
    # Queries go first, or they would find what the stranger's own commands have made.
    for route, _, fields in of_kind("query", things) + of_kind("command", things):
        who, reply = ENDPOINTS[route].who, await wire.send("mallory", route, fields)
        if "result" in reply:
            admitted.add(route)
        if who.role:
            assert f"needs the {who.role} role" in reply["error"]["message"], route
    open_to_all = {route for route, one in ENDPOINTS.items() if one.who.admits_strangers}
    assert admitted - open_to_all == set(), "their `who` says that a stranger is refused"


async def own_lease(wire, intruder):
    if not intruder.works_for:
        return {}
    job_id = (await wire.do(intruder.works_for, "job.spawn", handler="errand"))["job_id"]
    return {"job_id": job_id, "token": (await wire.claim(intruder.principal, "errand"))[job_id]}


def aimed(sample, lease):
    takes_lease = "token" in sample.fields or issubclass(ENDPOINTS[sample.route].message, Leased)
    return sample.fields | lease if takes_lease else sample.fields


def gist(route, reply):
    if "error" in reply:
        return reply["error"]["code"]
    if route.startswith("command.") or route == "query.server.status":
        return "accepted"
    if route == "query.handler.list":
        # An intruder who is a worker may offer a handler, and is then counted.
        return [one | {"workers": None} for one in reply["result"]["items"]]
    if route == "query.question.list":
        # Anyone's job may put a question to the owner.
        return [one for one in reply["result"]["items"] if one["owner"] not in ("mallory", "carol")]
    return {name: value for name, value in reply["result"].items() if name != "position"}


async def attempts(wire, intruder, kind, things, lease=None):
    """What comes of each sample. None may show or touch the things."""
    ids = {one for one in asdict(things).values() if isinstance(one, str) and len(one) >= 32}
    gists = []
    for sample in of_kind(kind, things):
        is_leased = "token" in sample.fields
        fields = aimed(sample, lease or (await own_lease(wire, intruder) if is_leased else {}))
        before = wire.server.position
        reply = await wire.send(intruder.principal, sample.route, fields)
        asked, told = orjson.dumps(fields).decode(), orjson.dumps(reply).decode()
        shown = [one for one in (SECRET, *ids) if one in told and one not in asked]
        assert not shown, (sample, reply)
        for event in wire.events_after(before):
            is_an_offer = intruder.principal == "idler" and event.name == "handler.registered"
            is_own = event.owner in (intruder.principal, intruder.works_for or intruder.principal)
            assert is_own or (is_an_offer and event.owner is None), (sample, event)
        assert sample.by != "local" or "error" in reply, (sample, reply)
        gists.append((sample.route, gist(sample.route, reply)))
    return gists


async def as_the_owner_sees_them(wire, things):
    queries = [one for one in of_kind("query", things) if one.by != "local"]
    return [
        (route, gist(route, await wire.send(by, route, fields))) for route, by, fields in queries
    ]


def differing(these, those):
    return [(one, other) for one, other in zip(these, those, strict=True) if one != other]


@pytest.mark.parametrize(("intruder", "destination"), CASES.values(), ids=CASES)
async def test_an_intruder_can_neither_read_nor_change_anything(wire, intruder, destination):
    unreal = nothing(destination)
    commands = await attempts(wire, intruder, "command", unreal)
    lease = await own_lease(wire, intruder)
    await wire.claim("worker", "h", "tool:t")  # Or else populating would start the intruder's jobs.
    queries = await attempts(wire, intruder, "query", replace(unreal, key="unused"), lease)

    things = await populate(wire, destination)
    before = await as_the_owner_sees_them(wire, things)
    assert differing(await attempts(wire, intruder, "query", things, lease), queries) == []
    assert differing(await attempts(wire, intruder, "command", things), commands) == []
    assert differing(await as_the_owner_sees_them(wire, things), before) == []
