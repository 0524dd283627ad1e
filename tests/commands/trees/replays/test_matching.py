"""Which recorded outcome a call gets, and what the report says."""

import pytest

from tasktrail import drafts
from tasktrail.testing import Reply
from tests.support.agent import calling, dialogue, system_prompt
from tests.support.expecting import refused
from tests.support.replays import AGENT, calls, converse, difference, replayed, replayed_alike
from tests.support.trees import call, finished, shape, user

LOOKUP, REFUND = calls(("lookup", 1)), calls(("refund", 1))


@pytest.mark.parametrize(
    "db", ["sqlite", pytest.param("postgres", marks=pytest.mark.full)], indirect=True
)
async def test_the_same_calls_get_their_results_and_no_tool_runs(client, model, ran):
    turns = ("Where is it?", LOOKUP, "Lost."), ("Refund it.", REFUND, "Done.")
    original = await converse(client, model, *turns, tags={"customer": "acme"})
    before = await client.trees.info(original), await client.trees.get(original)

    replies = LOOKUP, "Lost.", REFUND, "Refunded."
    report = await replayed_alike(client, model, original, *replies, settings={"model": "new"})

    assert ran == ["lookup 1", "refund 1"] and report.same_calls
    assert [request["model"] for request in model.requests] == 4 * ["scripted"] + 4 * ["new"]
    assert (report.original.answer, report.replay.answer) == ("Done.", "Refunded.")
    assert [turn.replay_answer for turn in report.turns] == ["Lost.", "Refunded."]
    assert report.original.input_tokens == report.replay.input_tokens > 0
    assert (await client.trees.info(original), await client.trees.get(original)) == before
    info = await client.trees.info(report.tree_id)
    assert (info.replay_of, info.tags, info.status) == (original, {"customer": "acme"}, "idle")
    assert info.tool_settings == {"entryNode": {"use_tool_chooser": False, "model": "new"}}
    assert (await client.trees.turn(report.tree_id, 2)).answer.content.data == "Refunded."


async def test_another_call_diverges_and_the_model_is_not_asked_again(client, model, ran):
    original = await converse(client, model, ("a", REFUND, "Done."), ("b", "Bye."))
    report = await replayed(client, model, original, calls(("refund", 2), ("refund", 1)))

    assert (report.status, report.same_calls, ran) == ("diverged", False, ["refund 1"])
    assert difference(report) == (1, ("refund", {"order": 1}), ("refund", {"order": 2}))
    assert report.diverged_at == report.difference.replay
    assert (report.original.answer, report.replay.answer) == ("Done.", None)
    assert (len(report.turns), report.planned_turns, len(model.requests)) == (1, 2, 4)
    assert await shape(client, report.tree_id) == (
        "a entryNode{chatCompletion{refund{!diverged} refund{!diverged} entryNode{!diverged}}}"
    )


async def test_equal_calls_get_their_outcomes_in_order_and_only_once(client, model, ran):
    twice = calls(("lookup", 1), ("refund", 0), ("lookup", 1))
    original = await converse(client, model, ("a", twice, "Done."))
    await replayed_alike(client, model, original, twice, "Done.")
    assert "tool: Error: LookupError: no such order" in dialogue(model.requests[-1])

    report = await replayed(client, model, original, twice, LOOKUP)
    assert report.status == "diverged" and len(ran) == 3
    assert difference(report) == (1, None, ("lookup", {"order": 1}))


async def test_a_call_that_is_missing_or_comes_in_another_turn_differs(client, model):
    turns = ("a", LOOKUP, "One."), ("b", LOOKUP, "Two."), ("c", REFUND, "Three.")
    original = await converse(client, model, *turns)
    report = await replayed(client, model, original, "One.", LOOKUP, REFUND, "Two.", "Three.")

    assert (report.status, report.same_calls) == ("completed", False)
    assert difference(report) == (1, ("lookup", {"order": 1}), None)
    assert [turn.same_calls for turn in report.turns] == [False, False, False]
    # The lookup gets what the tool said in the second turn, and not the unused result of the first.
    assert 'tool: [result1] {"order":1,"seen":2}' in dialogue(model.requests[-1])


async def test_arguments_are_compared_as_values(client, model, ran):
    by_reference = calling("refund", **{"order": 1, "$use": {"note": "result1"}})
    original = await converse(client, model, ("a", LOOKUP, by_reference, "Done."))
    spelled_out = Reply(calls=[("refund", '{"note": {"seen": 1.0, "order": 1}, "order": 1e0}')])
    for reply in (by_reference, spelled_out):
        assert (await replayed(client, model, original, LOOKUP, reply, "Done.")).same_calls

    report = await replayed(client, model, original, LOOKUP, REFUND)
    assert report.difference.original.arguments == {"order": 1, "note": {"order": 1, "seen": 1}}
    assert len(ran) == 2


async def test_subtasks_are_appended_again_and_their_calls_do_not_run(client, model, ran):
    note = drafts.structured("x" * 270_000, created_at=1)
    chains = [[call("lookup", {"order": 1})], [call("refund", {"order": 0}), call("boom")]]
    original = await converse(
        client, model, ("a", calling("expand", chains=chains, on_error="stop"), "Done.")
    )
    made = await client.trees.append(note, tree_id=original)
    model.script += ["Noted."]
    using = call("refund", {"order": 5}, use={"note": made.node_ids[0][0]})
    await finished(client, using, tree_id=original)

    replies = calling("expand", chains=chains, on_error="stop"), "Done.", "Noted."
    report = await replayed(client, model, original, *replies)
    assert report.same_calls and sorted(ran) == ["lookup 1", "refund 0", "refund 5"]
    assert await shape(client, report.tree_id) == await shape(client, original)


async def test_a_question_gets_its_recorded_answer_however_it_is_worded(client, model):
    def asking(question):
        return calling("askClarifyingQuestions", questions=[{"question": question}])

    model.script += [asking("Which order?"), "Done.", "Bye."]
    turn = await client.trees.say("Refund it.", **AGENT)
    await client.jobs.answer(turn.wait.job_id, turn.wait.waiting_for, ["The first"])
    await client.trees.say("Thanks.", tree_id=turn.tree_id)

    report = await replayed(client, model, turn.tree_id, asking("Refund all?"), "Done.", "Bye.")
    assert report.same_calls
    # The model reads which question the answer was given to.
    assert '{"question":"Which order?","answer":"The first"}' in dialogue(model.requests[-1])[2]

    report = await replayed(client, model, turn.tree_id, "Done.", asking("Anything else?"))
    assert (report.status, report.diverged_at.name) == ("diverged", "askClarifyingQuestions")


async def test_new_settings_beat_those_of_the_tree_and_of_its_calls(client, model):
    shortlist = calling("entryNode", allowedTools=["refund"])
    model.script += [shortlist, "Old."]
    old = {"prompts": {"base": "Be long.", "recover": "Again."}, "reasoning_effort": "high"}
    chain = [user("a"), call("entryNode", {"model": "old", "prompts": {"base": "Be odd."}})]
    original = await finished(
        client, chain, entry_node="entryNode", tool_settings={"entryNode": old}
    )

    settings = {"model": "new", "prompts": {"base": "Be brief."}, "reasoning_effort": None}
    report = await replayed(client, model, original, shortlist, "New.", settings=settings)
    request = model.requests[-1]
    assert report.same_calls and request["model"] == "new" and "reasoning_effort" not in request
    assert system_prompt(request).startswith("Be brief.")
    assert (await client.trees.info(report.tree_id)).tool_settings["entryNode"] == {
        "model": "new",
        "prompts": {"base": "Be brief.", "recover": "Again."},
    }


async def test_a_bad_request_makes_nothing(client, model):
    original = await converse(client, model, ("a", "Done."))
    empty = (await client.trees.append([], **AGENT)).tree_id
    for options, saying in (
        ({"settings": {"modle": "new"}}, "did you mean 'model'"),
        ({"settings": {"prompts": {"bass": ""}}}, "did you mean 'base'"),
        ({"settings": {"max_rounds": "many"}}, "settings.max_rounds"),
        ({"settings": ["model"]}, "settings"),
        ({"live_tools": ["lookpu"]}, "did you mean 'lookup'"),
        ({"live_tools": "lookup"}, "live_tools"),
    ):
        with refused("invalid", saying):
            await client.trees.replay(original, **options)
    with refused("conflict", "it has no turn", reason="nothing_to_replay"):
        await client.trees.replay(empty)
    with refused("not_found", "there is no tree"):
        await client.trees.replay("absent")
    with refused("not_found", "is not a replay"):
        await client.trees.replay_report(original)
    assert len((await client.trees.list()).items) == 2


async def test_a_repeated_command_makes_one_replay(client, model):
    original = await converse(client, model, ("a", "Done."))
    first = await replayed(client, model, original, "Done.", command_id="once")
    model.script += ["Bye."]
    await client.trees.say("b", tree_id=original)
    assert (await client.trees.replay(original, command_id="once")).tree_id == first.tree_id
