"""To a member of the team who is not in a call's acl, no route shows what the call has caused."""

import hashlib

import orjson

from tasktrail import drafts
from tasktrail.adapters.server.registry import ENDPOINTS
from tasktrail.domain import limits
from tasktrail.domain.tasks import functions
from tasktrail.domain.trees.node import job_id_of
from tasktrail.domain.wire.messages import Leased
from tests.support.direct_wire import wire_to
from tests.support.populated import SECRET, TEAM, Things, encoded
from tests.support.samples import Sample, samples

SHOW_THE_SECRET = {
    *("audit.log", "audit.show", "audit.why", "file.get", "outbound.list", "search.find"),
    *("job.beginning", "job.get", "job.graph", "job.journal", "job.list", "job.results"),
    *("job.steps", "job.stream", "job.wait", "tool.list", "usage.aggregate", "usage.groups"),
    *("tree.context", "tree.get", "tree.info", "tree.list", "tree.stream", "tree.turn"),
    *("tree.view", "tree.watch", "question.list"),
}


async def call_in_secret(wire):
    """The things in the team's tree, and the same with a tree that the call has started."""
    t = Things(TEAM, function=functions.function_id("", functions.Stored(name="n", code="c")))
    call = drafts.tool_call("t", {"b": SECRET}, acl=["alice"])
    shared = await wire.do("carol", "tree.append", chains=call, destination=TEAM)
    t.tree, [[t.call]] = shared["tree_id"], shared["node_ids"]
    t.call_job = job_id_of(t.tree, t.call)
    tokens = await wire.claim("worker", "tool:t")

    async def under(job_id, name, /, **fields):
        lease = {"job_id": job_id, "token": tokens[job_id]}
        return await wire.do("worker", f"lease.{name}", **lease, **fields)

    async def spawn(key, **fields):
        named = {"handler": "h", "title": SECRET, "tags": {"tag": SECRET}}
        return (await under(t.call_job, "spawn", key=key, **named, **fields))["job_id"]

    await under(t.call_job, "begin_call")
    await under(t.call_job, "record_usage", key="u", model=SECRET, input_tokens=7)
    await under(t.call_job, "stream", tree_id=t.tree, node_id=t.call, text=SECRET)
    file = {"name": SECRET, "data": encoded(SECRET.encode())}
    t.file = (await under(t.call_job, "register_file", **file))["file_id"]
    t.job, t.child = await spawn("job", input=SECRET), await spawn("child")
    t.failed_job = await spawn("failed", concurrency_key=SECRET)
    large = SECRET + "." * limits.INLINE_VALUE_BYTES
    t.blob, t.blob_position = (
        hashlib.sha256(orjson.dumps(large)).hexdigest(),
        wire.server.position + 2,
    )
    t.asking_job = await spawn("asking", input=large)
    tokens |= await wire.claim("worker", "h")
    t.limited_job = await spawn("limited", concurrency_key=SECRET)
    t.token, t.call_token = tokens[t.job], tokens[t.call_job]

    await under(t.job, "complete_step", key=SECRET, fingerprint="f", output=SECRET)
    await under(t.failed_job, "fail", error={"code": "c", "message": SECRET})
    await under(t.child, "succeed", output=SECRET)
    joined = await under(t.job, "wait_for_dependencies", key="j", dependencies={"c": t.child})
    t.entry = joined["entry"]["entry"]
    t.send = (await under(t.job, "reserve_send", key=SECRET))["send_id"]
    await under(t.asking_job, "wait_for_signal", key="w", name="s", prompt=SECRET)
    started = await under(t.job, "say", key="say", text=SECRET, files=[t.file], entry_node="t")
    inner_call = started["node_ids"][0][-1]
    inner_job = job_id_of(started["tree_id"], inner_call)
    tokens |= await wire.claim("worker", "tool:t")
    await under(inner_job, "stream", tree_id=started["tree_id"], node_id=inner_call, text=SECRET)
    await under(inner_job, "end_call", chains=drafts.message(SECRET))
    # A wider acl beneath the call widens nothing.
    outcome = [drafts.tool_definition(SECRET, SECRET), drafts.message(SECRET, acl=[TEAM])]
    await under(t.call_job, "end_call", chains=[*outcome, drafts.attachments([t.file])])
    nodes = await wire.send("alice", "query.tree.get", {"tree_id": t.tree})
    t.node, t.position = nodes["result"]["items"][-2]["id"], wire.server.position
    return t, Things(
        **vars(t) | {"tree": started["tree_id"], "node": inner_call, "call": inner_call}
    )


def requests(kind, *all_things):
    more = Sample("query.job.list", "alice", {"waiting_for": "s"})
    found = [more, *(one for things in all_things for one in samples(things))]
    return [one for one in found if one.route.startswith(kind) and one.by != "local"]


async def routes_that_tell(wire, principal, sent, words, lease=None):
    telling = set()
    for route, _, fields in sent:
        takes_lease = "token" in fields or issubclass(ENDPOINTS[route].message, Leased)
        fields = fields | await lease() if lease and takes_lease else fields
        asked = orjson.dumps(fields).decode()
        told = orjson.dumps(await wire.send(principal, route, fields)).decode()
        if any(word in told and word not in asked for word in words):
            telling.add(route.partition(".")[2])
    return telling


async def test_a_member_outside_the_acl_finds_the_secret_through_no_route(db):
    async with wire_to(db) as wire:
        for name in ("bob", "carol"):
            await wire.do("local", "team.add_member", team="ops", principal=name)
        start = wire.server.position
        t, inner = await call_in_secret(wire)
        jobs = [t.call_job, t.job, t.child, t.failed_job, t.asking_job, t.limited_job]
        words = [SECRET, encoded(f'"{SECRET}'.encode())[:4] + "c2gu", *jobs, t.send, inner.tree]
        hidden = {event.stream for event in wire.events_after(start)} - {f"tree/{t.tree}"}
        queries, before = requests("query", t, inner), wire.server.position
        assert await routes_that_tell(wire, "alice", queries, [SECRET]) == SHOW_THE_SECRET
        assert await routes_that_tell(wire, "alice", queries, words[1:2]) == {"blob.get"}
        for name, fields in (("usage.get", {}), ("outbound.aggregate", {}), ("job.stats", {})):
            alices, bobs, strangers = [
                (await wire.send(one, f"query.{name}", fields))["result"]
                for one in ("alice", "bob", "mallory")
            ]
            assert alices != bobs == strangers

        async def lease():
            """That of a job of the team, which is what bob can have code run as."""
            job = await wire.do("bob", "job.spawn", handler="errand", destination=TEAM)
            token = (await wire.claim("idler", "errand"))[job["job_id"]]
            return {"job_id": job["job_id"], "token": token}

        for sent in (queries, requests("command", t, inner), queries):
            assert await routes_that_tell(wire, "bob", sent, words) == set()
            assert await routes_that_tell(wire, "idler", sent, words, lease) == set()
        touched = {event.stream for event in wire.events_after(before)} & hidden
        assert touched == set()
