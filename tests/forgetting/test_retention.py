"""Retention takes what has been idle for long enough, and nothing that is still needed."""

from tasktrail import projection
from tests.support.customers import AGENT, NOW, open_shop, tags_of
from tests.support.database import on_both_databases, on_log
from tests.support.expecting import ended, everything, refused, spawned
from tests.support.stores import assert_sound, erased, holding
from tests.support.tasks import DAY


async def inputs_left(client):
    return sorted(one.title for one in await everything(client.jobs.list) if one.title)


async def test_it_is_off_by_default_and_the_longest_policy_that_is_specific_applies(engine, client):
    await ended(client, "echo", title="plain")
    await ended(client, "echo", title="short", tags={"kind": "ping"})
    await ended(client, "echo", title="both", tags={"kind": "ping", "legal": "yes"})
    await ended(client, "reply", title="by handler")
    await engine.advance(400 * DAY)
    assert len(await inputs_left(client)) == 4
    await ended(client, "echo", title="new", tags={"kind": "ping"})

    for days, covers in [
        (500, {}),
        (1, {"tags": {"kind": "ping"}}),
        (900, {"tags": {"legal": "yes"}}),
    ]:
        await client.data.set_retention(days, **covers)
    by_handler = await client.data.set_retention(450, handler="reply")
    await engine.advance(0)
    assert await inputs_left(client) == ["both", "by handler", "new", "plain"]
    await engine.advance(51 * DAY)
    assert await inputs_left(client) == ["both", "plain"]
    await client.data.remove_retention(by_handler)
    assert sorted(one.days for one in await client.data.retention()) == [1, 500, 900]
    await engine.advance(51 * DAY)
    assert await inputs_left(client) == ["both"]
    assert all(one.retention for one in (await client.data.erasures()).items)
    for bad in ({"days": 0}, {"days": 1, "tags": {}}, {}):
        with refused("invalid"):
            await client.command("retention.set", **bad)


async def test_it_takes_nothing_that_is_live_needed_or_held(app, start):
    @app.job
    async def reader(ctx, job_id):
        results = await ctx.wait_for_dependencies("join", {"it": job_id})
        await ctx.wait_for_signal("go", "go")
        return results["it"].output

    @app.job
    async def leaver(ctx):
        await ctx.spawn("order", key="child", input="x", title="live child")

    engine = await start()
    client = engine.client
    needed = (await ended(client, "echo", input=7, title="needed")).job_id
    live = await spawned(client, "reader", input=needed, title="live")
    await ended(client, "leaver", title="ended parent")
    hold_id = await client.data.hold(
        job_id=(await ended(client, "echo", title="held")).job_id, reason="r"
    )
    await ended(client, "echo", title="idle")
    await client.data.set_retention(1)
    await engine.advance(2 * DAY)
    assert await inputs_left(client) == ["ended parent", "held", "live", "live child", "needed"]

    await client.jobs.signal(live, "go")
    assert await client.jobs.result(live, timeout=90) == 7
    await client.data.release(hold_id)
    await engine.advance(DAY / 2)
    assert await inputs_left(client) == ["ended parent", "live", "live child"]
    await engine.advance(DAY)
    assert await inputs_left(client) == ["ended parent", "live child"]
    await assert_sound(client)


@on_both_databases
async def test_usage_budgets_and_a_recurring_task_outlive_it(engine, client, model, db):
    await client.budgets.set(owner="local", tokens=10**6)
    model.script += ["One.", "Two."]
    for name in ("zelda", "yusuf"):
        said = {"key": name, "tags": tags_of(name), "timeout": 90}
        tree_id = (await client.trees.say(f"I am {name}", **said, **AGENT)).tree_id
    repeat = {"frequency": "daily", "time_of_day": "09:00", "count": 40}
    task = await client.tasks.create("n", "d", entrypoint="echo", repeat=repeat)
    usage, budgets = await client.usage_by("tags.customer"), await client.budgets.list()
    await client.data.set_retention(3)
    await engine.advance(35 * DAY)
    assert (await client.trees.list()).items == []
    assert (await client.usage(tree_id=tree_id)).calls == 1
    assert len(await everything(client.tasks.runs)) == 3
    assert len(await everything(client.tasks.instances, task.task_id)) == 4
    await assert_sound(client)

    # The task counts its 40 runs even when its state comes from what is left of its events.
    await engine._running.aclose()
    on_log(db, "DELETE FROM writer_checkpoint")
    await engine.restart()
    client = engine.client
    await client.projections.rebuild()
    assert (await client.usage_by("tags.customer"), await client.budgets.list()) == (usage, budgets)
    await engine.advance(6 * DAY)
    assert [run.instance_id for run in await everything(client.tasks.runs)] == [38, 39]
    await assert_sound(client)
    await engine.advance(4 * DAY)
    await engine.advance(4 * DAY)
    assert (await client.tasks.list()).items == []

    await erased(client, tags=tags_of("zelda"))
    assert holding(db, "zelda") == [] and (await client.usage()).calls == 1
    await assert_sound(client)


def count(event, rows):
    rows.set("spawned", rows.get("spawned", 0) + 1)


def uncount(event, rows):
    rows.set("spawned", rows.get("spawned") - 1)


async def totals(client):
    found = [await client.projections.rows(name) for name in ("hooked", "plain")]
    return [page.items[0].value for page in found]


@on_both_databases
async def test_a_projection_forgets_by_its_hook_or_else_keeps_its_totals(start, model):
    hooked = projection("job.succeeded", name="hooked", forget=uncount)(count)
    plain = projection("job.spawned", name="plain")(count)
    engine = await start(now=NOW, projections=[hooked, plain])
    client = engine.client
    for name in ("zelda", "yusuf", "yusuf"):
        await ended(client, "echo", tags=tags_of(name))
    await erased(client, tags=tags_of("zelda"))
    assert await totals(client) == [2, 2]

    await client.data.set_retention(1)
    await engine.advance(2 * DAY)
    await ended(client, "echo")
    assert await totals(client) == [1, 3] and len((await client.jobs.list()).items) == 1
    await assert_sound(client)
    await client.projections.rebuild()
    assert await totals(client) == [1, 3]

    # A server that was started without the projection still keeps what it reads.
    engine._options["projections"] = []
    await engine.restart()
    await engine.advance(2 * DAY)
    assert (await engine.client.jobs.list()).items == []
    engine._options["projections"] = [plain]
    await engine.restart()
    await engine.client.projections.rebuild(["plain"])
    assert (await engine.client.projections.rows("plain")).items[0].value == 3
    await erased(engine.client, tags=tags_of("yusuf"))
    assert (await engine.client.projections.rows("plain")).items[0].value == 1


async def test_a_whole_shop_is_retired_in_the_end(engine, client, model, db):
    await open_shop(engine, model)
    for task in (await client.tasks.list()).items:
        await client.tasks.cancel(task.task_id)
    for job in (await client.jobs.list(handler="order")).items:
        await client.jobs.cancel(job.job_id)
    await client.data.set_retention(30)
    await engine.advance(31 * DAY)
    await engine.advance(31 * DAY)
    kinds = {one.kind for one in (await client.data.space()).items}
    assert kinds == {"access", "forgetting", "handler", "inbound", "retention", "usage"}
    assert on_log(db, "SELECT count(*) FROM blobs") == [(0,)]
    await assert_sound(client)
