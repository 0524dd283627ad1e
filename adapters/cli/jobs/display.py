"""Printing jobs, steps and handlers for people to read."""

import shlex
from collections.abc import Iterator
from itertools import islice
from typing import Any

from tasktrail.adapters.cli import output
from tasktrail.domain.trees import approvals
from tasktrail.domain.trees.node import called_at
from tasktrail.domain.wire.errors import shorten

Item = dict[str, Any]


def describe_wait(wait: Item, *, briefly: bool = False, with_key: bool = False) -> str:
    key = f" (key {wait['key']})" if with_key and wait.get("key") else ""
    until = f" until {output.timestamp(wait['until'])}" if wait.get("until") else ""
    match wait["kind"]:
        case "signal":
            senders = f" from {', '.join(wait['senders'])}" if wait.get("senders") else ""
            prompt = f": {wait['prompt']}" if wait.get("prompt") else ""
            return f"signal {wait['name']}{key}{'' if briefly else senders + until}{prompt}"
        case "dependencies":
            jobs = f"{wait['condition']} of {output.counted(wait['dependency_count'], 'jobs')}"
            return f"{jobs} ({wait['failure_policy']}){key}"
        case "tree":
            return f"tree {wait['subject'].replace('/', ', turn ')}{key}"
        case "budget":
            return "room in a budget" if briefly else f"room in a budget{key}: {wait['prompt']}"
        case "batch_slot":
            return "room in its batch"
    return f"{wait['kind']}{key}{until}"


def signal_command(job_id: str, wait: Item, payload: str = "JSON") -> str:
    arguments = [job_id, wait["name"], payload, "--wait", wait["key"]]
    return f"tasktrail job signal {shlex.join(arguments)}"


def _summary_of_waits(job: Item) -> str:
    """Describe the job's waits in a few words. The count goes first, as the end may be cut off."""
    if not job.get("waiting_for"):
        return ""
    count = f"{job['wait_count']:,} waits: " if job["wait_count"] > 1 else ""
    return shorten(count + describe_wait(job["waiting_for"], briefly=True), 60)


def _wait_rows(job: Item) -> Iterator[tuple[str, Any]]:
    for wait in job["waits"]:
        yield "waiting for", describe_wait(wait, with_key=True)
        if wait.get("details") is not None:
            # It is never shortened, since someone may approve what it says.
            yield "details", output.as_json(wait["details"])
        if wait.get("key") == approvals.KEY:
            yield from _approval_rows(job["job_id"], wait)
        for alias, job_id in islice((wait.get("dependencies") or {}).items(), 10):
            yield "dependency", f"{job_id} as {alias}"
    if unlisted := job["wait_count"] - len(job["waits"]):
        yield "waiting for", f"{unlisted:,} more"


def _approval_rows(job_id: str, wait: Item) -> Iterator[tuple[str, str]]:
    if "arguments_bytes" in (wait.get("details") or {}):
        yield "to read them", f"tasktrail job arguments {job_id}"
    yield "to approve", signal_command(job_id, wait, "true")
    yield "to refuse", signal_command(job_id, wait, '{"approved": false, "reason": "…"}')


def value(item: Item, name: str, chars: int) -> str | None:
    if blob := item.get(f"{name}_blob"):
        return f"({blob['size']:,} bytes)"
    return None if item.get(name) is None else output.brief(item[name], chars)


def print_job(job: Item) -> None:
    output.print_fields((label, shown) for label, shown in _rows(job) if shown)
    if trace := (job.get("error") or {}).get("traceback"):
        print(f"\n{output.escape_lines(trace.rstrip())}")


def _rows(job: Item) -> Iterator[tuple[str, Any]]:
    yield "job", job["job_id"]
    version = f" (version {job['handler_version']})" if job.get("handler_version") else ""
    yield "handler", f"{job.get('handler') or ''}{version}"
    yield "status", output.status(job["status"], job.get("paused", False))
    yield "why queued", job.get("why_queued")
    yield "stranded", job.get("stranded")
    yield from _wait_rows(job)
    for name in ("key", "title", "objective", "owner", "parent_id", "priority"):
        yield name.removesuffix("_id"), job.get(name)
    yield "retry of", job.get("retry_of")
    if key := job.get("concurrency_key"):
        yield "concurrency", f"{job['concurrency_limit']} at once for {key}"
    if rate := job.get("rate_limit"):
        yield "rate", f"{rate['starts']:,} in {rate['period_s']:g} s for {job['rate_key']}"
    yield "debounce key", job.get("debounce_key")
    if place := called_at(job.get("origin")):
        yield from zip(("tree", "call"), place, strict=True)
    yield "tags", output.tags(job.get("tags", {}))
    yield "round", job.get("round")
    yield "attempt", job["attempt"] if job.get("attempt", 1) > 1 else None
    for name in ("created", "started", "ended"):
        yield name, output.timestamp(job.get(f"{name}_at"))
    yield "input", value(job, "input", 400)
    yield "output", value(job, "output", 400)
    if error := job.get("error"):
        yield "error", f"{error['code']}: {error['message']}"


def print_jobs(jobs: list[Item]) -> None:
    has_details = any(value(job.get("waiting_for") or {}, "details", 100) for job in jobs)
    rows = [
        (
            job["job_id"],
            job.get("handler"),
            output.status(job["status"], job.get("paused", False)),
            job.get("key"),
            output.timestamp(job.get("created_at")),
            _summary_of_waits(job),
            *([value(job.get("waiting_for") or {}, "details", 100)] if has_details else []),
        )
        for job in jobs
    ]
    details = ["details"] if has_details else []
    headings = ("job", "handler", "status", "key", "created", "waiting for", *details)
    output.print_table(headings, rows, spare=["created"], cut=True)


def print_steps(steps: list[Item]) -> None:
    has_inputs = any(value(step, "input", 60) for step in steps)
    rows = [
        (
            step["key"],
            step["version"],
            output.status(step["status"]),
            "kept" if step["kept"] else step["attempt"],
            output.timestamp(step["at"]),
            *([value(step, "input", 60)] if has_inputs else []),
            shorten(step["error"]["message"], 60) if step["error"] else value(step, "output", 60),
        )
        for step in steps
    ]
    inputs = ["input"] if has_inputs else []
    headings = ("step", "version", "status", "attempt", "at", *inputs, "outcome")
    output.print_table(headings, rows, spare=["at"], cut=True)


def print_handlers(handlers: list[Item]) -> None:
    """Print a table. Without a running server, the columns `workers` and `stranded` are blank."""
    rows = [
        (
            one["name"],
            one["version"],
            "yes" if one["current"] else "",
            one["workers"],
            one["live_jobs"],
            one["stranded_jobs"],
            (one["description"] or "").partition("\n")[0],
        )
        for one in handlers
    ]
    headings = ("handler", "version", "current", "workers", "live", "stranded", "description")
    output.print_table(headings, rows)
