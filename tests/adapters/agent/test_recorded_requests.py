"""A request is recorded before it is sent, as its difference from earlier ones."""

import hashlib
import random
import threading

import orjson
import pytest

from tasktrail.adapters.client.model_requests import read
from tasktrail.adapters.sdk.model_requests import sent_for
from tasktrail.adapters.store.database import Store
from tasktrail.adapters.worker.context import model_requests
from tasktrail.domain import limits
from tests.support.agent import calling, recorded_requests, say
from tests.support.database import on_both_databases
from tests.support.expecting import eventually, refused


async def test_a_request_is_on_record_even_if_its_call_is_cancelled(client, model):
    may_go_on = threading.Event()
    model.script += [lambda _: may_go_on.wait(90) and "Lost."]
    said = await client.command("tree.say", text="hi", entry_node="entryNode")
    await eventually(lambda: model.requests)
    await client.trees.cancel(said["tree_id"])
    may_go_on.set()
    assert (
        list(map(orjson.loads, await recorded_requests(client, said["tree_id"]))) == model.requests
    )


def _stored_bytes(db):
    with Store(db) as store:
        return [(row[3], len(row[-1])) for row in store.log.rows()]


@pytest.mark.parametrize("forgets", [False, True], ids=["one worker", "a new worker each turn"])
async def test_turns_store_bytes_in_proportion(client, model, sqlite_db, full, forgets):
    """No window is known, so each request holds the whole conversation."""
    turns, tree_id = (200 if forgets else 1000) if full else 24, None

    def reply(request):
        if request.get("tool_choice") not in ("auto", None):
            return calling("entryNode", allowedTools=["echo"])
        return f"Answer {len(model.requests)}. " * 5

    model.otherwise = reply
    for number in range(turns):
        if forgets:
            model_requests._recent.clear()
        text = f"Question {number}. " * 5
        turn = await say(client, text, tree_id, tool_chooser_min_tools=1)
        tree_id = turn.tree_id
        last, model.requests[2:] = model.requests[-1], [{}] * len(model.requests[2:])
    model.requests.clear()
    assert len(last["messages"]) == 2 * turns
    assert orjson.loads(await sent_for(client, tree_id, turn.answer.id)) == last

    rows = _stored_bytes(sqlite_db)
    ends = [place for place, (kind, _) in enumerate(rows) if kind == "tree.turn_ended"]
    span = turns // 3
    early, late = (rows[ends[first] : ends[first + span]] for first in (1, turns - span - 1))
    for kinds in ({"request.recorded"}, {kind for kind, _ in rows}):
        sizes = [sum(size for kind, size in part if kind in kinds) for part in (early, late)]
        # At full size, one request of the late part is stored whole.
        whole = len(orjson.dumps(last)) * 1.2 if turns > limits.REQUEST_DEPTH // 2 else 0
        print(f"bytes for a turn, early and late: {[size // span for size in sizes]}")
        assert sizes[1] < 1.1 * sizes[0] + whole


@on_both_databases
async def test_any_requests_come_back_exactly(app, start, seed, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_DEPTH", 5)
    monkeypatch.setattr(limits, "BLOB_PART_BYTES", 700)
    monkeypatch.setattr(model_requests, "_FRAGMENT_CHARS", 900)

    @app.job
    async def sender(ctx, input):
        await ctx.record_request(input["body"].encode(), like=input["like"])

    client, dice = (await start()).client, random.Random(seed)
    messages, sent = [], {}
    for _ in range(25):
        for _ in range(dice.randint(1, 4)):
            text = "".join(dice.choices('aé😀"\\},] \0', k=dice.choice([0, 5, 60, 400])))
            messages.insert(dice.randint(0, len(messages)), {"role": "user", "content": text})
        if dice.random() < 0.2:
            dice.shuffle(messages)
        body = orjson.dumps({"messages": messages[-dice.randint(5, 30) :]})
        like = [*list(sent)[-1:], *dice.sample(list(sent), min(len(sent), 1)), "no such job"]
        job = await client.jobs.spawn("sender", input={"body": body.decode(), "like": like})
        await client.jobs.result(job.job_id, timeout=60)
        sent[job.job_id] = body
    found = [await read(client._connection, job_id) for job_id in sent]
    assert [one.body for one in found] == list(sent.values())
    assert max(one.depth for one in found) == 5


@pytest.mark.full
async def test_a_request_can_be_larger_than_a_value(client, model):
    image = random.Random(0).randbytes(12 * limits.MIB)
    file = await client.files.register(image, name="a.png", type="image/png")
    model.script += ["Seen.", "Again."]
    turn = await say(client, files=[file.file_id], use_multimodal=True)
    await say(client, tree_id=turn.tree_id)
    assert list(map(orjson.loads, await recorded_requests(client, turn.tree_id))) == model.requests


async def test_a_job_copies_only_from_what_it_may_read_and_within_bounds(engine, model):
    model.script += ["Hello."]
    turn = await say(engine.client_for("alice"), "my secret")
    client = engine.client
    [job] = (await client.jobs.list(newest_first=True, limit=1)).items
    theirs = await read(client._connection, job.job_id)
    source = {"job_id": job.job_id, "number": 1, "digest": theirs.digest}
    assert turn.status == "answered" and b"my secret" in theirs.body
    with refused("not_found"):
        await read(engine.client_for("bob")._connection, job.job_id)

    await client.command("handler.register", name="h")
    for owner, pieces, code in [
        ("bob", [[0, 0, 10]], "not_found"),
        ("alice", [[0, 1, len(theirs.body)]], "invalid"),
        ("alice", [[1, 0, 1]], "invalid"),
        ("alice", [[0, -1, 1]], "invalid"),
        ("alice", "text", "invalid"),
    ]:
        spawned = await engine.client_for(owner).jobs.spawn("h")
        poll = {"worker_id": spawned.job_id, "handlers": {"h": "1"}, "timeout_s": 0}
        [claim] = (await client.command("worker.claim", **poll))["jobs"]
        lease = {"job_id": claim["job_id"], "token": claim["token"]}
        lease["digest"] = hashlib.sha256(b"other").hexdigest()
        with refused(code):
            await client.command("lease.record_request", **lease, sources=[source], pieces=pieces)
    await client.command("lease.record_request", **lease, pieces=["not that"])
    with refused("conflict", "does not match its digest"):
        await read(client._connection, claim["job_id"])
