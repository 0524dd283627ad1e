import asyncio

import pytest

from tasktrail import DependencyFailed, TasktrailError
from tasktrail.domain import limits
from tests.support.expecting import ended, history, output_of, refused, spawned, status_of


@pytest.fixture
def app(app):
    @app.job
    async def gate(ctx):
        order = (await ctx.wait_for_signal("end", "end")).payload
        if order == "fail":
            raise ValueError("told to")
        return order

    @app.job
    async def dependant(ctx):
        return {alias: result.status for alias, result in ctx.dependencies.items()}

    @app.job
    async def waiter(ctx, join):
        try:
            results = await ctx.wait_for_dependencies("join", **join)
        except DependencyFailed as failure:
            return f"{failure.alias} {failure.result.status}"
        return {alias: result.status for alias, result in results.items()}

    return app


async def end(engine, job_id, how):
    if how == "cancel":
        await engine.client.jobs.cancel(job_id)
    else:
        await engine.client.jobs.signal(job_id, "end", how)
    await engine.settle()


OK, FAILED, CANCELLED = "succeeded", "failed", "cancelled"

# condition, policy, how the jobs end in order, how many ends it takes, the results or the culprit
JOINS = [
    ("all", "require_success", "c:ok a:ok b:ok", 3, {"a": OK, "b": OK, "c": OK}),
    ("all", "require_success", "c:ok b:fail a:cancel", 2, "b failed"),
    ("all", "require_success", "b:cancel a:fail c:ok", 1, "b cancelled"),
    ("all", "all_settled", "c:fail b:cancel a:ok", 3, {"a": OK, "b": CANCELLED, "c": FAILED}),
    ("any", "require_success", "a:fail c:ok b:ok", 2, {"c": OK}),
    ("any", "require_success", "c:fail a:cancel b:fail", 3, "b failed"),
    ("any", "all_settled", "b:fail a:ok c:ok", 1, {"b": FAILED}),
]


async def test_the_four_joins_at_spawn_and_in_a_wait_before_and_after_the_ends(start):
    engine = await start()
    client = engine.client
    for condition, policy, endings, needed, expected in JOINS:
        gates = {alias: await spawned(client, "gate") for alias in "abc"}
        join = {"dependencies": gates, "condition": condition, "failure_policy": policy}
        early = (
            await spawned(client, "dependant", **join),
            await spawned(client, "waiter", input=join),
        )
        await engine.settle()
        for count, ending in enumerate(endings.split()):
            statuses = [await status_of(client, job_id) for job_id in early]
            assert (statuses == ["blocked", "suspended"]) == (count < needed), (endings, count)
            assert await status_of(client, gates[ending[0]]) == "suspended"
            await end(engine, gates[ending[0]], ending[2:])
        late = (
            await spawned(client, "dependant", **join),
            await spawned(client, "waiter", input=join),
        )

        for dependant, waiter in (early, late):
            assert repr(await client.jobs.result(waiter)) == repr(expected), endings
            job = await client.jobs.wait(dependant)
            if isinstance(expected, str):
                assert (
                    job.error.code == "dependency_failed"
                    and gates[expected[0]] in job.error.message
                )
                assert job.started_at is None
            else:
                assert job.output == expected
        assert "suspended" not in await history(client, late[1])


async def test_results_are_frozen_when_the_join_resolves(app, start):
    @app.job
    async def racer(ctx, gates):
        first = await ctx.wait_for_dependencies("race", gates, condition="any")
        await ctx.sleep("later", 10)
        return {
            alias: (result.job_id, result.output, result.error) for alias, result in first.items()
        }

    engine = await start()
    gates = {alias: await spawned(engine.client, "gate") for alias in "ab"}
    job_id = await spawned(engine.client, "racer", input=gates)
    await end(engine, gates["b"], "won")
    await end(engine, gates["a"], "lost")
    await engine.restart()
    await engine.advance(10)
    assert await engine.client.jobs.result(job_id) == {"b": [gates["b"], "won", None]}


async def test_an_open_join_survives_a_restart(start):
    engine = await start()
    gates = {alias: await spawned(engine.client, "gate") for alias in "ab"}
    job_id = await spawned(engine.client, "dependant", dependencies=gates)
    await end(engine, gates["a"], "ok")
    await engine.restart()
    waiting = (await engine.client.jobs.get(job_id)).waiting_for
    assert (waiting.kind, waiting.dependencies, waiting.condition) == ("dependencies", gates, "all")
    await end(engine, gates["b"], "ok")
    assert await engine.client.jobs.result(job_id) == {"a": OK, "b": OK}


async def test_all_of_nothing_resolves_and_one_job_may_have_two_aliases(start):
    engine = await start()
    assert await output_of(engine.client, "waiter", input={"dependencies": {}}) == {}
    gate = await spawned(engine.client, "gate")
    twice = await spawned(engine.client, "waiter", input={"dependencies": {"y": gate, "x": gate}})
    await end(engine, gate, "ok")
    assert list(await engine.client.jobs.result(twice)) == ["y", "x"]


async def test_an_uncaught_failed_join_fails_the_job(app, start):
    @app.job
    async def careless(ctx, gate):
        await ctx.wait_for_dependencies("join", {"gate": gate})

    engine = await start()
    gate = await spawned(engine.client, "gate")
    await end(engine, gate, "fail")
    error = (await ended(engine.client, "careless", input=gate)).error
    assert error.code == "dependency_failed" and "told to" in error.message


async def test_bad_joins_are_refused(start):
    engine = await start()
    client = engine.client
    with refused("not_found", "no job 'nope'", field="dependencies.a"):
        await client.jobs.spawn("dependant", dependencies={"a": "nope"})
    with refused("invalid", "'any' needs at least one"):
        await client.jobs.spawn("dependant", condition="any")
    with refused("too_large", field="dependencies"):
        await client.jobs.spawn(
            "dependant", dependencies={str(n): "x" for n in range(limits.JOIN_SIZE + 1)}
        )
    job = await ended(client, "waiter", input={"dependencies": {}, "condition": "any"})
    assert job.error.code == "invalid"


@pytest.mark.parametrize("length", [0, 1, 5])
async def test_a_cycle_of_any_length_is_refused(app, start, length):
    @app.job
    async def closer(ctx):
        last = (await ctx.wait_for_signal("who", "who")).payload
        try:
            await ctx.wait_for_dependencies("close", {"last": last})
        except TasktrailError as error:
            return error.reason

    client = (await start()).client
    first = last = await spawned(client, "closer")
    for _ in range(length):
        last = await spawned(client, "dependant", dependencies={"before": last})
    await client.jobs.signal(first, "who", last)
    assert await client.jobs.result(first) == "cycle"
    assert (await client.jobs.wait(last)).status == OK


async def test_a_wait_key_with_other_arguments_is_a_conflict(app, start):
    @app.job
    async def careless(ctx):
        await ctx.wait_for_dependencies("k", {})
        await ctx.wait_for_dependencies("k", {}, failure_policy="all_settled")

    error = (await ended((await start()).client, "careless")).error
    assert error.code == "conflict" and "wait key 'k'" in error.message


async def test_a_wide_join_gives_its_results_in_the_order_asked(app, start):
    app.job(name="double")(lambda ctx, n: 2 * n)

    @app.job
    async def fan_out(ctx, width):
        children = await asyncio.gather(
            *(ctx.spawn("double", key=str(n), input=n) for n in range(width))
        )
        results = await ctx.wait_for_dependencies(
            "all", {c.key: c.job_id for c in reversed(children)}
        )
        return [result.output for result in results.values()]

    client = (await start()).client
    assert await output_of(client, "fan_out", input=1200) == list(range(2398, -1, -2))
