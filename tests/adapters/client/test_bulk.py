import pytest

from tasktrail import App, Context, testing
from tasktrail.adapters.client import bulk
from tasktrail.domain import limits
from tests.support.expecting import everything, refused, spawned, status_of

app = App(sandbox=False)
A = {"group": "a"}


@app.job
async def broken(ctx: Context):
    raise ValueError("as always")


@app.job
async def waiting(ctx: Context):
    await ctx.wait_for_signal("ask", "go")


@app.job
async def family(ctx: Context):
    child = await ctx.spawn("waiting", key="child")
    await ctx.wait_for_dependencies("join", {"c": child.job_id}, failure_policy="all_settled")


@app.job
async def flaky(ctx: Context):
    await ctx.step("try", lambda step: 1 / len(mended))


mended = []


@pytest.fixture
async def engine(monkeypatch):
    monkeypatch.setattr(limits, "BULK_COMMANDS", 2)
    async with testing.engine(app) as running:
        yield running


async def statuses(client, job_ids):
    return [await status_of(client, one) for one in job_ids]


async def test_a_dry_run_names_what_a_cancel_then_takes_with_progress(engine, monkeypatch):
    client, seen = engine.client, []
    chosen = [await spawned(client, "unoffered", tags=A) for _ in range(5)]
    others = [await spawned(client, "unoffered"), await spawned(client, "waiting", tags=A)]
    await engine.settle()
    monkeypatch.setattr(limits, "PAGE_ITEMS", 2)

    planned = await client.jobs.cancel_many(status="queued", tags=A, dry_run=True)
    assert sorted(planned.changed) == sorted(chosen)
    assert await statuses(client, chosen) == ["queued"] * 5

    done = await client.jobs.cancel_many(
        status="queued", tags=A, progress=lambda *counts: seen.append(counts)
    )
    assert done == planned
    assert seen == [(0, 5), (2, 5), (4, 5), (5, 5)]
    assert await statuses(client, chosen + others) == ["cancelled"] * 5 + ["queued", "suspended"]


async def test_a_cancel_sets_none_of_the_selected_jobs_going(engine, monkeypatch):
    monkeypatch.setattr(limits, "BULK_COMMANDS", 1)
    client = engine.client
    parent = await spawned(client, "family")
    await spawned(client, "broken", dependencies={"p": parent}, failure_policy="all_settled")
    await engine.settle()
    assert len((await client.jobs.cancel_many(everything=True)).changed) == 3
    assert [one.status for one in (await client.jobs.list()).items] == ["cancelled"] * 3


async def test_a_job_that_has_left_the_status_since_the_listing_is_not_cancelled(
    engine, monkeypatch
):
    client, select = engine.client, bulk._select
    moved, stayed = [await spawned(client, "waiting", delay_s=delay) for delay in (1, 100)]

    async def select_and_let_time_pass(*arguments):
        selected = await select(*arguments)
        await engine.advance(1)
        return selected

    monkeypatch.setattr(bulk, "_select", select_and_let_time_pass)
    result = await client.jobs.cancel_many(status="blocked")
    assert (result.changed, result.skipped) == ([stayed], [moved])
    assert await status_of(client, moved) == "suspended"


async def test_retries_that_fail_at_once_are_not_retried_by_the_same_operation(engine):
    client = engine.client
    failed = [await spawned(client, "broken") for _ in range(5)]
    await client.jobs.cancel(cancelled := await spawned(client, "broken", delay_s=9))
    await engine.settle()
    assert (await client.jobs.retry_many(handler="broken")).changed == failed
    await engine.settle()
    jobs = await everything(client.jobs.list)
    assert [one.retry_of for one in jobs if one.retry_of] == failed
    assert (await client.jobs.retry_many(status="cancelled")).changed == [cancelled]


async def test_an_interrupted_retry_is_finished_by_a_repeat_and_keeps_dependencies(engine):
    mended.clear()
    failed = [await spawned(engine.client, "flaky")]
    for _ in range(4):
        failed.append(await spawned(engine.client, "flaky", dependencies={"last": failed[-1]}))
    await engine.settle()
    mended.append(True)

    def crash(done, total):
        if done:
            raise ConnectionError

    with pytest.raises(ConnectionError):
        await engine.client.jobs.retry_many(status="failed", progress=crash)
    await engine.restart()
    jobs = engine.client.jobs
    assert (await jobs.retry_many(status="failed")).changed == failed[2:]
    await engine.settle()
    assert [one.retry_of for one in (await jobs.list(status="succeeded")).items] == failed
    assert (await jobs.retry_many(status="failed", dry_run=True)).changed == []


async def test_pause_and_resume_count_only_the_jobs_that_they_change(engine):
    client = engine.client
    first, second = [await spawned(client, "broken", delay_s=1) for _ in range(2)]
    await client.jobs.pause(first)
    assert (await client.jobs.pause_many(waiting_for="delay")).changed == [second]
    await engine.advance(5)
    assert await statuses(client, [first, second]) == ["queued"] * 2
    assert (await client.jobs.resume_many(handler="broken")).changed == [first, second]
    await engine.settle()
    assert await statuses(client, [first, second]) == ["failed"] * 2


async def test_it_has_the_callers_rights_and_quota_and_goes_on_past_a_refusal(engine):
    alice, bob = engine.client_for("alice"), engine.client_for("bob")
    hers, his = await spawned(alice, "unoffered"), await spawned(bob, "unoffered")
    assert (await alice.jobs.pause_many(everything=True)) == bulk.BulkResult(changed=[hers])

    await engine.client.command("role.grant", principal="alice", role="auditor")
    result = await alice.jobs.cancel_many(everything=True)
    assert (result.changed, list(result.refused)) == ([hers], [his])
    assert "only bob or an admin" in result.refused[his]

    await engine.client.command("quota.set", owner="alice", live_jobs=0)
    assert "quota" in (await alice.jobs.retry_many(status="cancelled")).refused[hers]


async def test_an_empty_or_mistaken_filter_changes_nothing(engine):
    job_id = await spawned(engine.client, "unoffered")
    for options, field in [
        ({}, "everything"),
        ({"tags": {}, "handler": None, "roots": True}, "everything"),
        ({"everything": "no"}, "everything"),
        ({"handler": ""}, "handler"),
        ({"status": "queued", "tag": A}, "tag"),
        ({"status": "failed"}, "status"),
    ]:
        with refused("invalid", field=field):
            await engine.client.jobs.cancel_many(**options)
    with refused("invalid", "cancelled, failed", field="status"):
        await engine.client.jobs.retry_many(status="queued")
    assert await status_of(engine.client, job_id) == "queued"
