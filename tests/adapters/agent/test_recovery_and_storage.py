import threading

from tasktrail import connect
from tasktrail.adapters.store.database import Store
from tests.support.agent import calling, dialogue, say
from tests.support.expecting import eventually


async def test_a_killed_worker_repeats_no_model_call_that_was_committed(
    processes, nats, sqlite_db, model
):
    def start_worker():
        arguments = ("worker", "examples.assistant:app", "--nats", nats.url)
        return processes.start(*arguments, env=model.environment).wait_for_output("entryNode")

    killed = threading.Event()
    model.script += [
        calling("forecast", city="Oslo"),
        lambda _: killed.wait(90) and "Lost.",
        "Cold.",
    ]
    processes.serve(sqlite_db, nats, "--lease-s", "1")
    worker = start_worker()
    async with connect(nats.url) as client:
        tree_id = (await client.command("tree.say", text="Oslo?", entry_node="entryNode"))[
            "tree_id"
        ]
        await eventually(lambda: len(model.script) == 1)
        worker.kill_9()
        killed.set()
        start_worker()
        assert (await client.trees.turn(tree_id, 1, timeout=90)).answer.content.data == "Cold."
    assert [len(dialogue(request)) for request in model.requests] == [1, 3, 3]
    assert model.requests[1] == model.requests[2]


async def test_many_rounds_store_bytes_in_proportion_and_no_key(client, model, sqlite_db, full):
    rounds = 1000 if full else 70
    prompt = "A long standing instruction. " * 200
    model.otherwise = lambda _: (
        calling("echo", value="x" * 100) if len(model.requests) <= rounds else "Done."
    )
    turn = await say(client, max_rounds=2000, context_size=6, prompts={"base": prompt})
    await client.trees.wait(turn.tree_id, timeout=rounds + 100)
    with Store(sqlite_db) as store:
        rows = list(store.log.rows())
    marks = [number for number, row in enumerate(rows) if row[3] == "usage.recorded"]
    early, late = (
        sum(len(row[-1]) for row in rows[marks[first] : marks[first + 25]])
        for first in (0, rounds - 25)
    )
    assert len(marks) == rounds + 1 and late < 1.05 * early
    # The prompt is in the tree's settings, and in each request that is stored whole.
    stored = b"".join(bytes(row[-1]) for row in rows)
    assert (
        stored.count(prompt.encode()) <= (3 if full else 2)
        and model.model.api_key.encode() not in stored
    )
