"""Expects a refusal, waits for a condition, and runs a job to see how it ends."""

import asyncio
import inspect
import time
from contextlib import contextmanager

import pytest

from tasktrail import TasktrailError


@contextmanager
def refused(code, saying="", *, field=None, reason=None):
    with pytest.raises(TasktrailError) as caught:
        yield caught
    error = caught.value
    assert (error.code, saying in error.message) == (code, True), error.to_wire()
    assert field in (None, error.field) and reason in (None, error.reason), error.to_wire()


async def eventually(look):
    """Calls `look` until its result is truthy, and returns that. After 90 seconds it fails."""
    deadline = time.monotonic() + 90
    while True:
        seen = look()
        if inspect.isawaitable(seen):
            seen = await seen
        if seen:
            return seen
        assert time.monotonic() < deadline, "it never happened"
        await asyncio.sleep(0.01)


async def everything(list_page, *arguments, **filters):
    """Calls a paged query until its last page, and returns all the items."""
    items, cursor = [], None
    while True:
        page = await list_page(*arguments, cursor=cursor, **filters)
        items += page.items
        if (cursor := page.next) is None:
            return items


async def spawned(client, handler, **options):
    return (await client.jobs.spawn(handler, **options)).job_id


async def output_of(client, handler, **options):
    return await client.jobs.result(await spawned(client, handler, **options), timeout=90)


async def ended(client, handler, **options):
    return await client.jobs.wait(await spawned(client, handler, **options), timeout=90)


async def status_of(client, job_id):
    return (await client.jobs.get(job_id)).status


async def history(client, job_id):
    """The types of a job's own events, without `job.`."""
    events = await everything(client.audit.log, job_id=job_id)
    return [e.type.removeprefix("job.") for e in events if e.stream == f"job/{job_id}"]


async def retried(client, job_id, **options):
    return await client.jobs.wait((await client.jobs.retry(job_id, **options)).job_id, timeout=90)


def open_keys(job):
    return [wait.key for wait in job.waits]
