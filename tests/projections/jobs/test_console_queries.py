"""The queries that draw a graph and a chart, and those that list in the console's order."""

from datetime import timedelta

from tasktrail import NonRetryable
from tests.support.expecting import ended, everything, refused, spawned
from tests.support.tasks import MONDAY, created
from tests.support.trees import call, user


async def test_a_graph_tells_ownership_from_dependency_now_and_earlier(app, start):
    @app.job
    async def parent(ctx, outsider):
        first = (await ctx.spawn("leaf", key="first")).job_id
        second = await ctx.spawn("absent", key="second", dependencies={"a": first, "b": outsider})
        await ctx.wait_for_dependencies("join", {"second": second.job_id})

    @app.job
    async def leaf(ctx):
        return None

    engine = await start()
    client = engine.client
    outsider = (await ended(client, "leaf", key="outsider")).job_id
    job_id = await spawned(client, "parent", key="parent", input=outsider)
    await engine.settle()

    async def drawn(**fields):
        graph = await client.query("job.graph", job_id=job_id, **fields)
        jobs = [graph["job"], *graph["items"], *graph["others"]]
        key = {job["job_id"]: job["key"] for job in jobs}
        return {
            job["key"]: (job["status"], key.get(job["parent_id"]), *map(key.get, job["depends_on"]))
            for job in jobs
        }

    assert await drawn() == {
        "parent": ("suspended", None, "second"),
        "first": ("succeeded", "parent"),
        "second": ("queued", "parent", "first", "outsider"),
        "outsider": ("succeeded", None),
    }
    spawns = await everything(client.audit.log, job_id=job_id, type="job.spawned")
    then = await drawn(position=spawns[1].position)
    assert then == {"parent": ("running", None), "first": ("queued", "parent")}
    page = await client.query("job.graph", job_id=job_id, limit=1)
    assert page["counts"] == {"succeeded": 1, "queued": 1}
    assert "second" in await drawn(cursor=page["next"]) and "second" not in await drawn(limit=1)
    assert "second" not in await drawn(status="succeeded")


async def test_a_job_a_tree_and_a_task_are_shown_at_every_position(app, start):
    app.tool(name="t")(lambda: 1)

    @app.job
    async def echo(ctx):
        await ctx.trees.append("tree", call("t"))
        return await ctx.step("s", lambda step: 1)

    engine = await start()
    client = engine.client
    task_id = await created(client)
    await client.tasks.execute(task_id)
    await engine.settle()
    await client.tasks.delete(task_id)
    kinds = set()
    for event in await everything(client.audit.log):
        kind, _, id = event.stream.partition("/")
        if kind in ("job", "tree", "task"):
            kinds.add(kind)
            assert (await client.query("audit.show", id=id, position=event.position))[kind][
                "status"
            ]
    assert len(kinds) == 3


async def test_stats_count_live_jobs_and_each_end_in_its_period(app, start):
    @app.job
    async def work(ctx, fails):
        if fails:
            raise NonRetryable("no")

    engine = await start(now=MONDAY)
    alice = engine.client_for("alice")
    for fails, then_s in ((False, 60), (False, 59), (True, 61), (False, 0)):
        await ended(alice, "work", input=fails)
        await engine.advance(then_s)
    await alice.jobs.cancel(await spawned(alice, "absent"))
    await spawned(alice, "absent")
    await spawned(engine.client_for("bob"), "absent")

    stats = await alice.query("job.stats", period_s=60, periods=3)
    assert stats["live"] == {"blocked": 0, "queued": 1, "running": 0, "suspended": 0}
    assert [(one.pop("start")[11:16], *one.values()) for one in stats["periods"]] == [
        ("00:01", 1, 1, 0),
        ("00:02", 0, 0, 0),
        ("00:03", 1, 0, 1),
    ]
    assert (await engine.client.query("job.stats"))["live"]["queued"] == 2


async def test_activations_by_due_time_and_top_level_jobs_and_newest_nodes(app, start):
    app.tool(name="t")(lambda: 1)
    client = (await start(now=MONDAY)).client
    late, soon, middle = [
        await created(client, schedule={"start_at": MONDAY + timedelta(days=days)})
        for days in (3, 1, 2)
    ]
    await created(client, trigger={"medium": "email"})
    due = await everything(client.tasks.activations, soonest=True, limit=2)
    assert [one.task_id for one in due] == [soon, middle, late]
    with refused("invalid", "not both"):
        await client.tasks.activations(soonest=True, newest_first=True)

    tree_id = (await client.trees.append([user("a"), call("t")])).tree_id
    await client.trees.wait(tree_id, timeout=90)
    job_id = await spawned(client, "absent")
    assert [one["job_id"] for one in (await client.query("job.list", roots=True))["items"]] == [
        job_id
    ]
    newest = await client.query("tree.view", tree_id=tree_id, newest_first=True, limit=2)
    assert [one["node"]["content"]["type"] for one in newest["items"]] == [
        "toolresult",
        "functioncall",
    ]
