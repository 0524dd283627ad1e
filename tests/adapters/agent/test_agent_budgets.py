"""The agent keeps to budgets. The stand-in uses as many tokens as a request allows it to."""

import asyncio
import json
import threading
from datetime import timedelta

from tests.support.agent import message_of, say
from tests.support.database import on_both_databases
from tests.support.expecting import eventually
from tests.support.providers.server import Raw, Say, refusal

MAX_TOKENS = 200


def greedy(provider, reply=lambda request: Say("Done.")):
    """Returns the list of what each request has used. Each byte of its text counts as a token."""
    used = []

    def answer(request):
        said = reply(request)
        texts = [message["content"] or "" for message in request["messages"]]
        said.input_tokens = len("".join(texts).encode()) + len(json.dumps(request.get("tools")))
        said.output_tokens = request["max_tokens"]
        used.append(said.input_tokens + said.output_tokens)
        return said

    provider.otherwise = answer
    return used


@on_both_databases
async def test_forty_turns_at_once_and_their_sub_agents_keep_to_one_budget(app, start, provider):
    @app.tool
    async def research(ctx) -> str:
        child = await ctx.spawn("agent", key="child", objective="Look it up.")
        return (await ctx.wait_for_dependencies("join", {"it": child.job_id}))["it"].output

    def delegating(request):
        is_first = request["messages"][-1]["content"] == "hi"
        return Say(calls=[("research", {})]) if is_first else Say("Done.")

    used, client, limit = greedy(provider, delegating), (await start()).client, 200_000
    await client.budgets.set(tags={"customer": "x"}, tokens=limit)
    settings = {"entryNode": {"max_tokens": MAX_TOKENS, "allowedTools": ["research"]}}
    options = {"entry_node": "entryNode", "tool_settings": settings, "tags": {"customer": "x"}}
    turns = await asyncio.gather(*(client.trees.say("hi", **options) for _ in range(40)))

    failed = [turn for turn in turns if turn.status != "answered"]
    assert failed and all("budget for customer=x" in message_of(turn) for turn in failed)
    [budget] = (await client.budgets.list()).items
    assert 0.9 * limit < sum(used) == budget.spent <= limit and budget.reserved == 0
    assert b"Look it up." in b"".join(provider.bodies) and len(provider.bodies) == len(used)


async def test_an_exhausted_budget_sends_nothing_and_the_conversation_goes_on(start, provider):
    used, client = greedy(provider), (await start()).client
    provider.script += ["Free."]
    tree_id = (await say(client, allowedTools=[])).tree_id
    assert "max_tokens" not in provider.requests[0]
    await client.budgets.set(tree_id=tree_id, tokens=6_000)
    assert (await say(client, "one", tree_id)).status == "answered"
    assert provider.requests[1]["max_tokens"] == 4_096
    message = message_of(await say(client, "two", tree_id))
    assert f"has used {used[0]:,} tokens of 6,000" in message and len(provider.bodies) == 2
    await client.budgets.set(tree_id=tree_id, tokens=20_000)
    assert (await say(client, "three", tree_id)).status == "answered"
    assert b'"two"' in provider.bodies[-1]


async def test_a_turn_can_wait_for_the_next_day(start, provider):
    greedy(provider)
    engine = await start()
    await engine.client.budgets.set(owner="local", tokens=6_000, per="day", on_exhausted="wait")
    tree_id = (await say(engine.client, allowedTools=[])).tree_id
    await engine.client.command("tree.say", tree_id=tree_id, text="more")
    await engine.settle()
    await engine.restart()
    assert len(provider.bodies) == 1
    await engine.advance(timedelta(days=1))
    assert (await engine.client.trees.turn(tree_id, 2)).status == "answered"


async def test_a_cost_budget_needs_a_price(app, start, provider):
    app.model = [provider.model("local"), provider.model("anthropic:claude-sonnet-4-6")]
    provider.otherwise, client = Say("Hello.", input_tokens=200), (await start()).client
    await client.budgets.set(owner="local", cost=1)
    assert "tasktrail price set local" in message_of(await say(client)) and not provider.bodies
    await client.prices.set("local", input=1, output=10)
    await say(client)
    await say(client, model="anthropic:claude-sonnet-4-6")
    costs = [(await client.usage(model=name)).cost for name in ("local", "claude-sonnet-4-6")]
    # The list price is $3 for a million input tokens, $0.30 if cached, and $15 for output.
    assert costs == [0.0004, 0.00063]


async def test_tokens_that_a_server_does_not_count_are_estimated(start, provider):
    chunk = {"choices": [{"index": 0, "delta": {"content": "x" * 300}, "finish_reason": "stop"}]}
    provider.script += [Raw(200, (chunk,)), refusal("No.")]
    client = (await start()).client
    for _ in range(2):
        await say(client, "word " * 600, allowedTools=[])
    usage = await client.usage()
    assert (usage.calls, usage.output_tokens) == (1, 100) and 1_000 < usage.input_tokens < 1_200


async def test_a_task_that_a_conversation_executes_keeps_to_its_budget(start, provider):
    engine = await start()
    client = engine.client
    task = await client.tasks.create(name="Report", description="Write the report.")
    provider.script += ["Hello.", Say(calls=[("executeTask", {"task_id": task.task_id})])]
    provider.otherwise = "Done."
    tree_id = (await say(client, allowedTools=["executeTask"])).tree_id
    await client.budgets.set(tree_id=tree_id, tokens=100_000)
    await say(client, "Run it.", tree_id)
    await engine.settle()
    [budget] = (await client.budgets.list()).items
    assert b"Write the report." in b"".join(provider.bodies)
    assert budget.spent == 120 * (len(provider.bodies) - 1)


async def test_a_call_that_a_restart_cuts_off_is_charged_and_made_again(start, provider):
    engine, restarted = await start(), threading.Event()
    await engine.client.budgets.set(owner="local", tokens=100_000)
    provider.script += [lambda _: restarted.wait(30) and "Lost.", "Hello."]
    turn = await engine.client.trees.say("hi", entry_node="entryNode", timeout=0)
    await eventually(lambda: len(provider.script) == 1)
    [before] = (await engine.client.budgets.list()).items
    await engine.restart()
    restarted.set()
    assert (await engine.client.trees.turn(turn.tree_id, 1)).answer.content.data == "Hello."
    [budget] = (await engine.client.budgets.list()).items
    assert (budget.spent, budget.reserved) == (before.reserved + 120, 0) and before.reserved
