from datetime import UTC, datetime

import pytest

from tasktrail import App, Context, RateLimit, testing

START = datetime(2027, 3, 1, tzinfo=UTC)

app = App(sandbox=False)


@app.job
async def echo(ctx: Context, input=None):
    return input


@app.job
async def broken(ctx: Context, input=None):
    raise ValueError(input)


@app.job(rate_limit=RateLimit(2, 60))
async def limited(ctx: Context, naps: int = 0):
    for nap in range(naps):
        await ctx.sleep(f"nap-{nap}", 1)


@app.job
async def parent(ctx: Context, options: dict):
    child = await ctx.spawn("echo", key="child", **options)
    await ctx.wait_for_dependencies("join", {"child": child.job_id})
    return child.status


@app.job
async def batch(ctx: Context, children: list[dict]):
    made = await ctx.spawn_children("all", [{"handler": "echo", **one} for one in children])
    return [one.status for one in await ctx.wait_for_batch(made.batch_id)]


@pytest.fixture
async def engine():
    async with testing.engine(app, now=START) as running:
        yield running


async def started_after(engine, *job_ids):
    """The seconds from `START` until each job's start, or None where it has not started."""
    await engine.settle()
    jobs = [await engine.client.jobs.get(job_id) for job_id in job_ids]
    return [job.started_at and (job.started_at - START).total_seconds() for job in jobs]
