"""What is particular to LangGraph's adapter."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from tasktrail import NonRetryable, TasktrailError, connect_blocking
from tasktrail.adapters.client.threads import Threads
from tasktrail.adapters.frameworks.langgraph import running
from tasktrail.langgraph import TasktrailSaver, run_graph
from tasktrail.testing import Reply
from tests.support.expecting import ended, output_of, refused, retried, spawned
from tests.support.frameworks import langchain_model
from tests.support.stores import rows_of


class State(TypedDict):
    said: Annotated[list, operator.add]


def graph_of(node, **options):
    return StateGraph(State).add_node("node", node).add_edge(START, "node").compile(**options)


def count(state):
    return {"said": [len(state["said"])]}


def on(thread_id):
    return {"configurable": {"thread_id": thread_id}}


async def test_a_conversation_stores_each_message_once(start, model, where, db):
    def look() -> str:
        """Look around."""
        return "x" * 2_000

    client = (await start()).client
    agent = create_agent(langchain_model(*where), [look], checkpointer=TasktrailSaver(client))
    sizes = []
    for _ in range(12):
        model.script += [Reply(calls=[("look", {})]), "Fine."]
        state = await agent.ainvoke({"messages": [("user", "Look")]}, on("chat"))
        sizes.append(sum(len(row[4]) for row in rows_of(db).values()))
    assert sizes[-1] - sizes[-2] < 1.1 * (sizes[2] - sizes[1])
    cold = agent.copy({"checkpointer": TasktrailSaver(client)})
    assert (await cold.aget_state(on("chat"))).values == state and len(state["messages"]) == 48


async def test_history_and_forks_are_those_of_langgraphs_own_saver(start):
    async def story(saver):
        graph = graph_of(count, checkpointer=saver)
        for text in "ab":
            await graph.ainvoke({"said": [text, {"deep": [text, {1: 2.5}], "n": [1, 2]}]}, on(7))
        history = [one async for one in graph.aget_state_history(on(7))]
        fork = await graph.aupdate_state(history[3].config, {"said": ["fork"]})
        await graph.ainvoke({"said": ["c"]}, fork)
        return [(one.values, one.next) async for one in graph.aget_state_history(on(7))]

    assert await story(TasktrailSaver((await start()).client)) == await story(InMemorySaver())


async def test_two_processes_take_turns_on_one_thread_and_a_stranger_has_its_own(start):
    engine = await start()
    clients = [engine.client_for(name) for name in ("alice", "alice", "bob")]
    one, other, stranger = (graph_of(count, checkpointer=TasktrailSaver(c)) for c in clients)
    for graph in (one, other, one):
        state = await graph.ainvoke({"said": ["hi"]}, on("chat"))
    assert state["said"] == ["hi", 1, "hi", 3, "hi", 5]
    assert (await stranger.ainvoke({"said": ["hi"]}, on("chat")))["said"] == ["hi", 1]
    await asyncio.gather(*(graph.ainvoke({"said": ["both"]}, on("chat")) for graph in (one, other)))
    histories = [[s.values async for s in g.aget_state_history(on("chat"))] for g in (one, other)]
    assert histories[0] == histories[1] and len(histories[0]) == 15
    assert len([found async for found in stranger.checkpointer.alist(None)]) == 3


async def test_deleting_a_thread_erases_it_and_takes_the_role(start):
    engine = await start()
    alice = engine.client_for("alice")
    graph = graph_of(count, checkpointer=TasktrailSaver(alice, tags={"customer": "z"}))
    await graph.ainvoke({"said": ["secret"]}, on("chat"))
    await TasktrailSaver(alice).acopy_thread("chat", "copy")
    with refused("forbidden", "eraser"):
        await graph.checkpointer.adelete_thread("chat")
    await engine.client.command("role.grant", principal="alice", role="eraser")
    await graph.checkpointer.adelete_thread("chat")
    [left] = (await alice.threads.list()).items
    assert (left.name, left.tags) == ("copy", {"customer": "z"})
    assert (await graph.ainvoke({"said": ["new"]}, on("chat")))["said"] == ["new", 1]


def test_a_blocking_client_serves_a_graph_without_asyncio(processes, nats, sqlite_db):
    processes.serve(sqlite_db, nats)
    with connect_blocking(nats.url) as client:
        graph = graph_of(count, checkpointer=TasktrailSaver(client))
        graph.invoke({"said": ["a"]}, on("chat"))
        assert asyncio.run(graph.ainvoke({"said": ["b"]}, on("chat")))["said"] == ["a", 1, "b", 3]
        assert len(list(graph.get_state_history(on("chat"), limit=4))) == 4


async def test_an_async_client_serves_other_threads_and_says_so_on_its_own(start):
    graph = graph_of(count, checkpointer=TasktrailSaver((await start()).client))
    assert (await asyncio.to_thread(graph.invoke, {"said": []}, on("chat")))["said"] == [0]
    with refused("invalid", "use methods such as ainvoke"):
        graph.get_state(on("chat"))
    with refused("invalid", "works only inside a job"):
        await graph_of(count, checkpointer=TasktrailSaver()).ainvoke({"said": []}, on("chat"))


class Handle:
    pass


@pytest.mark.parametrize("serde", [None, JsonPlusSerializer(pickle_fallback=True)])
async def test_a_value_that_cannot_be_stored_is_named_and_never_pickled(start, serde):
    saver = TasktrailSaver((await start()).client, serde=serde)
    graph = graph_of(lambda state: {"said": [Handle()]}, checkpointer=saver)
    with pytest.raises(NonRetryable, match=r"'said' cannot be stored .* as its context"):
        await graph.ainvoke({"said": []}, on("chat"))


async def test_jobs_share_a_thread_and_a_plain_node_has_its_usage_recorded(
    app, start, model, where
):
    chat_model = langchain_model(*where)
    graph = graph_of(
        lambda state: {"said": [chat_model.invoke("Hi").content]}, checkpointer=InMemorySaver()
    )

    @app.job
    async def chat(ctx, text: str):
        return await run_graph(graph, {"said": [text]}, on("chat"))

    model.script += ["One.", "Two."]
    engine = await start()
    await output_of(engine.client, "chat", input="a")
    await engine.restart()
    assert await output_of(engine.client, "chat", input="b") == {"said": ["a", "One.", "b", "Two."]}
    assert (await engine.client.usage()).calls == 2
    outside = graph.copy({"checkpointer": TasktrailSaver(engine.client)})
    assert (await outside.aget_state(on("chat"))).values["said"][-1] == "Two."


async def test_a_step_that_is_lost_at_its_very_end_repeats_no_input_and_no_answer(
    app, start, monkeypatch
):
    """Each stretch fails once after the graph has stopped, which is what a crash there does."""
    inner = graph_of(lambda state: {"said": [interrupt("Sure?"), interrupt("Sure?")]})
    graph, go_on, failed = graph_of(inner), running._Run.go_on, set()

    async def fail_once(run, answers, step):
        outcome = await go_on(run, answers, step)
        if step.idempotency_key not in failed:
            failed.add(step.idempotency_key)
            raise RuntimeError("lost")
        return outcome

    monkeypatch.setattr(running._Run, "go_on", fail_once)

    @app.job
    async def chat(ctx):
        return (await run_graph(graph, {"said": ["in"]}))["said"]

    engine = await start()
    client, job_id = engine.client, await spawned(engine.client, "chat")
    for answer in ("yes", "no"):
        await engine.settle()
        job_id = (await client.jobs.retry(job_id)).job_id
        await engine.settle()
        [wait] = (await client.jobs.get(job_id)).waits
        assert (wait.name, wait.prompt) == ("resume", "Sure?")
        await client.jobs.answer(job_id, wait, answer)
    await engine.settle()
    assert (await retried(client, job_id)).output == ["in", "in", "yes", "no"]


async def test_the_functional_api_runs_as_a_job(app, start):
    runs = []

    @task
    def draft(topic):
        runs.append(topic)
        return f"On {topic}"

    @entrypoint()
    async def write(topic):
        return [await draft(topic), interrupt("Good?", response_schema=bool)]

    @app.job
    async def essay(ctx):
        return await run_graph(write, "otters")

    engine = await start()
    job_id = await spawned(engine.client, "essay")
    await engine.settle()
    with refused("invalid"):
        await engine.client.jobs.signal(job_id, "resume", "perhaps")
    await engine.client.jobs.signal(job_id, "resume", False)
    assert await engine.client.jobs.result(job_id, timeout=90) == ["On otters", False]
    assert runs == ["otters"]


async def test_a_static_breakpoint_is_refused(app, start):
    @app.job
    async def chat(ctx):
        await run_graph(graph_of(count, interrupt_before=["node"]), {"said": []})

    assert "call interrupt()" in (await ended((await start()).client, "chat")).error.message


async def test_a_steps_writes_share_the_append_of_its_checkpoint(start):
    client = (await start()).client
    await graph_of(count, checkpointer=TasktrailSaver(client)).ainvoke(
        {"said": []}, on("t"), durability="sync"
    )
    appends = (await client.audit.log(type="thread.appended")).items
    kinds = [["writes" in entry for entry in one.body["entries"]] for one in appends]
    assert kinds[-1] == [True, False] and sum(map(len, kinds)) == 5


async def test_writes_and_a_checkpoint_that_are_too_large_together_go_apart(start, monkeypatch):
    client, append = (await start()).client, Threads.append

    async def one_at_a_time(self, name, entries, **options):
        if len(entries) > 1:
            raise TasktrailError("too_large", "entries is too large")
        return await append(self, name, entries, **options)

    monkeypatch.setattr(Threads, "append", one_at_a_time)
    graph = graph_of(count, checkpointer=TasktrailSaver(client))
    await graph.ainvoke({"said": []}, on("t"), durability="sync")
    cold = graph_of(count, checkpointer=TasktrailSaver(client))
    assert (await cold.aget_state(on("t"))).values == {"said": [0]}
    assert len((await client.threads.read("t")).entries) == 5
