"""What queries say of waits, rounds and versions: live, after a rebuild and after a restart."""

from tasktrail import App, testing
from tests.support.expecting import refused, spawned
from tests.support.manual_worker import claim_with


async def in_every_state(engine):
    """Yields once with the projections as they have grown, then rebuilt, then restarted."""
    yield
    assert (await engine.client.projections.verify()).ok
    await engine.client.projections.rebuild()
    yield
    await engine.restart()
    yield


async def started(client, handler="h", version="1", **options):
    await client.command("handler.register", name=handler, version=version)
    await spawned(client, handler, **options)
    return await claim_with(client, handler, version)


async def test_a_job_is_found_by_each_open_wait_and_a_sender_finds_only_their_own(start):
    engine = await start()
    lease = await started(engine.client, input="a secret")
    await lease.sleep("nap", 50)
    await lease.ask("carols", "veto", senders=["carol"], prompt="a secret")
    await lease.ask("bobs", senders=["bob"])
    await lease.ask("bobs second", senders=["bob"])
    await lease.ask("alices", "dropped", senders=["alice"])
    await lease.abandon("wait", "alices")
    await lease.suspend()

    async def found(principal, what):
        page = await engine.client_for(principal).jobs.list(waiting_for=what)
        return [[wait.key for wait in job.waits] for job in page.items]

    async for _ in in_every_state(engine):
        everything = [["nap", "carols", "bobs", "bobs second"]]
        for what in ("sleep", "signal", "veto", "go"):
            assert await found("local", what) == everything
        assert await found("bob", "signal") == [["bobs", "bobs second"]]
        for principal, what in [("local", "dropped"), ("bob", "veto"), ("bob", "sleep")]:
            assert await found(principal, what) == []
        with refused("not_found"):
            await engine.client_for("alice").jobs.get(lease.job_id)
        for principal in ("local", "bob"):
            jobs = engine.client_for(principal).jobs
            job = await jobs.get(lease.job_id)
            assert [job] == (await jobs.list(waiting_for="go")).items
            assert ("secret" in job.model_dump_json()) == (principal == "local")
        job = await engine.client.jobs.get(lease.job_id)
        assert job == await engine.client.jobs.wait(lease.job_id, timeout=0)


async def test_the_steps_are_those_of_the_present_round_with_their_inputs(start):
    engine = await start()
    first = await started(engine.client)
    for key in ("again", "gone"):
        await first("record_input", key=key, input="old")
        await first.step(key, "old")
    await first("continue", input="second")
    lease = await claim_with(engine.client)
    await lease.step("again", "new")
    await lease("record_input", key="slow", input={"n": 1})
    await lease.fail_step("flaky")
    await lease.abandon("step", "slow", "flaky")
    await lease("succeed")

    async for _ in in_every_state(engine):
        job = await engine.client.jobs.get(lease.job_id)
        assert (job.round, job.input) == (1, "second")
        steps = (await engine.client.jobs.steps(lease.job_id)).items
        assert [(step.key, step.status, step.input, step.output) for step in steps] == [
            ("again", "completed", None, "new"),
            ("flaky", "abandoned", None, None),
            ("slow", "abandoned", {"n": 1}, None),
        ]


async def test_the_version_that_judges_is_the_newest_or_the_one_rolled_back_to(start):
    engine = await start()
    for command, name in [("handler.register", "h"), ("tool.register", "t")]:
        await engine.client.command(command, name=name, version="1")
        await engine.client.command(command, name=name, version="2", callers=["alice"])
        await engine.client.command(command, name=name, version="1", description="Edited")

    async def judging():
        handlers = (await engine.client.jobs.handlers(name="h")).items
        tools = await engine.client.tools.list()
        return (
            [one.version for one in handlers if one.current],
            [one.version for one in tools if one.name == "t"],
            "t" in [one.name for one in await engine.client_for("bob").tools.list()],
        )

    async for _ in in_every_state(engine):
        assert await judging() == (["2"], ["2"], False)
    for name in ("h", "tool:t"):
        await engine.client.jobs.roll_back(name, "1")
    await engine.client.command("tool.register", name="t", version="2", callers=["carol"])
    async for _ in in_every_state(engine):
        assert await judging() == (["1"], ["1"], True)


async def test_a_deploy_strands_the_jobs_of_the_old_version_until_they_are_moved(app):
    async def approval(ctx):
        return (await ctx.wait_for_signal("ask", "go")).payload

    async def counts(client):
        handlers = (await client.jobs.handlers(name="approval")).items
        return {one.version: (one.workers, one.live_jobs, one.stranded_jobs) for one in handlers}

    app.job(approval)
    newer = App()
    newer.job(version="2")(approval)
    async with testing.engine(app) as engine:
        alices = await spawned(engine.client_for("alice"), "approval")
        others = [await spawned(engine.client, "approval") for _ in range(2)]
        await engine.settle()
        assert await counts(engine.client) == {"1": (1, 3, 0)}

        await engine.restart(newer)
        client = engine.client
        await client.jobs.signal(alices, "go", "yes")
        await client.jobs.cancel(others[0])
        assert await counts(client) == {"1": (0, 2, 2), "2": (1, 0, 0)}
        assert await counts(engine.client_for("alice")) == {"1": (0, 1, 1), "2": (1, 0, 0)}

        assert await client.jobs.move(alices, to_version="2") == 1
        assert await client.jobs.result(alices, timeout=90) == "yes"
        assert await client.jobs.move(handler="approval", version="1", to_version="2") == 1
        assert await counts(client) == {"1": (0, 0, 0), "2": (1, 1, 0)}
        assert (await client.projections.verify()).ok
