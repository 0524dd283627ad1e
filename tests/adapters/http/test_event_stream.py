import json
from contextlib import asynccontextmanager

import pytest

from tasktrail.domain import limits
from tests.support.expecting import eventually


@asynccontextmanager
async def listening(api, headers, **params):
    """Gives a function that reads the next event."""
    path = "/v1/default/events"
    async with api.http.stream("GET", path, headers=headers, params=params) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        lines = response.aiter_lines()

        async def next_event():
            async for line in lines:
                if line.startswith("data: "):
                    return json.loads(line.removeprefix("data: "))
            return None

        yield next_event


async def spawn(api, principal, title, **fields):
    return (await api.wire.do(principal, "job.spawn", handler="h", title=title, **fields))["job_id"]


async def test_it_sends_the_callers_new_events_and_resumes_after_the_last_id(api):
    alice = await api.headers_of("alice")
    await spawn(api, "alice", "before")
    async with listening(api, alice) as next_event:
        await spawn(api, "bob", "not hers")
        await spawn(api, "alice", "one\n\ndata: forged")
        first = await next_event()
    assert first["body"]["title"] == "one\n\ndata: forged"
    await spawn(api, "alice", "while away")
    async with listening(api, alice | {"Last-Event-ID": str(first["position"])}) as next_event:
        assert (await next_event())["body"]["title"] == "while away"


async def test_it_opens_with_an_id_so_a_drop_before_the_first_event_misses_nothing(api):
    alice = await api.headers_of("alice")
    await spawn(api, "alice", "before")
    async with api.http.stream("GET", "/v1/default/events", headers=alice) as response:
        field, _, last_id = (await anext(response.aiter_lines())).partition(": ")
    assert field == "id"
    await spawn(api, "alice", "while away")
    async with listening(api, alice | {"Last-Event-ID": last_id}) as next_event:
        assert (await next_event())["body"]["title"] == "while away"


async def test_it_filters_and_pages_through_history_without_a_gap(api, monkeypatch):
    alice = await api.headers_of("alice")
    for number in range(7):
        await spawn(api, "alice", str(number), tags={"odd": str(number % 2)})
    monkeypatch.setattr(limits, "PAGE_ITEMS", 2)
    async with listening(api, alice, after=0, type="job.spawned", tag="odd=0") as next_event:
        assert [(await next_event())["body"]["title"] for _ in range(4)] == list("0246")
    async with listening(api, alice, after=0, latest="true") as next_event:
        assert (await next_event())["body"]["title"] == "6"


async def test_revoking_its_token_ends_it(api):
    async with listening(api, await api.headers_of("alice")) as next_event:
        [token] = (await api.wire.send("alice", "query.token.list", {}))["result"]["items"]
        await api.wire.do("alice", "token.revoke", token_id=token["token_id"])
        assert (await next_event())["error"]["reason"] == "bad_token"
        assert await next_event() is None


@pytest.mark.parametrize(
    ("params", "status", "saying"),
    [
        ({"after": "-1"}, 400, "after='-1'"),
        ({"type": "job.spawn"}, 400, "did you mean job.spawned"),
        ({"job_id": "none"}, 404, "none"),
    ],
)
async def test_a_bad_filter_is_refused_before_it_opens(api, params, status, saying):
    headers = await api.headers_of("alice")
    response = await api.http.get("/v1/default/events", headers=headers, params=params)
    assert response.status_code == status and saying in response.json()["error"]["message"]


@pytest.fixture
def four_streams(monkeypatch):
    monkeypatch.setattr(limits, "EVENT_STREAMS", 4)


async def test_a_principal_has_a_share_of_the_streams_and_a_closed_one_makes_room(
    four_streams, api
):
    alice, bob = await api.headers_of("alice"), await api.headers_of("bob")

    async def status(headers=alice):
        async with api.http.stream("GET", "/v1/default/events", headers=headers) as response:
            return response.status_code

    async def has_room():
        return await status() == 200

    async with listening(api, alice), listening(api, alice), listening(api, alice):
        assert (await status(), await status(bob)) == (429, 200)
    await eventually(has_room)
