import asyncio
from collections import Counter
from datetime import timedelta

import pytest

from tasktrail import SignalTimeout
from tasktrail.adapters.client.connection import Connection
from tasktrail.domain import limits
from tests.support.expecting import ended, everything, refused, spawned, status_of


@pytest.fixture
def app(app):
    @app.job
    async def ask(ctx, options=None):
        await ctx.sleep("first", 10)
        try:
            signal = await ctx.wait_for_signal("ask", "approval", **(options or {}))
        except SignalTimeout:
            return "nobody"
        return [signal.payload, signal.principal, signal.at]

    return app


async def test_a_wait_ends_the_invocation_and_except_exception_does_not_catch_it(app, start):
    trace = []

    @app.job
    async def nap(ctx):
        trace.append("top")
        try:
            await ctx.sleep("nap", 90 * 86400)
        except Exception:
            trace.append("caught")
        trace.append("after")

    engine = await start()
    job_id = await spawned(engine.client, "nap")
    await engine.advance(timedelta(days=90, seconds=-1))
    assert (trace, await status_of(engine.client, job_id)) == (["top"], "suspended")
    await engine.restart()
    await engine.advance(1)
    assert (trace, await status_of(engine.client, job_id)) == (["top", "top", "after"], "succeeded")


async def test_a_handler_cannot_swallow_its_suspension(app, start):
    steps = []

    @app.job
    async def stubborn(ctx):
        naps = [ctx.sleep("a", 5), ctx.sleep("b", 5)]
        try:
            await asyncio.gather(*naps, return_exceptions=True)
        finally:
            await ctx.step("after", lambda step: steps.append(engine.now))

    engine = await start()
    began = engine.now
    job_id = await spawned(engine.client, "stubborn")
    await engine.advance(60)
    assert await status_of(engine.client, job_id) == "succeeded"
    assert steps == [began + timedelta(seconds=5)]


async def test_now_is_the_time_at_which_its_key_was_first_reached(app, start):
    @app.job
    async def timed(ctx):
        before = await ctx.now("before")
        await ctx.sleep("no time at all", 0)
        await ctx.sleep("nap", 30)
        return (await ctx.now("after") - before).total_seconds()

    engine = await start()
    job_id = await spawned(engine.client, "timed")
    await engine.settle()
    await engine.restart()
    await engine.advance(100)
    assert await engine.client.jobs.result(job_id) == 30


async def test_a_re_entry_fetches_only_what_its_worker_does_not_hold(app, start, monkeypatch):
    sent, entries = Counter(), []
    exchange = Connection.exchange

    async def counted(self, route, fields, wait_s=0):
        sent[route] += 1
        reply = await exchange(self, route, fields, wait_s)
        if route == "query.lease.journal":
            entries.extend(entry["kind"] for entry in reply["result"]["items"])
        return reply

    monkeypatch.setattr(Connection, "exchange", counted)
    app.job(name="child")(lambda ctx: 1)

    @app.job
    async def loop(ctx):
        child = await ctx.spawn("child", key="c")
        await ctx.wait_for_dependencies("c", {"c": child.job_id})
        for turn in range(5):
            await ctx.step(f"s{turn}", lambda step: "x")
            await ctx.sleep(f"w{turn}", 1)

    engine = await start()
    job_id = await spawned(engine.client, "loop")
    await engine.advance(10)
    assert await status_of(engine.client, job_id) == "succeeded"
    assert set(entries) == {"wait"} and len(entries) <= 6
    assert (
        sent["command.lease.spawn"],
        sent["query.lease.results"],
        sent["command.lease.sleep"],
    ) == (1, 1, 5)


async def test_a_signal_comes_with_its_sender_and_time(start):
    engine = await start()
    alice = engine.client_for("alice")
    job_id = await spawned(alice, "ask", input={"prompt": "Ship it?"})
    await engine.advance(60)
    waiting = (await alice.jobs.get(job_id)).waiting_for
    assert (waiting.kind, waiting.name, waiting.prompt) == ("signal", "approval", "Ship it?")
    await alice.jobs.signal(job_id, "another name", 0)
    await alice.jobs.signal(job_id, "approval", {"ok": True})
    at = engine.now.isoformat().replace("+00:00", "Z")
    assert await alice.jobs.result(job_id) == [{"ok": True}, "alice", at]
    with refused("conflict", "already ended", reason="succeeded"):
        await alice.jobs.signal(job_id, "approval")


async def test_signals_sent_early_are_kept_in_order(app, start):
    @app.job
    async def inbox(ctx):
        await ctx.sleep("busy", 10)
        return [(await ctx.wait_for_signal(f"m{n}", "mail")).payload for n in range(3)]

    engine = await start()
    job_id = await spawned(engine.client, "inbox")
    for text in "abcd":
        await engine.client.jobs.signal(job_id, "mail", text)
    await engine.restart()
    await engine.advance(10)
    assert await engine.client.jobs.result(job_id) == ["a", "b", "c"]


async def test_unread_signals_are_limited(start, monkeypatch):
    monkeypatch.setattr(limits, "KEPT_SIGNALS", 1)
    client = (await start()).client
    job_id = await spawned(client, "nobody")
    await client.jobs.signal(job_id, "s")
    with refused("too_large", "signals that it has not read"):
        await client.jobs.signal(job_id, "s")


@pytest.mark.parametrize("timeout_s", [0, 3600])
async def test_a_wait_for_a_signal_can_time_out(start, timeout_s):
    engine = await start()
    job_id = await spawned(engine.client, "ask", input={"timeout_s": timeout_s})
    await engine.advance(9 + timeout_s)
    assert await status_of(engine.client, job_id) == "suspended"
    await engine.advance(1)
    assert await engine.client.jobs.result(job_id) == "nobody"


async def test_only_a_payload_that_matches_the_schema_answers(start):
    engine = await start()
    schema = {"type": "string", "pattern": "^(yes|no)$"}
    job_id = await spawned(engine.client, "ask", input={"schema": schema})
    await engine.client.jobs.signal(job_id, "approval", "early and wrong")
    await engine.advance(10)
    with refused("invalid", field="payload"):
        await engine.client.jobs.signal(job_id, "approval", "maybe")
    await engine.client.jobs.signal(job_id, "approval", "yes")
    assert (await engine.client.jobs.result(job_id))[0] == "yes"

    bad = await spawned(engine.client, "ask", input={"schema": {"type": 5}})
    await engine.advance(10)
    assert "not a usable JSON Schema" in (await engine.client.jobs.get(bad)).error.message


@pytest.mark.parametrize("sender", ["bob", "team:ops"])
async def test_a_named_sender_sees_and_answers_the_wait_and_nothing_else(start, sender):
    engine = await start()
    alice, bob, carol = map(engine.client_for, ("alice", "bob", "carol"))
    await engine.client.command("team.add_member", team="ops", principal="bob")
    job_id = await spawned(
        alice, "ask", input={"senders": [sender], "prompt": "Pay?"}, tags={"a": "b"}
    )
    await alice.jobs.signal(job_id, "approval", "the owner, early")
    with refused("not_found"):
        await bob.jobs.signal(job_id, "approval", "too early for a stranger")
    await engine.advance(10)

    [seen] = await everything(bob.jobs.list, waiting_for="signal")
    assert (seen.job_id, seen.waiting_for.prompt) == (job_id, "Pay?")
    assert (seen.input, seen.handler, seen.owner, seen.tags) == (None, None, None, {})
    assert await bob.jobs.get(job_id) == seen == await bob.jobs.wait(job_id, timeout=0)
    assert await everything(bob.jobs.list, waiting_for="approval") == [seen]
    assert await everything(bob.jobs.list, waiting_for="signal", tags={"a": "b"}) == []
    assert await everything(carol.jobs.list, waiting_for="signal") == []
    for peek in (bob.jobs.steps, bob.jobs.cancel, bob.jobs.pause, bob.audit.why, bob.audit.show):
        with refused("not_found"):
            await peek(job_id)
    with refused("not_found"):
        await carol.jobs.signal(job_id, "approval")
    with refused("forbidden", "asks you for signal 'approval'"):
        await bob.jobs.signal(job_id, "aproval")
    for client in (alice, engine.client):
        with refused("forbidden", f"only {sender} may answer"):
            await client.jobs.signal(job_id, "approval")

    await bob.jobs.signal(job_id, "approval", "yes")
    assert (await alice.jobs.result(job_id))[:2] == ["yes", "bob"]
    with refused("not_found"):
        await bob.jobs.get(job_id)


async def test_a_sleep_that_is_no_duration_fails_the_job_and_names_the_field(app, start):
    app.job(name="nap")(lambda ctx, text: ctx.sleep("nap", float(text)))
    client = (await start()).client
    for seconds in ("nan", "inf", "-1", "1e18"):
        assert (await ended(client, "nap", input=seconds)).error.message.startswith("seconds")
