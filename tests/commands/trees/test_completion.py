from tasktrail import drafts
from tests.support.expecting import everything, refused, status_of
from tests.support.trees import call, calls_of, final_shape, finished, shape, states, user, word


def echo(value):
    return call("echo", {"value": value})


def expand(chains, **more):
    return call("expand", {"chains": chains, **more})


async def job_of(client, tree_id, tool):
    return next(one.job_id for one in await calls_of(client, tree_id) if word(one.node) == tool)


async def release(engine, tree_id, tool, value="ok"):
    await engine.client.jobs.signal(await job_of(engine.client, tree_id, tool), "go", value)
    await engine.settle()


async def submitted(engine, chains, **options):
    appended = await engine.client.trees.append(chains, **options)
    await engine.settle()
    return appended


async def test_a_parent_finishes_only_after_both_of_its_parallel_chains(engine, client):
    chains = [
        [echo("fetched"), call("hold_a"), drafts.chain_end("analysis complete")],
        [call("hold_b"), drafts.chain_end("constraints checked")],
    ]
    for first, second in (("hold_a", "hold_b"), ("hold_b", "hold_a")):
        tree_id = (await submitted(engine, [expand(chains), call("boom")])).tree_id
        await release(engine, tree_id, first)
        assert await states(client, tree_id) == {
            "expand": "ended",
            "echo": "finished",
            first: "finished",
            second: "suspended",
            "boom": "pending",
        }
        assert not await client.trees.wait(tree_id, timeout=0)
        await release(engine, tree_id, second)
        assert await client.trees.wait(tree_id, timeout=0)
        assert await shape(client, tree_id) == (
            "expand{echo{fetched} hold_a{ok} return | hold_b{ok} return} boom{!exception}"
        )


async def test_subtasks_may_be_a_draft_a_chain_or_nothing(client):
    chains = [expand(user("a")), expand([user("b"), user("c")]), expand([]), expand([[], []])]
    assert await final_shape(client, chains) == "expand{a} expand{b c} expand expand"


async def test_both_branches_of_a_fork_run_and_hold_up_the_parent(engine, client):
    tree_id = (await submitted(engine, [expand([user("head"), call("hold_a")]), echo(1)])).tree_id
    head = (await client.trees.view(tree_id))[0][0].children[0][0].node
    await submitted(engine, call("hold_b"), tree_id=tree_id, after=head.id)
    await release(engine, tree_id, "hold_a")
    assert (await states(client, tree_id))["echo"] == "pending"
    await release(engine, tree_id, "hold_b")
    assert await shape(client, tree_id) == "expand{head<hold_b{ok}> hold_a{ok}} echo{1}"


async def test_finished_is_final_whatever_is_appended_below(engine, client):
    tree_id = await finished(client, echo("a"))
    result = (await client.trees.get(tree_id))[-1]
    await submitted(engine, call("hold"), tree_id=tree_id, after=result.id)
    await submitted(engine, call("boom"), tree_id=tree_id)
    assert await shape(client, tree_id) == "echo{a hold} boom{!exception}"
    assert await states(client, tree_id) == {
        "echo": "finished",
        "hold": "suspended",
        "boom": "finished",
    }


async def test_an_error_stops_a_chain_only_when_asked(client):
    chain = [call("boom"), echo(1), user("m"), echo(2)]
    assert await final_shape(client, chain) == "boom{!exception} echo{1} m echo{2}"
    stopped = "boom{!exception} echo{!skipped} m echo{!skipped}"
    assert await final_shape(client, chain, on_error="stop") == stopped
    nested = [expand([chain, [echo(3)]], on_error="stop"), echo(4)]
    assert await final_shape(client, nested) == f"expand{{{stopped} | echo{{3}}}} echo{{4}}"


async def test_cancelling_gives_each_open_call_one_error_and_no_entry_call(engine, client):
    chains = [expand([[call("hold_a"), echo(1)], [call("hold_b")]]), echo(2)]
    tree_id = (await submitted(engine, chains, entry_node="boom")).tree_id
    waiting = await job_of(client, tree_id, "hold_a")
    assert await client.trees.cancel(tree_id) == 4
    assert await client.trees.cancel(tree_id) == 0
    assert await client.trees.wait(tree_id, timeout=0)
    assert await status_of(client, waiting) == "cancelled"
    closed = "expand{hold_a{!cancelled} echo{!cancelled} | hold_b{!cancelled}} echo{!cancelled}"
    assert await shape(client, tree_id) == closed
    more = call("echo", {"value": "on"}, label=["no-entry"])
    assert await final_shape(client, more, tree_id=tree_id) == f"{closed[:-1]} echo{{on}}}}"


async def test_cancelling_one_call_or_its_job_lets_the_rest_go_on(engine, client):
    appended = await submitted(engine, [expand([call("hold_a"), echo(1)]), call("hold_b"), echo(2)])
    tree_id = appended.tree_id
    assert await client.trees.cancel(tree_id, appended.node_ids[0][0]) == 2
    await engine.settle()
    await client.jobs.cancel(await job_of(client, tree_id, "hold_b"))
    await engine.settle()
    assert await shape(client, tree_id) == (
        "expand{hold_a{!cancelled} echo{!cancelled}} hold_b{!cancelled} echo{2}"
    )
    with refused("invalid", "only a functioncall", field="node_id"):
        await client.trees.cancel(tree_id, (await client.trees.get(tree_id))[-1].id)


async def test_a_paused_tree_runs_nothing_until_it_is_resumed(engine, client):
    tree_id = (await submitted(engine, [call("hold"), echo(1)])).tree_id
    await client.trees.pause(tree_id)
    await submitted(engine, call("boom"), tree_id=tree_id)
    await release(engine, tree_id, "hold")
    await engine.restart()
    await engine.settle()
    assert (await engine.client.trees.info(tree_id)).paused
    assert await shape(engine.client, tree_id) == "hold echo boom"
    await engine.client.trees.resume(tree_id)
    await engine.settle()
    assert await shape(engine.client, tree_id) == "hold{ok} echo{1} boom{!exception}"


async def test_history_leads_from_a_result_back_to_the_append(engine, client):
    appended = await submitted(engine, [expand(echo(1))], tags={"customer": "7"})
    tree_id = appended.tree_id
    result = (await client.trees.get(tree_id))[-1]
    causes = await everything(client.audit.why, tree_id, result.id)
    assert [one.type for one in causes[:4]] == [
        "node.appended",
        "job.succeeded",
        "job.claimed",
        "job.spawned",
    ]
    assert (causes[-1].command, causes[-1].position) == ("tree.append", appended.position)
    events = await everything(client.audit.log, tree_id=tree_id)
    assert events == await everything(client.audit.log, tags={"customer": "7"})
    assert [one.type for one in events].count("job.succeeded") == 2
    then = await client.audit.show(tree_id, at=causes[1].position)
    assert (then.tree.status, list(then.open_calls.values())) == ("busy", ["ended", "started"])
    assert (await client.audit.show(tree_id)).tree == await client.trees.info(tree_id)
