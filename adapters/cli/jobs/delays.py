"""Explaining why a live job is not making progress, and what to do about it."""

import shlex
from typing import Any

from tasktrail.adapters.client.fetching import all_items
from tasktrail.adapters.sdk.client import Client
from tasktrail.domain.jobs.events import LIVE
from tasktrail.domain.jobs.handlers import JobKind, kind_of

_LIMITS = {
    "handler": "its handler is at its concurrency limit",
    "concurrency_key": "its concurrency key is at its limit",
    "handler_rate": "its handler is at its rate limit",
    "rate_key": "its rate key is at its limit",
    "running_jobs": "its owner is at its quota of running jobs",
}


async def explain(client: Client, job: dict[str, Any], *, server_runs: bool) -> dict[str, Any]:
    """Work out `why_queued` and `stranded`. Only a running server knows which workers there are."""
    found: dict[str, Any] = {"why_queued": None, "stranded": None}
    # Someone who may only answer the job is not told its handler.
    if job["status"] not in LIVE or not job.get("handler"):
        return found
    offered = None
    if server_runs:
        offered = list((await client.query("handler.workers", name=job["handler"]))["versions"])
        if job["handler_version"] not in (None, *offered):
            found["stranded"] = await _advice_for_stranded(client, job, offered)
    if job["status"] == "queued":
        found["why_queued"] = await _why_queued(client, job, offered)
    return found


async def _advice_for_stranded(client: Client, job: dict[str, Any], offered: list[str]) -> str:
    name, version = job["handler"], job["handler_version"]
    registered = await all_items(client._connection, "handler.list", {"name": name})
    current = [one["version"] for one in registered if one["current"]]
    # Suggest the current version, unless only another one has a worker.
    choices = [*(one for one in current if one in offered), *offered, *current]
    advice = f"no worker offers version {version} of {name!r}; start one"
    if to_version := next((one for one in choices if one != version), None):
        return f"{advice}, or: tasktrail job move {job['job_id']} --to {shlex.quote(to_version)}"
    return advice


async def _why_queued(client: Client, job: dict[str, Any], offered: list[str] | None) -> str:
    name, version = job["handler"], job["handler_version"]
    if job["paused"]:
        return "it is paused"
    if offered is not None:
        if limit := (await client.query("job.limit", job_id=job["job_id"]))["limit"]:
            return _LIMITS[limit]
        if offered and version in (None, *offered):
            return "every worker that offers its handler is busy"
        if offered:
            return f"it stays with version {version} of {name!r}, which no worker offers now"
    if (
        kind_of(name) is not JobKind.TOOL
        and not (await client.jobs.handlers(name=name, limit=1)).items
    ):
        return f"no worker has ever offered handler {name!r}"
    if offered is None:
        return "no worker has claimed it; with --nats, a running server says why"
    return f"no worker offers handler {name!r} now"
