"""A refusal gives one clear error, wastes no request, and costs the conversation no more."""

import pytest

from tests.support.agent import dialogue, message_of, say
from tests.support.providers.server import Raw, refusal


@pytest.mark.parametrize(
    "setting, value, words",
    [
        ("temperature", 1.5, "Unsupported value: 'temperature' does not support 1.5."),
        ("max_tokens", 90_000, "max_output_tokens is too large: 90000"),
        ("reasoning_effort", "hgih", "Invalid value for 'reasoning.effort'."),
    ],
)
async def test_a_refused_setting_is_named_and_the_message_is_kept(
    start, provider, setting, value, words
):
    provider.script += [refusal(words), "Hello, Ann."]
    client = (await start()).client
    failed = await say(client, "I am Ann.", **{setting: value})
    assert message_of(failed).endswith(f"{words}; change the setting {setting}")
    await client.trees.configure(failed.tree_id, {"entryNode": {setting: None}})
    assert (await say(client, "Go on.", failed.tree_id)).status == "answered"
    assert len(provider.bodies) == 2 and dialogue(provider.requests[1])[0] == "user: I am Ann."


@pytest.mark.parametrize(
    "settings, advice",
    [
        ({"reasoning_effort": "hgih"}, "unknown value 'hgih'; check reasoning_effort"),
        ({"model": ""}, "the setting model is '', which names no model"),
    ],
)
async def test_a_setting_that_cannot_be_sent_fails_at_once(app, start, provider, settings, advice):
    app.model = provider.model("anthropic:claude-sonnet-4-6")
    turn = await say((await start()).client, **settings)
    assert message_of(turn).endswith(advice) and not provider.bodies


async def test_a_refusal_inside_a_stream_is_not_sent_again(start, provider):
    provider.script += [Raw(200, (refusal("That cannot be read.").body,))]
    turn = await say((await start()).client)
    assert "That cannot be read." in message_of(turn) and len(provider.bodies) == 1


async def test_refused_content_is_left_out_even_if_the_fallback_failed_otherwise(
    app, start, provider
):
    app.model = [provider.model("first"), provider.model("second")]
    provider.script += [refusal("That is not allowed."), refusal("No credit.", 402), "Hello."]
    client = (await start()).client
    failed = await say(client, "Something foul.")
    assert (await say(client, "Hello?", failed.tree_id)).status == "answered"
    assert b"Something foul." not in provider.bodies[-1]


async def test_a_fallback_that_a_budget_refuses_is_passed_over(app, start, provider):
    app.model = [provider.model("priced"), provider.model("unpriced")]
    provider.script += [refusal("Busy.", 503), "Hello."]
    engine = await start()
    client = engine.client
    await client.prices.set("priced", input=1, output=1)
    await client.budgets.set(owner="local", cost=1)
    turn = await client.trees.say("hi", entry_node="entryNode", timeout=0)
    await engine.settle()
    await engine.advance(1)
    assert (await client.trees.turn(turn.tree_id, 1)).status == "answered"
    assert [request["model"] for request in provider.requests] == ["priced", "priced"]
