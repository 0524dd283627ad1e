import asyncio

import pytest

from tasktrail.adapters.server.registry import ENDPOINTS
from tasktrail.domain import limits
from tests.support.populated import SECRET, populate
from tests.support.samples import samples


def refusal(response):
    error = response.json()["error"]
    return response.status_code, error["code"], error.get("reason")


async def test_every_query_answers_as_it_does_on_the_wire(api):
    things = await populate(api.wire, "personal")
    headers = {name: await api.headers_of(name) for name in ("alice", "worker", "local", "bob")}
    queries = [one for one in samples(things) if one.route.startswith("query.")]
    for route, by, fields in queries:
        if route in ("query.server.status", "query.projections.status"):
            continue  # Their answers change from call to call.
        for principal in (by, "bob"):
            reply = (await api.post(headers[principal], route, fields)).json()
            assert reply == await api.wire.send(principal, route, fields), route
        assert SECRET not in str(reply.get("result")), route


async def test_without_a_valid_token_no_route_answers(api):
    [token] = (await api.headers_of("local")).values()
    position = api.wire.server.position
    unknown = (401, "forbidden", "bad_token")
    for route in ENDPOINTS:
        assert refusal(await api.post({}, route, {})) == unknown
    for wrong in (token + "x", "Bearer", token.replace("Bearer", "Basic")):
        response = await api.post({"Authorization": wrong}, "query.job.list")
        assert refusal(response) == unknown and response.headers["www-authenticate"] == "Bearer"
    elsewhere = await api.http.post("/v1/other/query/job.list", headers={"Authorization": token})
    assert refusal(elsewhere) == refusal(await api.http.get("/v1/default/events")) == unknown
    assert api.wire.server.position == position


async def test_a_command_is_made_by_the_tokens_principal_and_a_refusal_has_its_status(api):
    alice, spawn = await api.headers_of("alice"), {"handler": "h", "key": "k"}
    job_id = (await api.post(alice, "command.job.spawn", spawn)).json()["result"]["job_id"]
    job = await api.wire.send("alice", "query.job.get", {"job_id": job_id})
    assert job["result"]["owner"] == "alice"
    for route, fields, expected in [
        ("command.job.spawn", spawn | {"input": 1}, (409, "conflict")),
        ("command.job.spawn", {"handlr": "h"}, (400, "invalid")),
        ("command.job.invent", {}, (400, "invalid")),
        ("command.role.grant", {"principal": "alice", "role": "admin"}, (403, "forbidden")),
        ("query.job.get", {"job_id": "none"}, (404, "not_found")),
    ]:
        assert refusal(await api.post(alice, route, fields))[:2] == expected
    assert refusal(await api.http.get("/v1/default/command/job.spawn"))[:2] == (405, "invalid")
    assert refusal(await api.http.get("/console/%2e%2e/routes.py"))[:2] == (404, "not_found")


async def test_a_body_past_the_limit_is_refused_whether_or_not_it_says_its_length(api, monkeypatch):
    async def in_chunks():
        for _ in range(3):
            yield b" " * 500

    alice = await api.headers_of("alice")
    monkeypatch.setattr(limits, "REQUEST_BYTES", 1000)
    for content in (b" " * 1500, in_chunks()):
        response = await api.post(alice, "query.job.list", content=content)
        assert refusal(response)[:2] == (413, "too_large")


@pytest.mark.parametrize("site", ["cross-site", "same-site"])
async def test_a_page_of_another_origin_gets_nothing_even_with_a_token(api, site):
    headers = await api.headers_of("alice") | {"Sec-Fetch-Site": site, "Origin": "http://a.test"}
    assert refusal(await api.post(headers, "query.job.list")) == (403, "forbidden", "cross_site")
    preflight = await api.http.options("/v1/default/query/job.list", headers=headers)
    assert not any(name.startswith("access-control") for name in preflight.headers)


async def test_a_token_ends_when_it_expires_or_is_revoked_even_during_a_wait(api):
    wire = api.wire
    brief = await api.headers_of("bob", expires_in_s=60)
    assert (await api.post(brief, "query.job.list")).status_code == 200
    later = wire.server.clock() + 60_000_000
    wire.server.clock = lambda: later
    assert (await api.post(brief, "query.job.list")).status_code == 401

    alice, job = await api.headers_of("alice"), await wire.do("alice", "job.spawn", handler="h")
    wait = {"job_id": job["job_id"], "timeout_s": 60}
    waiting = asyncio.create_task(api.post(alice, "query.job.wait", wait))
    [token] = (await api.post(alice, "query.token.list")).json()["result"]["items"]
    await wire.do("local", "token.revoke", token_id=token["token_id"])
    await wire.do("alice", "job.cancel", job_id=job["job_id"])
    assert (await waiting).status_code == 401


async def test_a_principal_has_a_limited_number_of_tokens(api, monkeypatch):
    monkeypatch.setattr(limits, "TOKENS", 1)
    alice, fields = await api.headers_of("alice"), {"digest": "0" * 64, "name": "n"}
    assert refusal(await api.post(alice, "command.token.add", fields))[:2] == (413, "too_large")
