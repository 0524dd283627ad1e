import pytest

from tasktrail import App
from tasktrail.adapters.server.registry import ENDPOINTS
from tests.support.expecting import ended, everything, refused, spawned, status_of


@pytest.fixture
def app(app):
    @app.job
    async def idle(ctx):
        await ctx.wait_for_signal("go", "go")

    @app.job
    async def reach(ctx, job_id):
        await ctx.wait_for_dependencies("peek", {"it": job_id})

    return app


def readings(client):
    return [
        client.jobs.get,
        client.jobs.steps,
        client.audit.why,
        client.audit.show,
        lambda job_id: client.jobs.wait(job_id, timeout=0),
        lambda job_id: client.audit.log(job_id=job_id),
    ]


def changes(client):
    return [
        client.jobs.pause,
        client.jobs.resume,
        lambda job_id: client.jobs.signal(job_id, "s"),
        client.jobs.cancel,
    ]


async def test_what_a_stranger_may_not_see_does_not_exist(start):
    engine = await start()
    alice, bob = engine.client_for("alice"), engine.client_for("bob")
    job_id = await spawned(alice, "idle", tags={"t": "1"})
    for attempt in readings(bob) + changes(bob):
        with refused("not_found", f" '{job_id}'"):
            await attempt(job_id)
    with refused("not_found"):
        await bob.jobs.spawn("idle", dependencies={"it": job_id})
    with refused("not_found"):
        await bob.audit.why((await alice.audit.log()).items[0].position)
    assert (await bob.jobs.list()).items == (await bob.audit.log()).items == []
    assert (await bob.jobs.list(tags={"t": "1"}, stale=True)).items == []
    assert (await ended(bob, "reach", input=job_id)).error.code == "not_found"
    assert {event.owner for event in await everything(alice.audit.log)} == {"alice"}


async def test_a_team_shares_its_jobs_for_as_long_as_one_is_a_member(app, start):
    @app.job
    async def parent(ctx):
        return [ctx.owner, ctx.destination, (await ctx.spawn("idle", key="c")).job_id]

    engine = await start()
    alice, bob = engine.client_for("alice"), engine.client_for("bob")
    with refused("forbidden", "not a member", field="destination"):
        await alice.jobs.spawn("idle", destination="team:ops")
    for name in ("alice", "bob"):
        await engine.client.command("team.add_member", team="ops", principal=name)
    owner, destination, child = await bob.jobs.result(
        await spawned(alice, "parent", destination="team:ops")
    )
    assert owner == destination == (await bob.jobs.get(child)).owner == "team:ops"
    await bob.jobs.pause(child)
    private = await spawned(alice, "idle")
    assert (
        await ended(alice, "reach", input=private, destination="team:ops")
    ).error.code == "not_found"

    await engine.client.command("team.remove_member", team="ops", principal="alice")
    for attempt in readings(alice) + changes(alice):
        with refused("not_found"):
            await attempt(child)
    assert [job.job_id for job in (await alice.jobs.list(stale=True)).items] == [private]


async def test_an_auditor_reads_everything_and_changes_nothing(start):
    engine = await start()
    carol = engine.client_for("carol")
    job_id = await spawned(engine.client_for("alice"), "idle")
    for inspect in (
        carol.audit.head,
        carol.audit.verify,
        carol.projections.status,
        carol.projections.verify,
    ):
        with refused("forbidden", "auditor"):
            await inspect()
    await engine.client.command("role.grant", principal="carol", role="auditor")

    for read in readings(carol):
        assert await read(job_id)
    for change in changes(carol):
        with refused("forbidden"):
            await change(job_id)
    with refused("forbidden", "admin"):
        await carol.projections.rebuild()
    assert (await carol.audit.verify()).ok and (await carol.projections.verify()).ok

    await engine.client.command("role.revoke", principal="carol", role="auditor")
    with refused("not_found"):
        await carol.jobs.get(job_id, stale=True)


async def test_code_in_a_job_never_has_its_owners_roles(app, start):
    app.job(name="canceller")(lambda ctx, job_id: ctx.cancel(job_id))
    engine = await start()
    job_id = await spawned(engine.client_for("alice"), "idle")
    for handler in ("reach", "canceller"):
        assert (await ended(engine.client, handler, input=job_id)).error.code == "not_found"
    with refused("not_found", field="dependencies.it"):
        await engine.client.jobs.spawn("idle", dependencies={"it": job_id})
    assert (await engine.client.jobs.cancel(job_id)).status == "cancelled"


async def test_roles_are_for_admins_to_give_and_the_last_admin_stays(start):
    engine = await start()
    alice = engine.client_for("alice")
    for name, fields in {
        "role.grant": {"role": "admin"},
        "role.revoke": {"role": "admin"},
        "team.add_member": {"team": "ops"},
        "team.remove_member": {"team": "ops"},
    }.items():
        with refused("forbidden", "admin"):
            await alice.command(name, principal="alice", **fields)
    with refused("conflict", "last admin"):
        await engine.client.command("role.revoke", principal="local", role="admin")
    await engine.client.command("role.grant", principal="alice", role="worker")
    await engine.restart()
    own = {"principal": "alice", "roles": ["worker"], "teams": []}
    assert (await engine.client_for("alice").query("access.list"))["items"] == [own]
    assert len((await engine.client.query("access.list"))["items"]) == 2


SAMPLES = {
    "job_id": "j",
    "token": 1,
    "key": "k",
    "fingerprint": "f",
    "attempt": 1,
    "handler": "idle",
    "error": {"code": "c", "message": "m"},
    "children": [],
    "target_id": "j",
    "seconds": 1,
    "name": "n",
    "entry": 1,
    "worker_id": "w",
    "handlers": {},
    "send_id": "o",
    "chains": [],
    "text": "t",
    "model": "m",
    "node_id": "A" * 43,
    "tree_id": "t",
    "applies": True,
    "notes": [],
    "journal_end": 0,
    "pieces": [],
    "usage": {"key": "u", "model": "m"},
    "append_id": "a",
    "entries": [],
    "digest": "0" * 64,
}


async def test_every_worker_request_needs_the_worker_role(start):
    alice = (await start()).client_for("alice")
    names = ("lease.", "worker.", "handler.register", "tool.register")
    routes = [route for route, endpoint in ENDPOINTS.items() if endpoint.name.startswith(names)]
    routes.remove("query.worker.list")  # It is for auditors.
    assert len(routes) >= 18
    for route in routes:
        kind, _, name = route.partition(".")
        wanted = ENDPOINTS[route].message.model_fields
        fields = {field: SAMPLES[field] for field, info in wanted.items() if info.is_required()}
        if name == "lease.register_file":
            fields["data"] = ""
        with refused("forbidden", "worker role"):
            await getattr(alice, kind)(name, **fields)


async def test_a_handlers_callers_are_enforced_even_on_jobs_that_came_before_it(start):
    engine = await start()
    early = {name: await spawned(engine.client_for(name), "payroll") for name in ("alice", "bob")}
    deployed = App()
    deployed.job(name="payroll", callers=["alice", "team:hr"])(lambda ctx: "paid")
    deployed.job(name="proxy")(lambda ctx: ctx.spawn("payroll", key="p"))
    await engine.restart(deployed)
    bob = engine.client_for("bob")
    await engine.settle()
    assert await status_of(engine.client, early["alice"]) == "succeeded"
    assert (await bob.jobs.get(early["bob"])).error.code == "forbidden"

    with refused("forbidden", "not among the callers", field="handler"):
        await bob.jobs.spawn("payroll")
    assert (await ended(bob, "proxy")).error.code == "forbidden"
    assert (await bob.jobs.handlers(name="payroll")).items == []
    await engine.client.command("team.add_member", team="hr", principal="bob")
    assert (await ended(bob, "payroll")).output == "paid"
