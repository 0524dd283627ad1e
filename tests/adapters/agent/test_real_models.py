"""A real model of 135 million parameters, with a window of 4,096 tokens."""

import pytest

from tasktrail import Model, connect
from tests.support.agent import message_of, recorded_requests, say
from tests.support.expecting import eventually
from tests.support.trees import call, finished, user

pytestmark = pytest.mark.full

CITIES = ["Oslo", "Lima", "Cairo", "Perth", "Quito", "Hanoi", "Dakar"]
SETTINGS = {"max_tokens": 40, "temperature": 0.3}


def question(number):
    city = CITIES[number % len(CITIES)]
    return (
        f"This is question {number}. I am planning a long journey, and next I will stop in {city} "
        f"for {number % 5 + 2} days. In one sentence, what should I see or eat while I am there?"
    )


async def summaries_in(client, tree_id):
    return [node for node in await client.trees.get(tree_id) if "summary" in (node.label or ())]


@pytest.mark.timeout(3600)
async def test_a_hundred_turns_on_llama_cpp_through_compactions_and_a_kill(
    processes, nats, sqlite_db
):
    from infra.local_model.servers import WINDOW, LlamaCpp

    with LlamaCpp() as llama:
        # Nothing tells the worker what model this is, or how large its window is.
        variables = {"TASKTRAIL_MODEL": "small", "TASKTRAIL_MODEL_URL": llama.url}

        def start_worker():
            arguments = ("worker", "examples.assistant:app", "--nats", nats.url)
            return processes.start(*arguments, env=variables).wait_for_output("entryNode")

        processes.serve(sqlite_db, nats, "--lease-s", "3")
        worker = start_worker()
        async with connect(nats.url) as client:
            settings = {"entryNode": SETTINGS | {"task_tools": True}}
            tree_id = await finished(client, [], entry_node="entryNode", tool_settings=settings)

            async def is_streaming():
                return bool((await client.trees.stream(tree_id, cursor, timeout=1)).items)

            for number in range(1, 101):
                cursor = (await client.trees.stream(tree_id, timeout=0)).cursor
                await client.command("tree.say", tree_id=tree_id, text=question(number))
                if number == 50:
                    await eventually(is_streaming)
                    worker.kill_9()
                    worker = start_worker()
                turn = await client.trees.turn(tree_id, number, timeout=300)
                assert turn.status == "answered", (number, turn.answer)

            summaries = await summaries_in(client, tree_id)
            requests = await recorded_requests(client, tree_id)
            usage = await client.usage(tree_id=tree_id)
            largest = await client.tasks.aggregate("usage", "max", "input_tokens")
            lost = await client.audit.log(type="job.lease_expired")
    print(f"{len(summaries)} summaries, {len(requests)} requests, {usage}, largest {largest}")
    assert len(summaries) >= 2 and all(node.content.data.strip() for node in summaries)
    assert lost.items and sum(b'"name":"forecast"' in body for body in requests) >= 100
    assert usage.input_tokens > 20 * WINDOW


async def test_llama_cpp_fits_a_schema_calls_a_tool_and_survives_a_huge_message(app, start):
    from infra.local_model.servers import LlamaCpp

    with LlamaCpp() as llama:
        app.model = Model("small", llama.url)
        client = (await start()).client
        capital = {"type": "string", "enum": ["Paris", "Rome"]}
        schema = {"type": "object", "properties": {"city": capital}, "required": ["city"]}
        turn = await say(
            client, "The capital of France?", schema=schema, allowedTools=[], **SETTINGS
        )
        assert turn.answer.content.data["city"] in capital["enum"]

        turn = await say(client, "1 2 " * 5_000, **SETTINGS)
        assert "the window of small is 4,096" in message_of(turn)
        assert (await say(client, "Hello?", turn.tree_id)).status == "answered"

        # So small a model calls a tool only after it has seen that done.
        examples = [
            draft
            for city in CITIES[:4]
            for draft in (user(f"Weather in {city}?"), call("weather", {"city": city}))
        ]
        asked = {"allowedTools": ["weather"], "max_tokens": 60, "temperature": 0}
        tree_id = await finished(
            client, [*examples, user("Weather in Rome?"), call("chatCompletion", asked)]
        )
        assert (await client.trees.get(tree_id))[-1].content.data == {"city": "Rome", "degrees": 4}


async def test_ollama_is_asked_for_its_window_and_never_cuts_a_request(app, start):
    from infra.local_model.servers import WINDOW, Ollama

    with Ollama() as ollama:
        app.model = Model("ollama:small", ollama.url)
        client = (await start()).client
        past = [user(question(number)) for number in range(70)]
        settings = {"entryNode": SETTINGS | {"task_tools": True}}
        tree_id = await finished(client, past, entry_node="entryNode", tool_settings=settings)
        assert (await say(client, question(70), tree_id, timeout=600)).status == "answered"
        assert await summaries_in(client, tree_id)
        [largest] = await client.tasks.aggregate("usage", "max", "input_tokens")
        assert 1_000 < largest.value < WINDOW - SETTINGS["max_tokens"]
        assert "is 4,096" in message_of(await say(client, "word " * 9_000, tree_id))
