"""`on_busy="talk"`: the conversation goes on while a call waits, and its result joins it later."""

import asyncio

import pytest

from tasktrail import drafts
from tasktrail.testing import Reply
from tests.support.agent import calling, dialogue, offered, say
from tests.support.expecting import eventually

SETTINGS = {"use_tool_chooser": False}


@pytest.fixture
def done():
    return []


@pytest.fixture
def gate():
    return asyncio.Event()


@pytest.fixture
def app(app, done, gate):
    @app.tool(approval=["bob"])
    def refund(order: int, note: str = "none") -> str:
        done.append(order)
        return f"refunded {order}"

    @app.tool
    def mail() -> str:
        done.append("mail")
        return "mailed"

    @app.tool
    async def slow() -> str:
        await gate.wait()
        return "at last"

    @app.tool
    async def settle_up(ctx, order: int) -> str:
        return await ctx.call_tool("refund", "refund", {"order": order})

    return app


async def waiting(client, model, *calls):
    """Begins a conversation whose first turn makes these calls, and waits."""
    model.script += [Reply(calls=calls or [("refund", {"order": 1})])]
    turn = await say(client, "Refund it", **SETTINGS)
    assert turn.status == "waiting"
    return turn


async def talk(client, first, text, **options):
    return await client.trees.say(text, tree_id=first.tree_id, on_busy="talk", **options)


async def decide(engine, turn, answer=True):
    wait = (await engine.client.trees.turn(turn.tree_id, turn.turn)).wait
    await engine.client_for("bob").jobs.answer(wait.job_id, wait.waiting_for, answer)


async def answer_of(client, turn):
    return (await client.trees.turn(turn.tree_id, turn.turn)).answer.content.data


def after(request, text):
    """All that the request has after the last message with this text."""
    contents = [str(message["content"]) for message in request["messages"]]
    return "\n".join(contents[max(n for n, one in enumerate(contents) if one == text) + 1 :])


@pytest.mark.parametrize("db", ["sqlite", "postgres"], indirect=True)
async def test_the_agent_talks_meanwhile_and_the_result_joins_the_conversation(engine, model, done):
    first = await waiting(engine.client, model, ("refund", {"order": 1}), ("mail", {}))
    model.script += ["Bob has it.", "Still Bob.", "Done.", "Bye."]
    assert (await talk(engine.client, first, "Status?")).answer.content.data == "Bob has it."
    told = after(model.requests[-1], "Refund it")
    assert '`refund({"order":1})` waits for approval by bob' in told
    assert "`mail({})` will run after" in told

    await engine.restart()
    client = engine.client
    assert (await talk(client, first, "And now?")).answer.content.data == "Still Bob."
    assert done == []
    await decide(engine, first)
    assert (await answer_of(client, first), done) == ("Done.", [1, "mail"])
    late = after(model.requests[-1], "Still Bob.")
    assert late.index("refunded 1") < late.index("mailed") and "are pending" not in late
    before, now = (request["messages"] for request in model.requests[-2:])
    assert str(now).count("refunded 1") == 1 and now[: len(before)] == before

    assert (await talk(client, first, "Thanks")).turn == 4
    said = [line.partition(": ")[2] for line in dialogue(model.requests[-1])]
    assert [text for text in said if text[-1:] in "?." or text == "Thanks"] == [
        *("Status?", "Bob has it.", "And now?", "Still Bob.", "Done.", "Thanks")
    ]
    assert (await client.trees.info(first.tree_id)).status == "idle"


@pytest.mark.parametrize("tool", ["refund", "settle_up"])
async def test_a_pending_call_cannot_be_made_again_in_any_spelling(
    engine, client, model, done, tool
):
    first = await waiting(client, model, (tool, {"order": 1}), ("mail", {}))
    again = [("refund", {"note": "none", "order": 1.0}), ("settle_up", {"order": 1}), ("mail", {})]
    model.script += [Reply(calls=again), "It is pending.", "Done."]
    assert (await talk(client, first, "Do it!")).answer.content.data == "It is pending."
    assert after(model.requests[-1], "Do it!").count("was not made again") == 3
    await decide(engine, first)
    assert (await answer_of(client, first), done) == ("Done.", [1, "mail"])


async def test_an_approval_during_a_talk_turn_is_answered_after_it(
    engine, client, model, done, gate
):
    first = await waiting(client, model)
    model.script += [calling("slow"), calling("refund", order=1), "Wait.", "Done.", "Third."]
    second = await talk(client, first, "Status?", timeout=0)
    await eventually(lambda: len(model.requests) == 2)
    third = await talk(client, first, "Hello?", timeout=0)
    await decide(engine, first)
    await eventually(lambda: done)
    assert third.status == "queued"

    gate.set()
    answers = [await answer_of(client, turn) for turn in (first, second, third)]
    assert (answers, done) == (["Done.", "Wait.", "Third."], [1])
    assert "refunded 1" in after(model.requests[-2], "Wait.")


async def test_two_approvals_end_their_own_turns_in_the_order_of_their_answers(
    engine, client, model, done
):
    first = await waiting(client, model)
    model.script += [calling("refund", order=2), "Both pending.", "Two is done.", "One is not."]
    second = await talk(client, first, "And order 2")
    await talk(client, first, "Status?")
    assert after(model.requests[-1], "And order 2").count("waits for approval") == 2

    await decide(engine, second)
    assert await answer_of(client, second) == "Two is done."
    assert '{"order":1})` waits' in after(model.requests[-1], "Both pending.")
    await decide(engine, first, {"approved": False, "reason": "Too old."})
    assert (await answer_of(client, first), done) == ("One is not.", [2])
    # Nothing follows the refusal, such as the advice to try a changed call.
    assert after(model.requests[-1], "Two is done.").endswith("did not run: Too old.")


async def test_a_second_approval_in_the_chain_lets_talk_hear_of_the_first(engine, client, model):
    first = await waiting(client, model, ("refund", {"order": 1}), ("refund", {"order": 2}))
    model.script += ["None yet.", "One so far.", "Both."]
    await talk(client, first, "Status?")
    await decide(engine, first)
    assert (await talk(client, first, "Now?")).answer.content.data == "One so far."
    told = after(model.requests[-1], "None yet.")
    assert "refunded 1" in told and '{"order":2})` waits' in told
    await decide(engine, first)
    assert await answer_of(client, first) == "Both."
    late = after(model.requests[-1], "One so far.")
    assert "refunded 2" in late and "refunded 1" not in late


async def test_talk_queues_behind_running_work_and_starts_once_that_waits(client, model, gate):
    model.script += [Reply(calls=[("slow", {}), ("refund", {"order": 1})]), "Pending."]
    new = {"entry_node": "entryNode", "tool_settings": {"entryNode": SETTINGS}}
    first = await client.trees.say("Go", timeout=0, **new)
    plain = await client.trees.say("Afterwards", tree_id=first.tree_id, timeout=0)
    second = await talk(client, first, "Status?", timeout=0)
    assert second.status == "queued"
    gate.set()
    assert await answer_of(client, second) == "Pending."
    assert (await client.trees.turn(first.tree_id, plain.turn, timeout=0)).status == "queued"
    assert (await client.trees.info(first.tree_id)).turns == 3


async def test_a_cancel_ends_the_waiting_turn_and_the_next_turn_is_told(
    engine, client, model, done
):
    first = await waiting(client, model)
    model.script += ["Pending.", calling("refund", order=1)]
    await talk(client, first, "Status?")
    await client.trees.cancel(first.tree_id)
    assert (await client.trees.turn(first.tree_id, 1)).status == "cancelled"

    again = await talk(client, first, "Try again")
    assert again.status == "waiting" and "cancelled by" in after(model.requests[-1], "Pending.")
    model.script += ["Pending again.", "It was called off."]
    await talk(client, first, "Status?")
    await client.trees.cancel(first.tree_id, again.wait.node_id)
    assert (await answer_of(client, again), done) == ("It was called off.", [])


async def test_the_late_answer_keeps_the_settings_of_its_own_turn(engine, client, model):
    model.script += [calling("refund", order=1), "Pending.", "Done."]
    chain = [
        drafts.message("Go", "user"),
        drafts.tool_call("entryNode", {"allowedTools": ["refund"]}),
    ]
    tree = await client.trees.append(
        chain, entry_node="entryNode", tool_settings={"entryNode": SETTINGS}
    )
    await engine.settle()
    await talk(client, tree, "Status?")
    assert "mail" in offered(model.requests[-1])
    [job] = (await client.jobs.list(waiting_for="approval")).items
    await engine.client_for("bob").jobs.signal(job.job_id, "approval", True)
    await client.trees.wait(tree.tree_id)
    assert offered(model.requests[-1]) == ["refund"]


async def test_text_answers_an_open_question_and_files_take_its_place(engine, client, model):
    first = await waiting(client, model)
    asking = calling("askClarifyingQuestions", questions=[{"question": "A?"}, {"question": "B?"}])
    model.script += [asking, "Done.", asking, "Thanks."]
    second = await talk(client, first, "Something else")
    await decide(engine, first)
    assert await answer_of(client, first) == "Done."

    answered = await talk(client, first, "Blue, and two")
    assert (answered.turn, answered.status) == (second.turn, "waiting")
    assert '"answer":"Blue, and two"' in after(model.requests[-1], "Done.")
    file = await client.files.register(b"red", name="a.txt")
    last = await talk(client, first, "See this", files=[file.file_id])
    assert last.answer.content.data == "Thanks."
    assert model.requests[-1]["messages"][-1] == {"role": "user", "content": "See this"}


async def test_a_hidden_call_stays_hidden_from_talk_and_from_later_turns(engine, model, done):
    for name in ("alice", "carol"):
        await engine.client.command("team.add_member", team="ops", principal=name)
    alice, carol = engine.client_for("alice"), engine.client_for("carol")
    tree = await alice.trees.append(
        drafts.tool_call("refund", {"order": 777}, acl=["alice"]),
        destination="team:ops",
        entry_node="entryNode",
        tool_settings={"entryNode": SETTINGS},
    )
    await engine.settle()
    model.script += ["Hello.", "The secret is out.", "Bye."]
    await talk(carol, tree, "Hi")
    [job] = (await engine.client_for("bob").jobs.list(waiting_for="approval")).items
    await engine.client_for("bob").jobs.signal(job.job_id, "approval", True)
    await alice.trees.wait(tree.tree_id)
    await talk(carol, tree, "Thanks")

    talked, late, later = (str(request["messages"]) for request in model.requests)
    assert "refunded 777" in after(model.requests[1], "Hello.") and "Hi" in late
    seen = str([node.content for node in await carol.trees.get(tree.tree_id)])
    for text in (talked, later, seen):
        assert "777" not in text and "secret is out" not in text
