import orjson

from tasktrail import Retry
from tests.support.database import on_both_databases
from tests.support.expecting import ended, everything, refused, spawned
from tests.support.tasks import DAILY, DAY, MONDAY, created, runs_of
from tests.support.trees import call, user


def listed(writer, principal="local", **fields):
    return orjson.loads(orjson.dumps(writer.send("quota.list", principal, **fields)))


def quota_of(writer, owner):
    [found] = listed(writer, owner=owner)["items"]
    return {kind: tuple(use.values()) for kind, use in found.items() if kind != "owner"}


def spawn(writer, principal="alice", **fields):
    return writer.send("job.spawn", principal, handler="h", **fields)["job_id"]


@on_both_databases
def test_a_spawn_past_the_quota_is_refused_until_a_job_ends(writer):
    writer.send("quota.set", owner="alice", live_jobs=2)
    first, keyed = spawn(writer), spawn(writer, key="k")
    for checkpoint in (False, True):
        writer.writer.checkpoint(force=checkpoint)
        writer.restart()
        position = writer.writer.world.position
        with refused("overloaded", "alice uses 2 of its live_jobs quota of 2", reason="quota"):
            spawn(writer)
        assert writer.writer.world.position == position
    assert spawn(writer, key="k") == keyed
    spawn(writer, "bob")

    writer.send("job.cancel", job_id=first)
    spawn(writer)
    with refused("overloaded", reason="quota"):
        writer.send("job.retry", "alice", job_id=first)
    writer.send("quota.set", owner="alice", live_jobs=None)
    writer.send("job.retry", "alice", job_id=first)
    assert quota_of(writer, "alice")["live_jobs"] == (3, None)


def test_running_jobs_past_the_quota_stay_queued_and_let_others_pass(writer):
    writer.send("quota.set", owner="alice", running_jobs=1)
    one, two, three = (spawn(writer) for _ in range(3))
    bobs = spawn(writer, "bob")
    leases = writer.claim()
    assert [lease["job_id"] for lease in leases] == [one, bobs]
    assert writer.send("job.limit", "alice", job_id=two) == {"limit": "running_jobs"}
    writer.restart()
    assert writer.claim() == []
    writer.send("lease.sleep", **leases[0], key="nap", seconds=5)
    assert [lease["job_id"] for lease in writer.claim()] == [two]
    writer.send("quota.set", owner="alice", running_jobs=2)
    assert [lease["job_id"] for lease in writer.claim()] == [three]
    writer.send("quota.set", owner="alice", running_jobs=0)
    assert quota_of(writer, "alice")["running_jobs"] == (2, 0)


def test_a_batch_counts_against_each_childs_owner_and_is_refused_whole(writer):
    writer.send("team.add_member", team="ops", principal="alice")
    writer.send("quota.set", owner="team:ops", live_jobs=1)
    writer.send("quota.set", owner="alice", live_jobs=2)
    spawn(writer)
    [lease] = writer.claim()
    own, teams = {"handler": "h"}, {"handler": "h", "destination": "team:ops"}
    with refused("too_large", "team:ops uses 0", reason="quota"):
        writer.send("lease.spawn_children", **lease, key="k", children=[own, teams, teams])
    assert len(writer.events("job.spawned")) == 1
    for _ in range(2):
        writer.send("lease.spawn_children", **lease, key="k", children=[own, teams])
    assert len(writer.events("job.spawned")) == 3


def test_only_admins_set_quotas_and_each_caller_sees_its_own(writer):
    def seen_by(principal, **fields):
        return [one["owner"] for one in listed(writer, principal, **fields)["items"]]

    writer.send("team.add_member", team="ops", principal="alice")
    writer.send("quota.set", owner="bob", live_jobs=5)
    for _ in range(2):
        writer.send("quota.set", owner="bob", live_tasks=0)
    with refused("forbidden", "admin"):
        writer.send("quota.set", "bob", owner="bob", live_jobs=None)
    for field, value in [("live_jobs", -1), ("running_jobs", 1.5), ("owner", "Bob!")]:
        with refused("invalid", field=field):
            writer.send("quota.set", **{"owner": "bob", field: value})

    limits = {"live_jobs": (0, 5), "running_jobs": (0, None), "live_tasks": (0, 0)}
    assert (quota_of(writer, "bob"), len(writer.events("quota.set"))) == (limits, 2)
    assert (seen_by("alice"), seen_by("alice", owner="bob")) == (["alice", "team:ops"], [])
    page = listed(writer, limit=1)
    assert (page["items"][0]["owner"], seen_by("local", cursor=page["next"])) == ("bob", ["local"])


def test_trees_need_room_for_the_calls_that_they_start(writer):
    writer.send("tool.register", name="t")
    writer.send("quota.set", owner="local", live_jobs=1)
    for chains in ([[call("t")], [call("t")]], [[call("t"), call("t")]]):
        with refused("overloaded", "no room for 2 more", reason="quota"):
            writer.send("tree.append", chains=chains)
    assert writer.events("tree.created") == []
    chain = {"key": "k", "chains": [[call("t")]]}
    assert writer.send("tree.append", **chain) == writer.send("tree.append", **chain)
    writer.send("tree.append", chains=[[user("no call")]])
    with refused("overloaded", reason="quota"):
        writer.send("tree.say", text="hi", entry_node="t")


def test_calls_behind_an_open_one_take_up_room(writer):
    writer.send("tool.register", name="t")
    writer.send("quota.set", owner="local", live_jobs=3)
    tree_id = writer.send("tree.append", chains=[call("t"), call("t")])["tree_id"]
    [[last]] = writer.send("tree.append", tree_id=tree_id, chains=[call("t")])["node_ids"]
    writer.restart()
    with refused("overloaded", reason="quota"):
        writer.send("tree.append", tree_id=tree_id, chains=[call("t")])
    with refused("overloaded", reason="quota"):
        writer.send("tree.append", chains=[call("t")])
    writer.send("tree.append", tree_id=tree_id, chains=[user("no call")])
    writer.send("tree.cancel", tree_id=tree_id, node_id=last)
    writer.send("tree.append", tree_id=tree_id, chains=[call("t")])
    assert len(writer.events("tree.call_opened")) == 4


async def test_a_job_hears_of_a_full_quota_at_once_and_its_retry_policy_applies(app, start):
    app.tool(name="one")(lambda: 1)
    app.job(name="caller")(lambda ctx: ctx.call_tool("k", "one"))
    engine = await start()
    client = engine.client
    await client.command("quota.set", owner="local", live_jobs=2)
    filler = await spawned(client, "nobody")
    assert (await ended(client, "caller")).error.code == "too_large"

    patient = await spawned(client, "caller", retry=Retry(2))
    await engine.settle()
    sent, transport = [], client._connection._transport
    send = transport.send
    transport.send = lambda route, *rest: sent.append(route) or send(route, *rest)
    with refused("overloaded", reason="quota"):
        await client.jobs.spawn("nobody")
    assert sent == ["command.job.spawn"]
    await client.jobs.cancel(filler)
    await engine.advance(1)
    assert await client.jobs.result(patient, timeout=90) == 1


async def test_tasks_count_while_they_are_armed(start):
    client = (await start()).client
    await client.command("quota.set", owner="local", live_tasks=1)
    with refused("overloaded", "no room for 2 more", reason="quota"):
        await client.tasks.create_many([{"name": name, "description": "d"} for name in "ab"])
    assert await everything(client.tasks.list) == []
    first = await created(client, key="k", repeat=[DAILY])
    assert await created(client, key="k", repeat=[DAILY]) == first
    await client.tasks.edit(first, repeat=[DAILY | {"time_of_day": "10:00"}])
    await client.tasks.cancel(first)
    await created(client, repeat=[DAILY])
    with refused("overloaded", "live_tasks", reason="quota"):
        await client.tasks.edit(first, repeat=[DAILY])


async def test_a_task_that_fires_into_a_full_quota_is_skipped_and_goes_on(app, start):
    app.job(name="echo")(lambda ctx: None)
    engine = await start(now=MONDAY)
    client = engine.client
    daily = await created(client, repeat=[DAILY])
    listening = await created(client, trigger={"medium": "email", "judge": "none"})
    await client.command("quota.set", owner="local", live_jobs=0)
    await engine.advance(DAY)
    await client.tasks.receive("email", "1")
    with refused("overloaded", reason="quota"):
        await client.tasks.execute(daily)
    skips = [(await client.tasks.get(one)).last_skip.reason for one in (daily, listening)]
    assert (skips, await runs_of(client)) == (["quota", "quota"], [])

    await client.command("quota.set", owner="local", live_jobs=1)
    await engine.advance(DAY)
    assert [run.scheduled_for.day for run in await runs_of(client)] == [2]
    assert (await client.projections.verify()).ok
