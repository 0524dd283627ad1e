import socket

import pytest

from tasktrail import Model
from tasktrail.testing import Reply
from tests.support.agent import calling, dialogue, offered, say, system_prompt
from tests.support.expecting import everything, refused


async def begun(client):
    return (await client.command("tree.say", text="hi", entry_node="entryNode"))["tree_id"]


async def test_a_rate_limit_and_a_server_error_are_waited_out_durably(engine, model):
    model.script += [Reply("slow down", status=429, retry_after="90"), Reply(status=500), "Hello."]
    tree_id = await begun(engine.client)
    for seconds, requests in [(89, 1), (1, 2), (1, 2), (1, 3)]:
        await engine.advance(seconds)
        assert len(model.requests) == requests
        await engine.restart()
    assert (await engine.client.trees.turn(tree_id, 1)).answer.content.data == "Hello."
    assert model.requests[0] == model.requests[2]


async def test_a_server_that_stays_away_ends_the_turn(app, start):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        app.model = Model("m", f"http://127.0.0.1:{unused.getsockname()[1]}/v1")
        engine = await start()
        tree_id = await begun(engine.client)
        await engine.advance(3600)
    turn = await engine.client.trees.turn(tree_id, 1)
    assert turn.status == "failed"
    assert (
        "after 10 attempts, the model's server did not answer"
        in turn.answer.content.data["message"]
    )


async def test_a_bad_reply_becomes_an_error_node_and_then_a_recovery(client, model):
    for bad, saying in [
        (Reply(""), "was empty"),
        (Reply(calls=[("echo", {}), ("weather", '{"city": "Os')]), "malformed JSON"),
        (Reply(calls=[("weather", "[1]")]), "must be a JSON object"),
        (Reply(calls=[("echo", '{"value": NaN}')]), "nan"),
        (calling("deleteTask", task_id="t"), "there is no tool 'deleteTask'"),
        (calling("entryNode", allowedTools=[]), "there is no tool 'entryNode'"),
        (calling("echo", **{"$use": {"value": "result9"}}), "not an earlier result"),
        (calling("weather", city=7), "arguments.city"),
        (calling("weather", city="Atlantis"), "no such city"),
    ]:
        model.script += [bad, "Recovered."]
        turn = await say(client)
        errors = [
            one for one in await client.trees.get(turn.tree_id) if one.content.type == "error"
        ]
        assert (len(errors), turn.answer.content.data) == (1, "Recovered."), saying
        assert saying in dialogue(model.requests[-1])[-1]
        assert "The last step failed" in system_prompt(model.requests[-1])


async def test_a_reply_that_breaks_off_is_asked_for_again_and_replaces_its_text(client, model):
    model.script += [Reply("Half a sent", cut=True), "A whole one."]
    turn = await say(client)
    assert turn.answer.content.data == "A whole one." and model.requests[0] == model.requests[1]
    texts = {}
    for piece in (await client.trees.stream(turn.tree_id, timeout=0)).items:
        texts[piece.attempt] = texts.get(piece.attempt, "") + piece.text
    broken, whole = texts.values()
    assert "Half a sent".startswith(broken) and whole == "A whole one."
    assert (await client.usage(tree_id=turn.tree_id)).calls == 2


@pytest.mark.parametrize(
    ("again", "settings", "requests", "why"),
    [
        (calling("weather", city="Atlantis"), {}, 5, "4 attempts in a row"),
        (calling("echo"), {"max_rounds": 2}, 3, "2 rounds"),
    ],
)
async def test_when_retries_or_rounds_are_used_up_the_model_explains(
    client, model, again, settings, requests, why
):
    model.otherwise = lambda request: again if offered(request) else "I could not."
    answer = (await say(client, **settings)).answer
    assert (answer.content.data, answer.label, len(model.requests)) == (
        "I could not.",
        ["gave-up"],
        requests,
    )
    assert why in system_prompt(model.requests[-1])


async def test_a_model_that_never_makes_sense_ends_in_an_error(client, model):
    model.otherwise = lambda request: calling(f"nonsense_{'x' * len(model.requests)}")
    turn = await say(client)
    assert (turn.status, turn.answer.content.data["code"], len(model.requests)) == (
        "failed",
        "unrecoverable",
        5,
    )


async def test_a_bad_key_is_unrecoverable_and_no_key_reaches_the_log(app, engine, model):
    good = model.model.api_key
    model.script += [Reply(f"you sent {good}", status=400)]
    await say(engine.client)
    app.model = Model("m", model.model.base_url, "sk-wrong")
    await engine.restart()
    error = (await say(engine.client)).answer.content.data
    assert error["code"] == "unrecoverable" and "TASKTRAIL_MODEL_KEY" in error["message"]
    log = repr(await everything(engine.client.audit.log))
    assert "you sent" in log and good not in log and "sk-wrong" not in log + repr(app.model)


async def test_without_a_model_the_setting_is_named(app, start):
    app.model = None
    engine = await start()
    with refused("not_found", "TASKTRAIL_MODEL"):
        await engine.client.tasks.ask("What is due?")
    tree_id = await begun(engine.client)
    await engine.advance(10)
    assert (
        "TASKTRAIL_MODEL"
        in (await engine.client.trees.turn(tree_id, 1)).answer.content.data["message"]
    )
