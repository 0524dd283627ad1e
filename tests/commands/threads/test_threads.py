"""A thread only grows, at its end, for its owner."""

import asyncio

from tasktrail import drafts
from tasktrail.domain import limits
from tests.support.expecting import output_of, refused
from tests.support.stores import assert_sound, erased, holding
from tests.support.trees import finished


async def test_entries_are_read_from_a_cursor_through_pages_and_large_values(start):
    engine = await start()
    large = ["x" * (limits.INLINE_VALUE_BYTES - 100)] * 4 + ["y" * 2 * limits.MIB]
    cursors = [await engine.client.threads.append("chat", [{"n": 1}, None], after=None)]
    for text in large:
        cursors.append(await engine.client.threads.append("chat", [text], after=cursors[-1]))
    await engine.restart()
    whole = await engine.client.threads.read("chat")
    assert (whole.entries, whole.cursor) == ([{"n": 1}, None, *large], cursors[-1])
    rest = await engine.client.threads.read("chat", cursors[3])
    assert (rest.entries, rest.from_start, whole.from_start) == (large[3:], False, True)


async def test_of_two_appends_at_one_end_one_wins_and_a_repeat_changes_nothing(start):
    client = (await start()).client
    fields = {"name": "chat", "append_id": "a", "entries": [1]}
    first = await client.command("thread.append", **fields)
    both = (client.threads.append("chat", [n], after=first["cursor"]) for n in (2, 3))
    outcomes = await asyncio.gather(*both, return_exceptions=True)
    assert sorted(getattr(one, "reason", "") for one in outcomes) == ["", "thread_moved_on"]
    assert await client.command("thread.append", **fields) == first
    for after, code in [(None, "conflict"), ("9.z", "conflict"), ("end", "invalid")]:
        with refused(code, field="after"):
            await client.threads.append("chat", [4], after=after)
    with refused("invalid", "entries[0]"):
        await client.threads.append("other", [float("nan")], after=None)
    assert (await client.threads.read("chat")).entries in ([1, 2], [1, 3])
    assert [one.name for one in (await client.threads.list()).items] == ["chat"]


async def test_a_teams_thread_is_shared_with_its_members_and_its_jobs(app, start):
    @app.job
    async def note(ctx):
        found = await ctx.threads.read("chat")
        await ctx.threads.append("chat", ["job"], after=found.cursor)

    @app.tool
    async def tell(ctx):
        await ctx.threads.append("other", ["private"], after=None)

    engine = await start()
    alice, bob = engine.client_for("alice"), engine.client_for("bob")
    for member in ("alice", "carol"):
        await engine.client.command("team.add_member", team="ops", principal=member)
    await alice.threads.append("chat", ["alice"], after=None, destination="team:ops")
    await output_of(alice, "note", destination="team:ops")
    assert (await alice.threads.read("chat", destination="team:ops")).entries == ["alice", "job"]
    assert (await alice.threads.read("chat")).thread_id is None
    with refused("forbidden"):
        await bob.threads.read("chat", destination="team:ops")
    assert (await bob.threads.list()).items == []
    tree_id = await finished(alice, drafts.tool_call("tell", acl=["alice"]), destination="team:ops")
    assert "cannot append to a thread" in str((await alice.trees.get(tree_id))[-1].content.data)


async def test_a_thread_is_erased_by_the_tags_of_any_append_and_its_name_is_free_again(start, db):
    client = (await start()).client
    cursor = await client.threads.append("chat", ["hello"], after=None)
    cursor = await client.threads.append("chat", ["zelda"], after=cursor, tags={"customer": "z"})
    first = await client.threads.read("chat")
    hold_id = await client.data.hold(thread_id=first.thread_id, reason="A case.")
    with refused("conflict", "hold"):
        await client.data.erase(tags={"customer": "z"}, reason="Asked.")
    await client.data.release(hold_id)
    assert (await erased(client, tags={"customer": "z"})).counts == {"threads": 1}
    assert holding(db, "zelda") == []

    with refused("conflict", reason="thread_moved_on"):
        await client.threads.append("chat", ["late"], after=cursor)
    new = await client.threads.append("chat", ["one"], after=None)
    await client.threads.append("chat", ["two"], after=new)
    found = await client.threads.read("chat", cursor)
    assert (found.entries, found.from_start) == (["one", "two"], True)
    assert found.thread_id != first.thread_id
    await assert_sound(client)


async def test_retention_takes_a_thread_once_it_is_idle_and_not_with_its_job(app, start):
    @app.job
    async def note(ctx):
        await ctx.threads.append("busy", [1], after=(await ctx.threads.read("busy")).cursor)

    engine = await start()
    client = engine.client
    await client.data.set_retention(10)
    await client.threads.append("idle", [1], after=None)
    for _ in range(3):
        await output_of(client, "note")
        await engine.advance(6 * 86_400)
    assert [one.name for one in (await client.threads.list()).items] == ["busy"]
    assert (await client.threads.read("busy")).entries == [1, 1, 1]
    assert len((await client.jobs.list()).items) == 1
