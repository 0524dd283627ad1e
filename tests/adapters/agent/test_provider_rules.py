"""Providers' rules hold for an unknown model at a compatible URL, with at most one refusal."""

import json

import pytest

from tasktrail import drafts
from tests.support.agent import dialogue, message_of, offered, say
from tests.support.providers import rules
from tests.support.providers.server import Raw, Say, refusal
from tests.support.trees import call, finished, user

OSLO = [("weather", {"city": "Oslo"})]
SCHEMA = {"type": "object", "properties": {"secret_field": {"type": "integer"}}}


async def answers(client, *arguments, **settings):
    turn = await say(client, *arguments, **settings)
    assert turn.status == "answered", turn.answer.content.data
    return turn.answer.content.data


async def test_tools_go_to_the_responses_api_if_they_must(start, provider):
    provider.rules += [rules.tools_only_on_responses]
    client = (await start()).client
    for _ in range(2):
        provider.script += [Say(calls=OSLO, thought="encrypted"), "Cold."]
        assert await answers(client) == "Cold."
    assert len(provider.refused) == 1 and provider.paths[1:] == ["/v1/responses"] * 4


async def test_max_tokens_goes_by_the_name_that_the_server_takes(start, provider):
    provider.rules += [rules.only_max_completion_tokens]
    provider.otherwise, client = "Fine.", (await start()).client
    assert [await answers(client, max_tokens=9) for _ in range(2)] == ["Fine."] * 2
    assert len(provider.refused) == 1 and provider.requests[-1]["max_completion_tokens"] == 9


@pytest.mark.parametrize(
    ("rule", "thought"), [(rules.signed_calls, "signature"), (rules.reasoned_calls, "I wonder")]
)
async def test_signatures_and_reasoning_come_back(start, provider, rule, thought):
    provider.rules += [rule]
    engine = await start()
    client = engine.client
    two = Say("Let me see.", [*OSLO, ("weather", {"city": "Rome"})], thought)
    provider.script += [two, Say(calls=OSLO, thought=f"{thought} 2"), "Cold.", "Bye."]
    turn = await say(client)
    await engine.restart()
    client = engine.client
    assert await answers(client, "Thanks", turn.tree_id) == "Bye."
    assert "assistant: Let me see. weather() weather()" in dialogue(provider.requests[-1])
    assert not provider.refused and provider.bodies[-1].count(thought.encode() + b'"') >= 1

    # A call that no model has made has neither.
    provider.otherwise = "Noted."
    for _ in range(2):
        tree_id = await finished(client, [user("hi"), call(*OSLO[0])], entry_node="entryNode")
        assert (await client.trees.get(tree_id))[-2].content.data == "Noted."
    assert len(provider.refused) == 1


async def test_no_system_message_comes_after_the_first(start, provider):
    provider.rules += [rules.system_only_first]
    client = (await start()).client
    notes = [
        drafts.message("Be kind.", "system"),
        user("hi"),
        drafts.message("Be brief.", "system"),
    ]
    settings = {"entryNode": {"task_tools": True}}
    tree_id = await finished(client, notes, entry_node="entryNode", tool_settings=settings)
    choice = Say(calls=[("entryNode", {"allowedTools": ["weather", "filterTasks"]})])
    provider.script += [choice, Say(calls=[("weather", {"city": "Atlantis"})]), "Sorry."]
    assert await answers(client, "Weather?", tree_id) == "Sorry."
    assert not provider.refused
    for said in (b"Be kind.", b"Be brief.", b"The last step failed", b"The request was made on"):
        assert said in provider.bodies[-1]


async def test_a_refused_shortlist_falls_back_to_all_tools_and_is_not_tried_again(start, provider):
    provider.rules += [rules.no_forced_tool]
    provider.otherwise, client = "Fine.", (await start()).client
    assert [await answers(client, tool_chooser_min_tools=1) for _ in range(2)] == ["Fine."] * 2
    everything = ["askClarifyingQuestions", "echo", "weather"]
    assert list(map(offered, provider.requests)) == [["entryNode"], everything, everything]

    provider.script += [Say(calls=OSLO)]
    forced = {"allowedTools": ["echo", "weather"], "toolChoice": "weather"}
    await finished(client, [user("Oslo?"), call("chatCompletion", forced)])
    assert offered(provider.requests[-1]) == ["weather"] and len(provider.refused) == 1
    assert b"Call one of the tools" in provider.bodies[-1]


async def test_an_ignored_shortlist_falls_back_in_silence(start, provider):
    client = (await start()).client
    provider.script += ["I would rather talk.", Say(calls=OSLO), "Cold.", "Bye."]
    turn = await say(client, tool_chooser_min_tools=1)
    assert await answers(client, "Thanks", turn.tree_id) == "Bye."
    assert [len(offered(one)) for one in provider.requests] == [1, 3, 3, 3]
    nodes = await client.trees.get(turn.tree_id)
    assert "error" not in {node.content.type for node in nodes} and "rather" not in repr(nodes)
    assert "rather" not in repr(await client.trees.stream(turn.tree_id, timeout=0))


async def test_without_a_shortlist_the_task_tools_are_offered_only_when_picked(start, provider):
    provider.rules += [rules.no_forced_tool]
    client = (await start()).client
    pick = Say(calls=[("entryNode", {"allowedTools": ["filterTasks"]})])
    provider.script += [pick, Say(calls=[("filterTasks", {})]), "None."]
    assert await answers(client, "What is due?", task_tools=True) == "None."
    usual = ["askClarifyingQuestions", "echo", "entryNode", "weather"]
    picked = sorted([*usual, "filterTasks"])
    assert list(map(offered, provider.requests[1:])) == [usual, picked, picked]
    assert len(provider.bodies[1]) < 2_500


@pytest.mark.parametrize("rule", [lambda *_: None, rules.no_response_format])
async def test_the_model_sees_the_schema_and_may_fence_its_json(start, provider, rule):
    provider.rules += [rule]
    client = (await start()).client
    for reply in ('```json\n{"secret_field": 1}\n```', 'Here:\n```\n{"secret_field": 1}```\nBye'):
        provider.script += [reply]
        assert await answers(client, schema=SCHEMA, allowedTools=[]) == {"secret_field": 1}
        assert "secret_field" in provider.requests[-1]["messages"][0]["content"]
    assert "response_format" in provider.requests[0] and len(provider.refused) <= 1


BUSY = {"error": {"code": 429, "message": "Too busy today", "status": "RESOURCE_EXHAUSTED"}}


@pytest.mark.parametrize(
    "error",
    [
        Raw(200, (BUSY,)),
        Raw(200, ([BUSY],)),
        Raw(200, ({"error": {"message": "Too busy today"}},)),
        Raw(200, [BUSY]),
        Raw(200, BUSY),
        Raw(429, [BUSY]),
    ],
)
async def test_an_error_in_any_wrapping_is_waited_out_and_its_text_is_kept(start, provider, error):
    provider.otherwise, engine = error, await start()
    said = await engine.client.command("tree.say", text="hi", entry_node="entryNode")
    await engine.settle()
    assert len(provider.bodies) == 1
    [job] = (await engine.client.jobs.list(status="suspended")).items
    [step] = (await engine.client.jobs.steps(job.job_id)).items
    assert step.output["problem"].endswith(": Too busy today")
    provider.otherwise = "Here."
    await engine.advance(1)
    assert (await engine.client.trees.turn(said["tree_id"], 1)).answer.content.data == "Here."


async def test_a_wait_that_is_named_in_the_body_is_kept(start, provider):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "30s"}]
    provider.script += [Raw(429, [{"error": BUSY["error"] | {"details": details}}]), "Here."]
    engine = await start()
    await engine.client.command("tree.say", text="hi", entry_node="entryNode")
    for seconds, requests in [(29, 1), (1, 2)]:
        await engine.advance(seconds)
        assert len(provider.bodies) == requests


async def test_a_cut_reply_is_kept_and_never_asked_for_again(start, provider):
    client = (await start()).client
    provider.script += [Say("Once upon", is_cut=True), "a time."]
    turn = await say(client)
    assert await answers(client, "Go on", turn.tree_id) == "a time."
    assert "assistant: Once upon" in dialogue(provider.requests[1])
    for reply, settings in [
        (Say('{"secret_f', is_cut=True), {"schema": SCHEMA}),
        (Say("Let me", [("weather", '{"city": "Os')], is_cut=True), {}),
        (Say(thought="I think and think", is_cut=True), {}),
    ]:
        provider.script += [reply]
        turn = await say(client, **settings)
        assert "raise max_tokens" in message_of(turn)
        kept = [one.content.data for one in await client.trees.get(turn.tree_id) if one.label]
        assert kept == ([reply.text] if reply.text else [])
    assert len(provider.bodies) == 5


async def test_a_refusal_is_not_sent_again_and_the_conversation_goes_on(app, start, provider):
    app.tool(name="fetch")(lambda: "FORBIDDEN")
    provider.rules += [lambda _, request: "FORBIDDEN" in json.dumps(request) and refusal("No.")]
    client = (await start()).client
    provider.script += ["Hello.", Say(calls=[("fetch", {})]), "Fine."]
    tree_id = (await say(client)).tree_id
    for text in ("FORBIDDEN", "Fetch it"):
        assert "answered 400: No." in message_of(await say(client, text, tree_id))
    assert await answers(client, "Never mind", tree_id) == "Fine."
    assert (len(provider.refused), len(provider.bodies)) == (2, 5)
    seen = dialogue(provider.requests[-1])
    assert seen[:2] == ["user: hi", "assistant: Hello."] and "assistant: fetch()" in seen


async def test_a_mistake_that_the_server_catches_is_the_models_to_mend(start, provider):
    provider.script += [refusal("Failed to call a function.", code="tool_use_failed"), "Sorry."]
    assert await answers((await start()).client) == "Sorry."
    assert b"Failed to call a function" in provider.bodies[1]


async def test_a_model_that_cannot_see_is_told_that_there_was_an_image(app, start, provider):
    app.tool(name="look")(lambda: [{"type": "image", "data": "AAAA", "mimeType": "image/png"}])
    provider.rules += [rules.no_images]
    client = (await start()).client
    for _ in range(2):
        provider.script += [Say(calls=[("look", {})]), "I cannot see."]
        assert await answers(client) == "I cannot see."
    assert len(provider.refused) == 1 and b"It cannot be shown" in provider.bodies[-1]
