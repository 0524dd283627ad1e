import pytest

from tasktrail import App, RateLimit, testing
from tests.commands.jobs.flow.conftest import START, started_after
from tests.support.bare_writer import BareWriter, expiry
from tests.support.expecting import refused, spawned, status_of

ONE_A_MINUTE = {"rate_key": "host", "rate_limit": RateLimit(1, 60)}


async def limit_on(engine, job_id):
    return (await engine.client.query("job.limit", job_id=job_id))["limit"]


async def test_no_period_has_more_starts_than_a_handler_allows_even_across_a_restart(engine):
    jobs = [await spawned(engine.client, "limited")]
    await engine.advance(50)
    jobs += [await spawned(engine.client_for(name), "limited") for name in ["alice"] * 4]
    other = await spawned(engine.client_for("alice"), "echo")
    assert await started_after(engine, *jobs, other) == [0, 50, None, None, None, 50]

    await engine.restart()
    assert await limit_on(engine, jobs[2]) == "handler_rate"
    await engine.advance(200)
    assert await started_after(engine, *jobs) == [0, 50, 60, 110, 120]
    [handler] = (await engine.client.jobs.handlers(name="limited")).items
    assert handler.rate_limit == RateLimit(2, 60)


async def test_a_re_entry_is_neither_counted_nor_held_back(engine):
    napping = await spawned(engine.client, "limited", input=5)
    await engine.advance(2)
    second, third = [await spawned(engine.client, "limited") for _ in range(2)]
    await engine.advance(10)
    assert await status_of(engine.client, napping) == "succeeded"
    assert await started_after(engine, second, third) == [2, None]


async def test_a_key_limits_one_owners_jobs_of_any_handler_and_no_others(engine):
    alice, bob = engine.client_for("alice"), engine.client_for("bob")
    first = await spawned(alice, "broken", **ONE_A_MINUTE)
    await engine.settle()
    held = await spawned(alice, "echo", priority=9, **ONE_A_MINUTE)
    others = [
        await spawned(alice, "echo"),
        await spawned(alice, "echo", **ONE_A_MINUTE | {"rate_key": "another"}),
        await spawned(bob, "echo", **ONE_A_MINUTE),
    ]
    retry = (await alice.jobs.retry(first)).job_id
    assert await started_after(engine, held, *others) == [None, 0, 0, 0]

    await engine.restart()
    assert await limit_on(engine, held) == "rate_key"
    await engine.advance(200)
    assert await started_after(engine, first, held, retry) == [0, 60, 120]


async def test_a_job_waits_for_every_limit_that_it_has(engine):
    both = {"concurrency_key": "host", **ONE_A_MINUTE, "rate_limit": RateLimit(1, 10)}
    jobs = [await spawned(engine.client, "limited", **both) for _ in range(4)]
    await engine.advance(200)
    assert await started_after(engine, *jobs) == [0, 10, 60, 70]


async def test_a_deploy_can_lift_a_handlers_limit(engine):
    jobs = [await spawned(engine.client, "limited") for _ in range(3)]
    await engine.advance(5)
    lifted = App(sandbox=False)
    lifted.job(name="limited", version="2")(lambda ctx: None)
    await engine.restart(lifted)
    assert await started_after(engine, *jobs) == [0, 0, 5]


async def test_a_tools_calls_are_limited_too():
    app = App(sandbox=False)

    @app.tool(rate_limit=RateLimit(1, 30))
    def search() -> str:
        return "found"

    @app.job
    async def research(ctx):
        return [await ctx.call_tool(key, "search", {}) for key in "ab"]

    async with testing.engine(app, now=START) as engine:
        await spawned(engine.client, "research")
        await engine.advance(100)
        calls = (await engine.client.jobs.list(handler="tool:search")).items
        assert await started_after(engine, *(one.job_id for one in calls)) == [0, 30]


async def test_retention_waits_for_a_place_and_an_erasure_takes_it_along(engine):
    client = engine.client
    await client.data.set_retention(1e-6, tags={"kept": "briefly"})
    rate = {"rate_key": "host", "rate_limit": RateLimit(1, 3 * 3600)}
    retired = await spawned(client, "echo", tags={"kept": "briefly"}, **rate)
    erased = await spawned(client, "echo", tags={"customer": "acme"}, **rate)
    last = await spawned(client, "echo", **rate)
    await engine.advance(2 * 3600)
    assert await started_after(engine, retired, erased) == [0, None]

    await engine.advance(2 * 3600)
    await client.data.erase(tags={"customer": "acme"}, reason="Request 1.")
    assert await started_after(engine, last) == [4 * 3600]
    await engine.restart()
    taken = (await engine.client.audit.log(type="rate.place_taken")).items
    assert [one.stream.split("/")[1] for one in taken] == [last]


def test_an_unconfirmed_first_claim_counts_since_the_handler_may_have_begun(sqlite_db):
    bare = BareWriter(sqlite_db)
    job_id = bare.spawn(rate_key="host", rate_limit={"starts": 1, "period_s": 60})
    [lease] = bare.claim()
    bare.batch(expiry(lease, reached_worker=False))
    assert bare.claim() == []
    bare.advance(60)
    [lease] = bare.claim()
    bare.batch(expiry(lease, reached_worker=True))
    assert [one["job_id"] for one in bare.claim()] == [job_id]
    bare.close()


async def test_a_bad_rate_limit_is_refused(engine):
    for options, field, saying in [
        ({"rate_key": "k"}, "rate_key", "needs a rate_limit"),
        ({"rate_limit": RateLimit(1, 1)}, "rate_limit", "needs a rate_key"),
        ({**ONE_A_MINUTE, "concurrency_key": "other"}, "rate_key", "on the handler"),
        ({"rate_key": "k", "rate_limit": {"starts": 0, "period_s": 1}}, "rate_limit.starts", "1"),
        ({"rate_key": "k", "rate_limit": {"starts": 1}}, "rate_limit.period_s", "required"),
    ]:
        with refused("invalid", saying, field=field):
            await engine.client.jobs.spawn("echo", **options)
    assert (await engine.client.jobs.list()).items == []
    with refused("invalid", field="rate_limit"):
        App().job(name="bad", rate_limit=10)(lambda ctx: None)
    with pytest.raises(ValueError, match="greater than or equal"):
        RateLimit(1, 0)
