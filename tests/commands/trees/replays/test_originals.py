"""Finding the user's turns in every kind of original."""

import gzip

import pytest

from tasktrail import drafts, testing
from tasktrail.adapters.store.database import Store
from tasktrail.adapters.store.exports.archive import import_log
from tasktrail.testing import Reply
from tests.support import format_1_trees
from tests.support.agent import calling, dialogue
from tests.support.expecting import output_of, refused
from tests.support.replays import AGENT, calls, converse, replayed, replayed_alike
from tests.support.trees import call, final_shape, finished, shape, user

LOOKUP, REFUND = calls(("lookup", 1)), calls(("refund", 1))


async def test_files_and_appended_turns_are_said_again(client, model):
    file = await client.files.register(b"order 1", name="order.txt")
    fact = drafts.structured({"tier": "gold"}, "system", created_at=1)
    made = await client.trees.append([drafts.message("Be kind.", "system"), fact], **AGENT)
    original, fact_id = made.tree_id, made.node_ids[0][1]
    model.script += ["Read.", LOOKUP, "Found."]
    await client.trees.say("Read it.", tree_id=original, files=[file.file_id])
    await finished(client, [user(f"As {{{{_t:{fact_id}}}}}"), call("entryNode")], tree_id=original)

    report = await replayed(client, model, original, "Read.", LOOKUP, "Found.")
    assert report.same_calls and report.planned_turns == 2
    assert model.requests[3]["messages"] == model.requests[0]["messages"]
    assert 'As {"tier":"gold"}' in await shape(client, report.tree_id)


async def test_a_call_that_a_job_has_appended_is_a_turn(app, start, ran):
    @app.job
    async def two_steps(ctx):
        made = await ctx.trees.append("first", call("lookup", {"order": 1}))
        await ctx.trees.append("second", call("refund", {"order": 1}), tree_id=made.tree_id)
        await ctx.trees.wait("end", made.tree_id)
        return made.tree_id

    client = (await start()).client
    report = await client.trees.replay(await output_of(client, "two_steps"))
    assert report.same_calls and len(ran) == 2
    assert [turn.replay_answer for turn in report.turns] == [{"order": 1, "seen": 1}, "receipt 2"]


async def interjected(client, model):
    """A conversation whose second and third turns come while the first waits for a tool."""
    replies = LOOKUP, calling("hold"), REFUND, "Done."
    model.script += replies
    turn = await client.trees.say("a", **AGENT)
    for text in ("b", "c"):
        await client.command("tree.say", tree_id=turn.tree_id, text=text, on_busy="interject")
    await client.jobs.signal(turn.wait.job_id, "go")
    await client.trees.wait(turn.tree_id)
    return turn.tree_id, replies


async def test_an_interjection_comes_after_the_same_calls(client, model):
    original, replies = await interjected(client, model)
    report = await replayed_alike(client, model, original, *replies)
    assert [turn.original_answer for turn in report.turns] == [None, None, "Done."]
    assert [turn.replay_answer for turn in report.turns] == [None, None, "Done."]

    report = await replayed(client, model, original, "Early.", REFUND, "Done.")
    assert (report.status, report.difference.original.name) == ("completed", "lookup")
    assert dialogue(model.requests[-2])[1:] == ["assistant: Early.", "user: b", "user: c"]


async def test_an_imported_export_replays_like_its_source(client, model):
    source, replies = await interjected(client, model)
    model.script += [calls(("refund", 0)), "Bye."]
    await client.trees.say("d", tree_id=source)
    imported = await client.trees.import_archive(await client.trees.export_archive(source))
    model.script += ["More."]
    await client.trees.say("e", tree_id=imported.tree_id)

    more = calls(("refund", 0)), "Bye.", "More."
    report = await replayed(client, model, imported.tree_id, *replies, *more)
    assert report.same_calls and dialogue(model.requests[-1]) == dialogue(model.requests[6])
    assert [turn.original_answer for turn in report.turns] == [None, None, "Done.", "Bye.", "More."]


async def test_a_flat_log_from_elsewhere_is_answered_by_the_agent(client, model, ran):
    log = [user("a"), call("refund", {"order": 1}), drafts.tool_result("paid")]
    log += [drafts.message("Done."), user("b"), drafts.message("Bye.")]
    original = (await client.trees.import_archive(log)).tree_id
    settings = {"use_tool_chooser": False}
    report = await replayed(client, model, original, REFUND, "Paid.", "Ciao.", settings=settings)
    assert report.same_calls and ran == []
    assert [turn.original_answer for turn in report.turns] == ["Done.", "Bye."]
    assert dialogue(model.requests[-1])[2:] == [
        "tool: [result1] paid",
        "assistant: Paid.",
        "user: b",
    ]


async def test_a_turn_that_a_fork_has_replaced_and_an_open_one_are_left_out(client, model):
    original = await converse(client, model, ("a", "One."), ("given up", calling("hold")))
    model.script += ["Two."]
    await client.trees.say("b", tree_id=original, on_busy="fork")
    assert (await replayed(client, model, original, "One.", "Two.")).same_calls
    assert "given up" not in str(model.requests[-1])

    busy = await converse(client, model, ("a", "One."), ("b", calling("hold")))
    report = await replayed(client, model, busy, "One.")
    assert (report.same_calls, report.planned_turns, report.open_turns) == (True, 1, 1)
    assert (await client.trees.info(busy)).status == "busy"

    with refused("conflict", "its first turn has not ended"):
        await client.trees.replay(await converse(client, model, ("a", calling("hold"))))


async def test_a_cancelled_or_failed_turn_ends_as_it_did(client, model):
    held = Reply(calls=[("hold", {}), ("refund", {"order": 1})])
    original = await converse(client, model, ("a", held))
    await client.trees.cancel(original)
    model.script += [Reply(status=404), "Three."]
    for text in "bc":
        await client.trees.say(text, tree_id=original)
    await replayed_alike(client, model, original, held, Reply(status=404), "Three.")

    report = await replayed(client, model, original, Reply(status=404))
    assert (report.status, report.same_calls, len(report.turns)) == ("failed", False, 1)
    assert report.replay.answer["code"] == "unrecoverable"


async def test_a_system_message_before_a_model_call_is_not_a_turn(app, start, model):
    @app.tool
    def summarizing(ctx):
        summary = ctx.message("So far…", "system", label=["summary"])
        return ctx.create_subtasks_result([summary, ctx.tool_call("chatCompletion")])

    client = (await start()).client
    turns = ("a", "One."), ("b", "Two.")
    original = await converse(client, model, *turns, entry_node="summarizing", tool_settings=None)
    imported = await client.trees.import_archive(await client.trees.export_archive(original))
    for tree_id in (original, imported.tree_id):
        report = await replayed(client, model, tree_id, "One.", "Two.", live_tools=["summarizing"])
        assert await shape(client, report.tree_id) == await shape(client, original)


@pytest.mark.full
async def test_a_long_workflow_is_replayed_without_a_model_or_a_job(client, ran):
    count = 300
    original = await finished(client, [])
    for _ in range(count):
        await client.trees.append(call("lookup", {"order": 1}), tree_id=original)
    expected = await final_shape(client, [], tree_id=original)
    report = await client.trees.replay(original)
    assert report.same_calls and len(report.turns) == len(ran) == count
    assert await shape(client, report.tree_id) == expected


async def test_a_tree_that_release_0_1_0_has_stored(db):
    with Store(db, create=True) as store, gzip.open(format_1_trees.EXPORT, "rt") as lines:
        import_log(store, lines)
    async with testing.engine(format_1_trees.app, db=db, now=format_1_trees.NOW) as engine:
        trees = engine.client_for("carol").trees
        original = (await trees.info(key="ended")).tree_id
        report = await trees.replay(original, live_tools=["reply"])
        assert report.same_calls and [turn.replay_answer for turn in report.turns] == 2 * ["hello"]
        report = await engine.client_for("bob").trees.replay(original, live_tools=["reply"])
        assert await shape(engine.client, report.tree_id) == "open reply{hello}"
