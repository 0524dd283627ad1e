"""When a worker starts a job that it has claimed."""

import asyncio

import orjson
import pytest

from tasktrail import App, testing
from tasktrail.adapters.client.connection import Connection
from tasktrail.adapters.sdk.offers import offers_of
from tasktrail.adapters.worker.worker import Worker
from tests.support.expecting import eventually


class Line:
    """A worker's transport that can hold back the reply that confirms its claims."""

    max_body = 1_000_000

    def __init__(self, transport, lease_s):
        self._transport, self._lease_s = transport, lease_s
        self.confirmed = []
        self.open = asyncio.Event()
        self.open.set()

    async def send(self, route, body, wait_s=0):
        fields = orjson.loads(body)
        if route == "query.job.get":
            await self.open.wait()
        if route != "command.worker.heartbeat" or fields.get("timeout_s"):
            return await self._transport.send(route, body, wait_s)
        self.confirmed += fields["leases"]
        await self.open.wait()
        reply = orjson.loads(await self._transport.send(route, body, wait_s))
        reply["result"]["lease_s"] = self._lease_s
        return orjson.dumps(reply)


@pytest.mark.parametrize(
    ("lease_s", "bytes_ahead", "starts_at_once"),
    [(3600, 0, True), (1e-9, 0, False), (3600, 10_000, False)],
)
async def test_a_claim_waits_for_the_server_only_if_it_is_old_or_the_line_is_busy(
    lease_s, bytes_ahead, starts_at_once
):
    app, started = App(), []

    @app.job
    async def work(ctx, seconds):
        started.append((ctx.job_id, ctx.job_id in line.confirmed))
        await asyncio.sleep(seconds)

    async with testing.engine(App()) as engine:
        jobs = engine.client.jobs
        line = Line(engine.client._connection._transport, lease_s)
        async with Worker(offers_of(app), Connection(line, None), drain_s=0) as worker:
            await jobs.result((await jobs.spawn("work", input=0)).job_id)
            line.open.clear()
            query = worker._connection.query("job.get", {"key": "k" * bytes_ahead})
            ahead = asyncio.create_task(query)
            job_id = (await jobs.spawn("work", input=3600)).job_id
            await eventually(lambda: job_id in line.confirmed)
            await jobs.cancel(job_id)
            line.open.set()
            await asyncio.gather(ahead, return_exceptions=True)
            await eventually(lambda: not worker._tasks)

    assert started[1:] == [(job_id, True)] * starts_at_once
