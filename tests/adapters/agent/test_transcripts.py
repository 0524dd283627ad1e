import json
import random
import urllib.error
import urllib.request

import pytest
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from tasktrail import drafts, testing
from tasktrail.adapters.agent.context.history import History
from tasktrail.adapters.agent.context.transcript import Display, Transcript
from tasktrail.adapters.agent.models.messages import messages
from tasktrail.adapters.agent.models.model_state import Source
from tasktrail.adapters.agent.models.questions import Question
from tasktrail.adapters.agent.request_checks import problems_in
from tests.support.agent import dialogue, require_openais_types, say
from tests.support.trees import call

WRITER = OpenAIChatModel("m", provider=OpenAIProvider(api_key="unused"))


def random_chain(dice, depth=0):
    def one():
        if depth < 3 and dice.random() < 0.3:
            chains = [random_chain(dice, depth + 1) for _ in range(dice.randint(0, 3))]
            return call(dice.choice(["expand", "hidden"]), {"chains": chains})
        return dice.choice(
            [
                *(call(name) for name in ("echo", "weather", "hold")),
                *(
                    drafts.message(dice.choice(["", "text"]), role)
                    for role in ("user", "assistant", "system", "function")
                ),
                *(
                    drafts.structured(None),
                    drafts.tool_result([1]),
                    drafts.error("odd"),
                    drafts.chain_end(),
                ),
                *(drafts.attachments([]), drafts.tool_definition("stored")),
            ]
        )

    return [one() for _ in range(dice.randint(1, 4))]


async def request_for(nodes):
    blocks = Transcript(History(None, nodes, {}), Display()).blocks()
    written = messages(Question("Be brief.", blocks), Source("openai", "m"), ())
    mapped = await WRITER._map_messages(written, ModelRequestParameters())
    return {"model": "m", "stream": True, "messages": mapped}


async def test_any_tree_cancelled_or_cut_anywhere_renders_to_a_valid_request(app, start, seed):
    def expand(ctx, chains):
        return ctx.create_subtasks_result(chains)

    app.tool(expand)
    app.tool(name="hidden", hide_from=["llm"])(expand)
    app.tool(name="hold")(lambda ctx: ctx.wait_for_signal("w", "w"))
    engine, dice, calls = await start(), random.Random(seed), 0
    trees = engine.client.trees
    for _ in range(12):
        tree_id = (await trees.append(random_chain(dice) + random_chain(dice))).tree_id
        await engine.settle()
        await trees.append(
            random_chain(dice), tree_id=tree_id, after=dice.choice(await trees.get(tree_id)).id
        )
        if dice.random() < 0.6:
            await trees.cancel(tree_id)
        nodes = await trees.get(tree_id)
        for node in dice.sample(nodes, min(6, len(nodes))):
            for strategy in ("lineage", "flattened"):
                selection = {
                    "strategy": strategy,
                    "subtask_results": "terminal-nested",
                    "audience": "llm",
                }
                context = await trees.context(
                    tree_id, node.id, **selection, limit=dice.choice([None, 2, 5])
                )
                for cut in range(len(context) + 1):
                    request = await request_for(context[cut:])
                    assert list(problems_in(request)) == []
                    require_openais_types(request)
                    count = sum(one.content.type == "functioncall" for one in context[cut:])
                    assert sum(one["role"] == "tool" for one in request["messages"]) == count
                    calls += count
    assert calls > 200


async def test_a_turn_after_a_cancel_has_one_result_for_each_call(app, start, model):
    app.tool(name="hold")(lambda ctx: ctx.wait_for_signal("w", "w"))
    client = (await start()).client
    model.script += [testing.Reply(calls=[("hold", {})] + [("echo", {})] * 130), "Fine."]
    turn = await say(client)
    await client.trees.cancel(turn.tree_id)
    await say(client, "Never mind", turn.tree_id)
    assert dialogue(model.requests[-1]).count("tool: Error: cancelled by local") == 131


USER = {"role": "user", "content": "hi"}
CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
ASKING = {"role": "assistant", "content": None, "tool_calls": [CALL]}
RESULT = {"role": "tool", "tool_call_id": "c", "content": "r"}


@pytest.mark.parametrize(
    ("fields", "saying"),
    [
        ({"messages": [USER, ASKING]}, "has no result"),
        ({"messages": [USER, ASKING, USER, RESULT]}, "no result before"),
        ({"messages": [USER, RESULT]}, "answers no open"),
        ({"messages": [USER, ASKING, RESULT, RESULT]}, "answers no open"),
        ({"messages": [USER, ASKING | {"tool_calls": []}]}, "needs content"),
        ({"messages": [USER, ASKING | {"tool_calls": [CALL | {"id": "c" * 41}]}]}, "bad id"),
        ({"messages": [{"role": "system", "content": [{"type": "image_url"}]}]}, "cannot have"),
        ({"tools": [{"type": "function", "function": {"name": "a.b"}}]}, "not a valid name"),
        ({"tools": []}, "1 to 128"),
        ({"tool_choice": "auto"}, "needs tools"),
        ({"plugins": []}, "unknown field"),
        ({}, "script has run out"),
    ],
)
def test_the_scripted_server_refuses_what_the_api_does_and_fails_the_test(fields, saying):
    body = json.dumps({"model": "m", "stream": True, "messages": [USER], **fields}).encode()
    with pytest.raises(AssertionError, match=saying), testing.scripted_model() as scripted:
        headers = {
            "Authorization": f"Bearer {scripted.model.api_key}",
            "Content-Type": "application/json",
        }
        with pytest.raises(urllib.error.HTTPError, match="400"):
            urllib.request.urlopen(
                urllib.request.Request(f"{scripted.model.base_url}/chat/completions", body, headers)
            )
