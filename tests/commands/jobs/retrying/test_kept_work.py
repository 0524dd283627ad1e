import asyncio

from tasktrail import App, DependencyFailed, NonRetryable, Retry, SignalTimeout, StepFailed
from tests.support.database import on_both_databases
from tests.support.expecting import ended, everything, history, refused, retried, spawned, status_of
from tests.support.tasks import created, runs_of
from tests.support.trees import call


async def steps_of(client, job_id):
    return [(one.key, one.status, one.kept) for one in await everything(client.jobs.steps, job_id)]


@on_both_databases
async def test_a_retry_goes_on_from_the_failure_and_nothing_is_done_twice(app, start, world):
    large = "x" * 300_000

    @app.job
    async def order(ctx, input):
        at = await ctx.now("began")
        quote = await ctx.step("quote", world.effect("quote"), input=input)
        await ctx.send_once("mail", world.effect("mail"))
        await ctx.record_usage("quote", "m", input_tokens=7)
        await ctx.step("pay", world.effect("pay"))
        await ctx.step("ship", world.effect("ship"))
        return [at.isoformat(), quote == large]

    engine = await start()
    alice, began = engine.client_for("alice"), engine.now
    world.broken = {"pay", "ship"}
    first = await ended(alice, "order", input=large, tags={"t": "1"}, priority=3, key="k")
    await engine.advance(60)
    world.broken = {"ship"}
    second = await retried(alice, first.job_id)
    await engine.restart()
    world.broken, alice = set(), engine.client_for("alice")
    third = await retried(alice, second.job_id)

    assert third.output == [began.isoformat(), True]
    assert world.done == ["quote", "mail", "pay", "ship"]
    assert {len(keys) for keys in world.keys.values()} == {1}
    assert (await alice.usage()).input_tokens == 7
    assert [job.retry_of for job in (first, second, third)] == [None, first.job_id, second.job_id]
    assert (third.owner, third.tags, third.priority) == ("alice", {"t": "1"}, 3)
    assert await status_of(alice, first.job_id) == "failed"
    kept = [("quote", "completed", True), ("pay", "completed", True), ("ship", "completed", False)]
    assert await steps_of(alice, third.job_id) == kept
    assert (await engine.client.projections.verify()).ok and (await engine.client.audit.verify()).ok


async def test_from_step_runs_it_and_later_steps_again_under_the_same_keys(start, world):
    client = (await start()).client
    world.broken = {"d"}
    failed = await ended(client, "steps", input=list("abcd"))
    world.broken = set()
    assert (await retried(client, failed.job_id, from_step="b")).output == list("abcd")
    assert world.done == list("abcbcd")
    assert {len(keys) for keys in world.keys.values()} == {1}


async def test_usage_counts_again_for_each_step_that_runs_again(app, start, world):
    @app.job
    async def asker(ctx):
        async def ask(step):
            await ctx.record_usage("in b", "in b", input_tokens=1)

        await ctx.record_usage("first", "first", input_tokens=1)
        await ctx.step("a", world.effect("a"))
        await ctx.record_usage("after a", "after a", input_tokens=1)
        await ctx.step("b", ask)
        await ctx.record_usage("after b", "after b", input_tokens=1)
        await ctx.sleep("to be entered again", 0.001)
        world.require("end")

    async def calls_after(job):
        await engine.advance(1)
        assert await status_of(client, job.job_id) == "failed"
        figures = await client.tasks.aggregate("usage", group_by="model")
        return {one.group["model"]: one.value for one in figures}

    engine = await start()
    client, once = engine.client, {"first": 1, "after a": 1, "in b": 1, "after b": 1}
    world.broken = {"end"}
    job = await client.jobs.spawn("asker")
    assert await calls_after(job) == once
    for from_step in ("b", None):
        job = await client.jobs.retry(job.job_id, from_step=from_step)
        assert await calls_after(job) == once | {"in b": 2, "after b": 2}


@on_both_databases
async def test_succeeded_children_and_tool_calls_are_kept_and_failed_ones_go_on(app, start, world):
    @app.tool
    async def charge(ctx, card: str):
        await ctx.step("hold", world.effect(f"hold {card}"))
        return await ctx.step("take", world.effect(f"take {card}"))

    @app.job
    async def parent(ctx):
        await ctx.call_tool("first", "charge", {"card": "1"})
        children = [{"handler": "steps", "input": [f"{n}a", f"{n}b"]} for n in "xyz"]
        batch = await ctx.spawn_children("batch", children, max_concurrency=1)
        if any(result.error for result in await ctx.wait_for_batch(batch.batch_id)):
            raise NonRetryable("a child has failed")
        await ctx.call_tool("second", "charge", {"card": "2"})
        return batch.job_ids

    engine = await start()
    world.broken = {"yb", "take 2"}
    first = await ended(engine.client, "parent")
    _, x, y, z = await everything(engine.client.jobs.list, parent_id=first.job_id)
    world.broken = {"take 2"}
    second = await retried(engine.client, first.job_id)
    await engine.restart()
    world.broken = set()
    third = await retried(engine.client, second.job_id)

    in_order = ["hold 1", "take 1", "xa", "xb", "ya", "za", "zb", "yb", "hold 2", "take 2"]
    assert world.done == in_order
    assert third.output[::2] == [x.job_id, z.job_id]
    assert (await engine.client.jobs.get(third.output[1])).retry_of == y.job_id
    assert {len(keys) for keys in world.keys.values()} == {1}
    assert (await engine.client.projections.verify()).ok


async def test_a_child_that_is_asked_for_other_work_is_a_new_job(app, start, world):
    wanted = ["a", "b"]

    @app.job
    async def parent(ctx):
        child = await ctx.spawn("steps", key="child", input=wanted)
        await ctx.wait_for_dependencies("done", {"child": child.job_id})
        world.require("parent")

    client = (await start()).client
    world.broken = {"parent"}
    failed = await ended(client, "parent")
    world.broken, wanted[1] = set(), "c"
    assert (await retried(client, failed.job_id)).status == "succeeded"
    assert world.done == list("abac") and len(world.keys["a"]) == 2


async def test_a_child_that_was_retried_alone_is_found_by_its_parents_retry(app, start, world):
    @app.job
    async def parent(ctx):
        child = await ctx.spawn("steps", key="child", input=["a"])
        return (await ctx.wait_for_dependencies("done", {"it": child.job_id}))["it"].job_id

    client = (await start()).client
    world.broken = {"a"}
    failed = await ended(client, "parent")
    [child] = await everything(client.jobs.list, parent_id=failed.job_id)
    world.broken = set()
    mended = await retried(client, child.job_id)
    assert ((await retried(client, failed.job_id)).output, world.done) == (mended.job_id, ["a"])


async def test_live_children_and_trees_are_taken_over_and_cancelled_with_the_retry(
    app, start, world
):
    @app.tool
    async def idle(ctx):
        await ctx.wait_for_signal("for ever", "never")

    @app.job
    async def parent(ctx):
        await ctx.spawn("nobody", key="child")
        await ctx.trees.append("tree", [[call("idle")]])
        world.require("parent")
        await ctx.wait_for_signal("for ever", "never")

    engine = await start()
    client, world.broken = engine.client, {"parent"}
    failed = await ended(client, "parent")
    world.broken = set()
    retry = await client.jobs.retry(failed.job_id)
    await engine.settle()
    await client.jobs.cancel(retry.job_id)
    jobs = [(job.handler, job.status) for job in await everything(client.jobs.list)]
    cancelled = [(name, "cancelled") for name in ("nobody", "tool:idle", "parent")]
    assert jobs == [("parent", "failed"), *cancelled]


async def test_mishaps_that_a_kept_step_was_built_on_happen_as_before(app, start, world):
    @app.job
    async def careful(ctx):
        await ctx.step("begin", world.effect("begin"))
        troubles = []
        try:
            await ctx.step("risky", world.effect("risky"), retry=Retry(2))
        except StepFailed as error:
            troubles.append(str(error))
        try:
            child = await ctx.spawn("steps", key="child", input=["shaky"])
            await ctx.wait_for_dependencies("done", {"child": child.job_id})
        except DependencyFailed as error:
            troubles.append(str(error))
        try:
            await ctx.wait_for_signal("ask", "answer", timeout_s=5)
        except SignalTimeout:
            troubles.append("no answer")
        loser = await ctx.spawn("nobody", key="loser")
        await ctx.cancel(loser.job_id)
        await ctx.step("report", world.effect("report"), input=[troubles, loser.job_id])
        world.require("end")
        return len(troubles)

    engine = await start()
    client, world.broken = engine.client, {"risky", "shaky", "end"}
    first = await spawned(client, "careful")
    await engine.advance(10)
    world.broken = {"end"}
    second = await retried(client, first)
    third = await retried(client, second.job_id)
    assert (third.error.message, world.done) == (second.error.message, ["begin", "report"])
    assert "end is down" in third.error.message and len(await everything(client.jobs.list)) == 5
    assert ("risky", "failed", True) in await steps_of(client, third.job_id)
    assert (await client.projections.verify()).ok

    world.broken = set()
    fourth = await client.jobs.retry(third.job_id, from_step="report")
    await engine.advance(10)
    assert await client.jobs.result(fourth.job_id) == 1
    assert world.done[2:] == ["risky", "shaky", "report"]


async def test_an_approval_is_kept_once_acted_on_and_a_refusal_is_asked_again(app, start, world):
    @app.job
    async def refund(ctx):
        answer = await ctx.wait_for_signal("approve", "answer")
        if answer.payload == "no":
            raise NonRetryable("declined")
        child = await ctx.spawn("steps", key="pay", input=[f"pay {answer.payload}"])
        await ctx.wait_for_dependencies("paid", {"child": child.job_id})
        return answer.principal

    engine = await start()
    alice, world.broken = engine.client_for("alice"), {"pay 5"}
    job_id = await spawned(alice, "refund")
    for answer in ("no", "5"):
        await engine.settle()
        assert await status_of(alice, job_id) == "suspended"
        await alice.jobs.signal(job_id, "answer", answer)
        await engine.settle()
        if answer == "5":
            world.broken = set()
        job_id = (await engine.client.jobs.retry(job_id)).job_id
    assert (await alice.jobs.result(job_id, timeout=90), world.done) == ("alice", ["pay 5"])


async def test_a_tree_is_started_again_only_if_from_step_says_so(app, start, world):
    @app.tool
    async def send(ctx, name: str):
        return await ctx.send_once(name, world.effect(name))

    @app.job
    async def planner(ctx):
        chain = [call("send", {"name": name}) for name in ("mail", "fax")]
        tree = await ctx.trees.append("plan", [chain])
        if (await ctx.trees.wait("done", tree.tree_id)).content.type == "error":
            raise NonRetryable("the plan has failed")

    client = (await start()).client
    world.broken = {"fax"}
    first = await ended(client, "planner")
    world.broken = set()
    second = await retried(client, first.job_id)
    assert (second.status, world.done) == ("failed", ["mail"])
    third = await retried(client, second.job_id, from_step="plan")
    assert (third.status, world.done) == ("succeeded", ["mail", "mail", "fax"])


async def test_a_send_that_was_interrupted_stays_pending_in_the_retry(app, start):
    sent, began = [], asyncio.Event()

    async def send(step):
        sent.append("mail")
        began.set()
        await asyncio.Event().wait()

    app.job(name="sender")(lambda ctx: ctx.send_once("mail", send))
    client = (await start()).client
    job_id = await spawned(client, "sender")
    await began.wait()
    await client.jobs.cancel(job_id)
    second = await retried(client, job_id)
    [pending] = await everything(client.tasks.outbound)
    await client.command("outbound.settle", send_id=pending.send_id, output="it went")
    assert second.status == "failed"
    assert ((await retried(client, second.job_id)).output, sent) == ("it went", ["mail"])


async def test_the_job_of_a_run_keeps_the_runs_ledger_and_leaves_the_run_failed(app, start, world):
    @app.job
    async def nightly(ctx):
        await ctx.send_once("mail", world.effect("mail"))
        world.require("nightly")
        return ctx.run.run_key

    engine = await start()
    client, world.broken = engine.client, {"nightly"}
    await client.tasks.execute(await created(client, "nightly"))
    await engine.settle()
    [run], world.broken = await runs_of(client), set()
    assert ((await retried(client, run.job_id)).output, world.done) == (run.run_key, ["mail"])
    assert await runs_of(client) == [run]


async def test_a_job_whose_dependency_failed_waits_for_that_ones_retry(start, world):
    client = (await start()).client
    world.broken = {"a"}
    needed = await spawned(client, "steps", input=["a"])
    blocked = await ended(client, "steps", input=["b"], dependencies={"it": needed})
    again = await retried(client, blocked.job_id)
    assert again.error.code == "dependency_failed"
    world.broken = set()
    await client.jobs.retry(needed)
    assert ((await retried(client, again.job_id)).output, world.done) == (["b"], ["a", "b"])


async def test_a_retry_runs_on_the_code_that_is_deployed_now(start, world):
    engine = await start()
    world.broken = {"b"}
    failed = await ended(engine.client, "steps", input=["a", "b"])
    deployed = App()

    @deployed.job(version="2")
    async def steps(ctx, names):
        return [await ctx.step("a", world.effect("a")), "without b"]

    await engine.restart(deployed)
    job = await retried(engine.client, failed.job_id)
    assert (job.output, job.handler_version, world.done) == (["a", "without b"], "2", ["a"])


async def test_what_cannot_be_retried_is_refused_and_changes_nothing(app, start, world):
    app.tool(name="broken")(lambda: 1 / 0)
    app.job(name="caller")(lambda ctx: ctx.call_tool("k", "broken"))
    app.job(name="guarded", callers=["team:hr"])(lambda ctx: 1 / 0)
    engine = await start()
    admin, alice, bob, carol = map(engine.client_for, ("local", "alice", "bob", "carol"))
    await admin.command("role.grant", principal="carol", role="auditor")
    await admin.command("team.add_member", team="hr", principal="alice")
    world.broken = {"b"}
    failed = (await ended(alice, "steps", input=["a", "b"])).job_id
    guarded = (await ended(alice, "guarded")).job_id
    [tool] = await everything(alice.jobs.list, parent_id=(await ended(alice, "caller")).job_id)
    done, queued = (await ended(alice, "steps", input=[])).job_id, await spawned(alice, "nobody")
    await admin.command("team.remove_member", team="hr", principal="alice")
    head = await admin.audit.head()

    for client, job_id, from_step, code, saying in [
        (alice, "nope", None, "not_found", "nope"),
        (bob, failed, None, "not_found", failed),
        (carol, failed, None, "forbidden", "may read"),
        (alice, failed, "z", "not_found", "has no step 'z'"),
        (alice, done, None, "conflict", "is succeeded"),
        (alice, queued, None, "conflict", "is queued"),
        (alice, tool.job_id, None, "invalid", "serves a tool call"),
        (alice, guarded, None, "forbidden", "alice is not among the callers"),
        (admin, guarded, None, "forbidden", "alice is not among the callers"),
    ]:
        with refused(code, saying):
            await client.jobs.retry(job_id, from_step=from_step)
    assert await admin.audit.head() == head


async def test_a_job_is_retried_once_however_often_it_is_asked(start, world):
    client = (await start()).client
    world.broken = {"b"}
    failed = await ended(client, "steps", input=["a", "b"])
    one, other = await asyncio.gather(*(retried(client, failed.job_id) for _ in range(2)))
    assert one == other
    assert (await history(client, one.job_id))[:3] == ["spawned", "outcome_kept", "claimed"]
    with refused("conflict", f"followed by job {one.job_id}", reason="retried"):
        await client.jobs.retry(failed.job_id, from_step="a")


def test_a_worker_without_the_sdk_cannot_change_what_is_kept(writer):
    job_id, step = writer.spawn(), {"key": "s", "fingerprint": "f"}
    [lease] = writer.claim()
    writer.send("lease.complete_step", **lease, **step, output=1)
    writer.send("job.cancel", job_id=job_id)
    writer.send("job.retry", job_id=job_id)
    writer.writer.checkpoint(force=True)
    writer.restart()
    [claim] = writer.send("worker.claim", worker_id="w", handlers={"h": "1"})["jobs"]
    lease = {"job_id": claim["job_id"], "token": claim["token"]}
    assert (claim["first_id"], claim["journal_end"]) == (job_id, 2)

    writer.send("lease.complete_step", **lease, **step, output=2)
    with refused("conflict", "other input"):
        writer.send("lease.complete_step", **lease, key="s", fingerprint="g")
    assert len(writer.events("job.step_completed")) == 1
