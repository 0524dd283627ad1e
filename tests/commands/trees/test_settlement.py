import asyncio

import pytest

from tasktrail import TreeFailed, drafts
from tests.support.expecting import refused
from tests.support.trees import call, calls_of, shape, user, words

WORK = call("expand", {"chains": [call("boom"), drafts.message("m"), call("echo", {"value": 2})]})


async def test_the_first_new_descendant_that_matches_settles(client):
    run = client.trees.run_tasks
    assert words([await run([user("not new"), WORK], "message", timeout=90)]) == "m"
    assert words([await run(WORK, ["error", "toolresult"], timeout=90)]) == "!exception"
    two = await run(WORK, lambda node: node.content.data == 2, timeout=90, throw_on_error=False)
    assert two.content.type == "toolresult"
    with pytest.raises(TreeFailed, match="ValueError: no") as caught:
        await run(WORK, "toolresult", timeout=90)
    assert words(caught.value.settlement.observed) == "boom m echo !exception"


async def test_other_work_in_the_tree_is_not_observed(engine, client):
    other = await client.trees.append([[call("hold")], [user("mine")]])
    settling = asyncio.create_task(
        client.trees.process_tasks_detailed(
            call("hold_a"), "toolresult", tree_id=other.tree_id, timeout=90
        )
    )
    await client.trees.watch(other.tree_id, other.position)
    await engine.settle()
    for view, value in zip(await calls_of(client, other.tree_id), ("theirs", "ours"), strict=True):
        await client.jobs.signal(view.job_id, "go", value)
        await engine.settle()
    settled = await settling
    assert (settled.status, words(settled.observed)) == ("matched", "ours")


async def test_a_timeout_or_an_abort_leaves_the_work_running_unless_asked(client):
    process, abort = client.trees.process_tasks_detailed, asyncio.Event()
    late = await process(call("hold"), "toolresult", timeout=0.01)
    assert (late.status, late.node, await shape(client, late.tree_id)) == ("timeout", None, "hold")
    with pytest.raises(TimeoutError, match="has matched"):
        await client.trees.run_tasks(call("hold"), "toolresult", timeout=0.01)

    abort.set()
    with pytest.raises(TreeFailed, match="aborted"):
        await client.trees.run_tasks(call("hold"), "toolresult", abort=abort)
    chain = [call("hold_a"), call("echo")]
    await process(chain, "return", abort=abort, cancel_rest=True, tree_id=late.tree_id)
    assert await shape(client, late.tree_id) == "hold hold_a{!cancelled} echo{!cancelled}"
    own = await process(chain, "return", abort=abort, cancel_rest=True)
    assert await shape(client, own.tree_id) == "hold_a{!cancelled} echo{!cancelled}"


async def test_a_wait_without_an_end_or_a_condition_is_refused(client):
    with refused("invalid", field="timeout"):
        await client.trees.run_tasks(WORK, "message")
    with refused("invalid", "toolresult", field="quit_condition"):
        await client.trees.run_tasks(WORK, "result", timeout=1)
    assert (await client.trees.list()).items == []
