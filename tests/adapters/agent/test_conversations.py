import asyncio
import json

import pytest

from tasktrail import JobFailed, drafts
from tasktrail.adapters.sdk.model_requests import sent_for
from tasktrail.testing import Reply
from tests.support.agent import calling, dialogue, offered, say, system_prompt
from tests.support.database import on_both_databases
from tests.support.expecting import everything, output_of, refused
from tests.support.tasks import DAY
from tests.support.trees import call, calls_of, finished, outcome_of, shape, user


@on_both_databases
async def test_a_second_turn_sees_the_first_turns_calls_and_answer(client, model):
    both = Reply("Let me see.", [("weather", {"city": "Oslo"}), ("weather", {"city": "Lisbon"})])
    model.script += [both, "Lisbon is warmer.", "You are welcome."]
    first = await say(client, "Where is it warmer?")
    assert (first.status, first.answer.content.data) == ("answered", "Lisbon is warmer.")
    await say(client, "Thanks", first.tree_id)
    assert dialogue(model.requests[-1]) == [
        "user: Where is it warmer?",
        "assistant: Let me see. weather() weather()",
        'tool: [result1] {"city":"Oslo","degrees":4}',
        'tool: [result2] {"city":"Lisbon","degrees":6}',
        "assistant: Lisbon is warmer.",
        "user: Thanks",
    ]
    assert offered(model.requests[0]) == ["askClarifyingQuestions", "echo", "weather"]
    texts = [json.dumps([request["tools"], request["messages"]])[:-2] for request in model.requests]
    assert texts[1].startswith(texts[0]) and texts[2].startswith(texts[1])
    usage = await client.usage(tree_id=first.tree_id)
    assert (usage.calls, usage.input_tokens) == (3, 10 * (2 + 5 + 7))
    assert (await client.projections.verify()).ok


async def test_a_request_is_rebuilt_exactly_after_a_deploy_and_only_for_its_readers(
    engine, app, model
):
    model.script += [calling("weather", city="Köln\0"), "Fine."]
    turn = await say(engine.client_for("alice"), prompts={"base": "Be brief. " * 20})
    app._tools["weather"][1]["description"] = "Changed."
    await engine.restart()
    client, tree_id = engine.client, turn.tree_id
    await client.trees.append(user("later"), tree_id=tree_id, after=turn.node_ids[0])
    calls = [one.node for one in await calls_of(client, tree_id)]
    rebuilt = [await sent_for(client, tree_id, node.id) for node in (calls[1], turn.answer)]
    assert [list(json.loads(body).items()) for body in rebuilt] == [
        list(request.items()) for request in model.requests
    ]
    with refused("not_found", "neither a model call"):
        await sent_for(client, tree_id, turn.node_ids[0])
    with refused("not_found"):
        await sent_for(engine.client_for("bob"), tree_id, turn.answer.id)


async def test_an_alias_passes_a_value_that_was_too_long_to_show(app, start, model):
    app.tool(name="length")(lambda text: len(text))
    app.tool(name="t" * 100)(lambda: "x" * 300_000)
    client = (await start()).client

    def longest(request):
        return calling(max(offered(request), key=len))

    model.script += [longest, calling("length", **{"$use": {"text": "result1"}}), "Long."]
    turn = await say(client)
    long, use, result = model.requests[-1]["messages"][3:]
    assert long["content"].endswith("[Cut here: 280,000 more characters follow.]")
    assert use["tool_calls"][0]["function"]["arguments"] == '{"$use":{"text":"result1"}}'
    assert result["content"] == "[result2] 300000"
    [stored] = [
        one for one in await client.trees.get(turn.tree_id) if "$use" in str(one.content.data)
    ]
    assert stored.content.data["arguments"]["$use"]["text"].startswith("_t:")


async def test_stored_tools_are_offered_and_a_tools_subtasks_are_its_result(app, start, model):
    app.tool(name="survey")(
        lambda ctx: ctx.create_subtasks_result(
            [[call("weather", {"city": city}, label=["no-entry"])] for city in ("A", "Bo")]
        )
    )
    client = (await start()).client
    stored = [drafts.tool_definition("mine", "6 * 7"), *[user("padding")] * 30]
    tree_id = await finished(
        client, stored, entry_node="entryNode", tool_settings={"entryNode": {"context_size": 9}}
    )
    model.script += [Reply(calls=[("mine", ""), ("survey", {})]), "Done."]
    await say(client, tree_id=tree_id)
    assert dialogue(model.requests[-1])[-2:] == [
        "tool: [result1] 42",
        'tool: [result2] {"city":"A","degrees":1}\n[result3] {"city":"Bo","degrees":2}',
    ]


@pytest.mark.parametrize("multimodal", [True, False])
async def test_files_go_as_media_or_as_text(client, model, multimodal):
    kinds = {"a.png": "image/png", "b.wav": "audio/wav", "c.pdf": "application/pdf"}
    files = [
        await client.files.register(b"\xff" + n.encode(), name=n, type=t) for n, t in kinds.items()
    ]
    files.append(await client.files.register("\ufeffGrüße".encode(), name="d.txt"))
    model.script += ["Seen."]
    await say(client, files=[one.file_id for one in files], use_multimodal=multimodal)
    parts = model.requests[0]["messages"][1]["content"]
    media = ["image_url", "input_audio", "file"] if multimodal else ["text"] * 3
    assert [part["type"] for part in parts] == [*media, "text"]
    assert parts[3]["text"].endswith(":\nGrüße")
    assert multimodal or "cannot be shown" in parts[0]["text"]


async def test_web_search_brings_sources_and_settings_reach_the_request(client, model):
    model.script += [Reply("It rains.", sources=["https://example.com/rain"])]
    turn = await say(client, websearch=True, model="other", reasoning_effort="low")
    [request] = model.requests
    assert (request["web_search_options"], request["model"], request["reasoning_effort"]) == (
        {"search_context_size": "medium"},
        "other",
        "low",
    )
    assert [(one["type"], one["url"]) for one in turn.answer.content.ann] == [
        ("url", "https://example.com/rain")
    ]


@on_both_databases
async def test_text_streams_to_the_trees_readers_and_is_no_event(engine, model):
    alice, answer = engine.client_for("alice"), "One piece after another."
    model.script += [answer]
    tree_id = await finished(alice, [], entry_node="entryNode")
    first = asyncio.create_task(alice.trees.stream(tree_id, timeout=60))
    turn = await say(alice, tree_id=tree_id)
    pieces = (await first).items + (
        await alice.trees.stream(tree_id, (await first).cursor, timeout=0)
    ).items
    assert len(pieces) > 1 and "".join(one.text for one in pieces) == answer
    assert {one.node_id for one in pieces} == {turn.answer.parentID}
    assert (await engine.client_for("bob").trees.stream(tree_id, timeout=0)).items == []
    assert "lease.stream" not in {one.command for one in await everything(engine.client.audit.log)}


async def test_the_shortlist_can_only_narrow_and_later_calls_inherit_the_turns_settings(
    client, model
):
    chosen = calling(
        "entryNode", allowedTools=["weather", "deleteTask"], max_rounds=1, model="dear"
    )
    model.script += [chosen, calling("weather", city="Oslo"), "Cold.", "Bye."]
    own = {"model": "own", "tool_chooser_min_tools": 1, "allowedTools": ["echo", "weather"]}
    tree = {"entry_node": "entryNode", "tool_settings": {"entryNode": {"model": "trees"}}}
    tree_id = await finished(client, [user("Oslo?"), call("entryNode", own)], **tree)
    await say(client, tree_id=tree_id)
    assert [(one["model"], offered(one)) for one in model.requests] == [
        ("own", ["entryNode"]),
        *[("own", ["weather"])] * 2,
        ("trees", ["askClarifyingQuestions", "echo", "weather"]),
    ]
    assert model.requests[0]["tool_choice"] == "required"
    assert "- weather: The weather of a city." in system_prompt(model.requests[0])
    assert "structured" not in {node.content.type for node in await client.trees.get(tree_id)}


async def test_default_tools_yield_to_allowed_ones_and_a_shortlist_needs_more_than_the_minimum(
    client, model
):
    model.otherwise = lambda request: "Fine."
    both = {"default_tools": ["echo", "weather"]}
    await say(client, **both, tool_chooser_min_tools=2)
    await say(client, **both, tool_chooser_min_tools=1, use_tool_chooser=False)
    await say(client, **both, allowedTools=["echo"])
    assert list(map(offered, model.requests)) == [*[["echo", "weather"]] * 2, ["echo"]]


async def test_two_open_questions_never_get_each_others_answers(client, model):
    question = {"question": "Which city?", "options": ["Oslo", "Rome"]}
    model.script += [calling("askClarifyingQuestions", questions=[question])] * 2
    model.otherwise = lambda request: request["messages"][-1]["content"]
    turns = [await say(client) for _ in "12"]
    assert [(turn.status, turn.wait.waiting_for.prompt) for turn in turns] == [
        ("waiting", "Which city?")
    ] * 2
    with refused("invalid", field="payload"):
        await client.jobs.signal(turns[0].wait.job_id, "answers", ["one", "too many"])
    for turn, city in zip(turns[::-1], ("Rome", "Bern"), strict=True):
        await client.jobs.signal(turn.wait.job_id, "answers", [city])
        assert city in (await client.trees.turn(turn.tree_id, 1)).answer.content.data


async def test_a_tool_waits_days_for_a_named_persons_approval_and_holds_no_worker(
    app, start, model
):
    @app.tool
    async def refund(ctx):
        return (await ctx.wait_for_signal("ok", "ok", prompt="Refund?", senders=["bob"])).principal

    engine = await start(concurrency=1)
    alice = engine.client_for("alice")
    model.script += [calling("refund"), "Meanwhile.", "Refunded."]
    turn = await say(alice)
    await engine.advance(5 * DAY)
    assert (await say(alice)).answer.content.data == "Meanwhile."
    with refused("forbidden"):
        await alice.jobs.signal(turn.wait.job_id, "ok")
    await engine.client_for("bob").jobs.signal(turn.wait.job_id, "ok")
    assert (await alice.trees.turn(turn.tree_id, 1)).answer.content.data == "Refunded."
    assert dialogue(model.requests[-1])[-1] == "tool: [result1] bob"


async def test_the_agent_job_pursues_an_objective_to_an_output_that_fits(client, model):
    cities = {
        "type": "array",
        "items": {"$ref": "#/$defs/city"},
        "$defs": {"city": {"type": "string"}},
    }
    model.script += [calling("weather", city="Oslo"), '{"value": [1]}', '{"value": ["Oslo"]}']
    spawn = {"objective": "Find a cold city.", "input": {"near": "Bergen"}, "output_schema": cities}
    assert await output_of(client, "agent", **spawn) == ["Oslo"]
    assert dialogue(model.requests[0])[1] == 'user: [result1 input] {"near":"Bergen"}'
    assert "does not match its schema" in dialogue(model.requests[-1])[-1]
    with pytest.raises(JobFailed, match="needs an objective"):
        await output_of(client, "agent")


async def test_the_completion_is_a_tool_like_any_other(client, model):
    model.script += [calling("weather", city="Oslo"), '{"n": 1}']
    forced = {
        "allowedTools": ["weather"],
        "toolChoice": "weather",
        "appendSystemPrompts": ["Last."],
    }
    tree_id = await finished(client, [user("Oslo?"), call("chatCompletion", forced)])
    assert (
        await shape(client, tree_id) == 'Oslo? chatCompletion{weather{{"city":"Oslo","degrees":4}}}'
    )
    assert model.requests[0]["messages"][-1] == {
        "role": "user",
        "content": "<system>Last.</system>",
    }
    flat = {"schema": {"type": "object"}, "context_strategy": "flattened"}
    answer = await client.trees.run_tasks(
        call("chatCompletion", flat), "structured", tree_id=tree_id, timeout=90
    )
    assert answer.content.data == {"n": 1} and len(dialogue(model.requests[1])) == 3
    for arguments, saying in [
        ({"base_url": "http://elsewhere"}, "base_url"),
        ({"allowedTools": ["absent"]}, "no tool that this tree has"),
        ({"toolChoice": "weather"}, "does not allow"),
    ]:
        assert saying in (await outcome_of(client, call("chatCompletion", arguments)))["message"]
