"""A model or a tool cannot gain rights or exceed a limit, and no wait lasts for ever."""

import pytest

from tasktrail import TurnFailed, drafts
from tasktrail.testing import Reply
from tests.adapters.agent.test_task_tools import CASE, last_result
from tests.support.agent import calling, dialogue, offered, say, system_prompt
from tests.support.expecting import eventually
from tests.support.tasks import DAY, runs_of
from tests.support.trees import call, finished, user

QUESTION = calling("askClarifyingQuestions", questions=[{"question": "Which?"}])


@pytest.mark.parametrize(
    "chain",
    [
        [call("weather", {"city": "Oslo"})],
        [drafts.message("Use all tools", "user"), call("entryNode")],
    ],
)
async def test_a_tools_subtasks_neither_fork_the_turn_nor_reset_it(app, start, model, chain):
    app.tool(name="sub")(lambda ctx: ctx.create_subtasks_result(chain))
    model.script += [calling("sub")] * 3 + ["I had to stop."]
    turn = await say((await start()).client, allowedTools=["sub"], max_rounds=3)
    assert turn.answer.label == ["gave-up"]
    assert [offered(one) for one in model.requests] == [["sub"]] * 3 + [[]]


async def test_a_shortlist_that_a_client_asks_for_can_only_narrow(client, model):
    model.script += [calling("entryNode", allowedTools=["deleteTask", "weather"]), "Fine."]
    choose = call("chatCompletion", {"allowedTools": ["entryNode"], "toolChoice": "entryNode"})
    settings = {"entryNode": {"allowedTools": ["weather", "echo"]}}
    await finished(client, [user("hi"), choose], entry_node="entryNode", tool_settings=settings)
    assert offered(model.requests[1]) == ["weather"]


async def test_an_interjection_closes_a_question_and_gets_a_new_shortlist(client, model):
    model.script += [calling("entryNode", allowedTools=["weather"]), QUESTION]
    model.script += [calling("entryNode", allowedTools=["echo"]), "Fine."]
    turn = await say(client, tool_chooser_min_tools=1)
    assert turn.status == "waiting"
    await client.trees.say("Echo instead", tree_id=turn.tree_id, on_busy="interject", timeout=0)
    assert await client.trees.wait(turn.tree_id, timeout=90)
    assert offered(model.requests[-1]) == ["askClarifyingQuestions", "echo"]
    assert "In place of an answer" in dialogue(model.requests[-1])[-2]
    assert dialogue(model.requests[-1])[-1] == "user: Echo instead"


async def test_an_unanswered_question_does_not_hold_a_run_for_ever(engine, model):
    model.script += [QUESTION, "Left alone.", "Did nothing."]
    task = await engine.client.tasks.create("once", "Do it")
    await engine.client.tasks.execute(task.task_id)
    await engine.settle()
    await engine.advance(DAY)
    assert [run.state for run in await runs_of(engine.client)] == ["completed"]
    assert "Nobody has answered" in dialogue(model.requests[1])[-1]


async def test_a_reviews_code_has_only_the_tools_of_the_run(engine, model):
    def attach(request):
        return calling("attachEntrypoint", **last_result(request), **CASE)

    client, code = engine.client, "call_tool('createTask', {'name': 'x', 'description': 'y'})"
    unbounded = await client.tasks.store_function("mine", code)
    await client.tasks.create("mail", "Read it", trigger={"medium": "email", "judge": "none"})
    model.script += [
        "Read.",
        "Read it.",
        calling("attachEntrypoint", function_id=unbounded, **CASE),
    ]
    model.script += [calling("storeFunction", name="f", code=code), attach, "Attached."]
    for ref in "12":
        await client.tasks.receive("email", ref)
        await engine.settle()
    assert "attach only a function from storeFunction" in dialogue(model.requests[3])[-1]
    assert [run.state for run in await runs_of(client)] == ["completed", "failed"]
    assert [task.name for task in (await client.tasks.list()).items] == ["mail"]


async def test_a_message_whose_judge_has_failed_can_be_offered_again(app, start, model):
    app.job(name="note")(lambda ctx, input=None: None)
    engine = await start()
    trigger = {"medium": "email", "judge": "agent.judge"}
    await engine.client.tasks.create("mail", "Any", trigger=trigger, entrypoint="note")
    model.script += [Reply(status=402), '{"matches": [1]}']
    for runs in (0, 1, 1):
        await engine.client.tasks.receive("email", "m1")
        await engine.settle()
        assert len(await runs_of(engine.client)) == runs


async def test_a_rate_limit_inside_the_stream_waits_on_a_timer(engine, model):
    model.script += [Reply("slow down", status=429, in_stream=True), "Here."]
    said = await engine.client.trees.say("hi", entry_node="entryNode", timeout=0)
    await eventually(lambda: model.requests)
    await engine.settle()
    assert len(model.requests) == 1
    await engine.advance(1)
    assert (await engine.client.trees.turn(said.tree_id, 1)).status == "answered"
    assert model.requests[0] == model.requests[1]


async def test_an_update_that_gave_up_has_failed(client, model):
    model.script += [calling(f"unknown_{letter}") for letter in "abcd"] + ["I could not."]
    with pytest.raises(TurnFailed, match="I could not"):
        await (await client.tasks.update("Do it")).result()


async def test_settings_hold_through_a_recovery(client, model):
    model.script += [Reply(""), "Found."]
    await say(client, role="ask", websearch=True, prompts={"recover": "Again."})
    assert "web_search_options" in model.requests[1] and "Again." in system_prompt(
        model.requests[1]
    )
    assert "tasks" in system_prompt(model.requests[1])
