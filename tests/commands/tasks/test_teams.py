import pytest

from tests.support.database import on_both_databases
from tests.support.expecting import everything, refused
from tests.support.tasks import DAILY, DAY, created, result_of, runs_of, slots_of

OPS = {"destination": "team:ops"}


@pytest.fixture
async def engine(app, engine):
    for member in ("alice", "bob"):
        await engine.client.command("team.add_member", team="ops", principal=member)
    return engine


@on_both_databases
async def test_someone_who_has_left_can_neither_read_nor_change_nor_fire(engine, client):
    alice, bob = engine.client_for("alice"), engine.client_for("bob")
    daily = await created(alice, "hold", repeat=DAILY, **OPS)
    triggered = await created(alice, trigger={"medium": "email"}, **OPS)
    own = await created(alice)
    run = await alice.tasks.execute(daily)
    [candidate] = await alice.tasks.receive("email", "m1")
    assert await bob.tasks.receive("email", "m1") == [candidate]
    assert [one.value for one in await alice.tasks.aggregate("task")] == [3]

    await client.command("team.remove_member", team="ops", principal="alice")
    tasks = alice.tasks
    for method in (
        *(tasks.get, tasks.instances, tasks.preview, tasks.edit, tasks.execute, tasks.pause),
        *(tasks.resume, tasks.cancel, tasks.delete, tasks.open_review, alice.audit.show),
    ):
        with refused("not_found"):
            await method(daily)
    for method in (run.get, run.wait, run.pause, run.resume, run.stop):
        with refused("not_found"):
            await method()
    with refused("forbidden", field="destination"):
        await created(alice, **OPS)
    assert [one.task_id for one in await everything(tasks.list)] == [own]
    assert await runs_of(alice) == await everything(tasks.activations) == []
    assert [one.value for one in await tasks.aggregate("run")] == [0]
    assert await tasks.receive("email", "m1") == await tasks.receive("email", "m2") == []

    # What she wrote does not go on acting in her name, until a member takes it over.
    with refused("stale", reason="destination_membership_revoked"):
        await bob.tasks.execute(triggered, trigger_attempt_token=candidate.trigger_attempt_token)
    assert await bob.tasks.receive("email", "m3") == []
    await engine.advance(DAY)
    for task_id in (daily, triggered):
        assert (await bob.tasks.get(task_id)).last_skip.reason == "destination_membership_revoked"
    await bob.tasks.edit(daily)
    await engine.advance(DAY)
    assert await slots_of(bob, daily) == ["2 09:00"]


async def test_what_a_run_creates_inherits_its_destination(app, engine):
    @app.job
    async def plan(ctx):
        made = await ctx.tasks.create("follow-up", "later", "d", entrypoint="echo", key="own")
        await ctx.sleep("re-entry", 1)
        await ctx.tasks.edit("rename", made.task_id, name="renamed", entrypoint=None)
        return [ctx.destination, (await ctx.tasks.get(key="own")).destination]

    await engine.restart()
    alice = engine.client_for("alice")
    run = await alice.tasks.execute(await created(alice, "plan", tags={"a": "b"}, **OPS))
    await engine.advance(1)
    assert await run.result() == ["team:ops", "team:ops"]
    made = await engine.client_for("bob").tasks.get(key="own", **OPS)
    assert (made.name, made.entrypoint, made.tags) == ("renamed", None, {"a": "b"})


async def test_an_auditor_reads_but_does_not_steer_and_an_admin_lends_no_rights(app, engine):
    app.job(name="payroll", callers=["local"])(lambda ctx: "paid")
    await engine.restart()
    client, alice, carol = map(engine.client_for, ("local", "alice", "carol"))
    await client.command("role.grant", principal="carol", role="auditor")
    task_id = await created(alice, input=1)
    assert (await carol.tasks.get(task_id)).owner == "alice"
    with refused("forbidden"):
        await carol.tasks.execute(task_id)
    with refused("forbidden", "alice is not among the callers"):
        await client.tasks.edit(task_id, entrypoint="payroll")
    assert await result_of(client, task_id) == 1

    await created(alice, trigger={"medium": "m", "judge": "payroll"})
    await alice.tasks.receive("m", "r")
    [judge] = await everything(alice.jobs.list, handler="payroll")
    assert judge.error.code == "forbidden"


async def test_a_teammate_borrows_no_rights_and_reads_no_restricted_answer(app, engine):
    @app.tool(callers=["alice"])
    def private(ctx):
        return ctx.create_subtasks_result(ctx.message("the salary", acl=["alice"]))

    await engine.restart()
    alice, bob = engine.client_for("alice"), engine.client_for("bob")
    task_id = await created(alice, None, entry_node="private", **OPS)
    assert await result_of(alice, task_id) == "the salary"
    [run] = await runs_of(bob)
    assert "salary" not in repr([run, await bob.tasks.instances(task_id)])
    with refused("not_found"):
        await bob.tasks.run(run.run_key).result()
    with refused("forbidden", field="entry_node"):
        await bob.tasks.edit_instance(task_id, 1, description="bob's words")
    await engine.client.command("team.remove_member", team="ops", principal="alice")
    with refused("stale", reason="destination_membership_revoked"):
        await bob.tasks.execute(task_id)
    with refused("forbidden", "bob is not among the callers"):
        await bob.tasks.edit(task_id)
