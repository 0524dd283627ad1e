"""A job, for people."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from tasktrail.adapters.cli import output
from tasktrail.domain.errors import shorten
from tasktrail.domain.trees.node import called_at

Item = dict[str, Any]


def waiting_for(job: Item, *, briefly: bool = False) -> str:
    wait = job.get("waiting_for")
    if not wait:
        return ""
    until = f" until {output.moment(wait['until'])}" if wait.get("until") else ""
    match wait["kind"]:
        case "signal":
            senders = f" from {', '.join(wait['senders'])}" if wait.get("senders") else ""
            prompt = f": {wait['prompt']}" if wait.get("prompt") else ""
            return f"signal {wait['name']}{'' if briefly else senders + until}{prompt}"
        case "dependencies":
            return (
                f"{wait['condition']} of {wait['dependency_count']} jobs ({wait['failure_policy']})"
            )
        case "tree":
            return f"tree {wait['subject'].replace('/', ', turn ')}"
        case "batch_slot":
            return "room in its batch"
    return f"{wait['kind']}{until}"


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
    yield "waiting for", waiting_for(job)
    dependencies = (job.get("waiting_for") or {}).get("dependencies") or {}
    for alias, job_id in islice(dependencies.items(), 10):
        yield "dependency", f"{job_id} as {alias}"
    for name in ("key", "title", "objective", "owner", "parent_id", "priority"):
        yield name.removesuffix("_id"), job.get(name)
    yield "retry of", job.get("retry_of")
    if key := job.get("concurrency_key"):
        yield "concurrency", f"{job['concurrency_limit']} at once for {key}"
    if place := called_at(job.get("origin")):
        yield from zip(("tree", "call"), place, strict=True)
    yield "tags", output.tags(job.get("tags", {}))
    yield "attempt", job["attempt"] if job.get("attempt", 1) > 1 else None
    for name in ("created", "started", "ended"):
        yield name, output.moment(job.get(f"{name}_at"))
    yield "input", value(job, "input", 400)
    yield "output", value(job, "output", 400)
    if error := job.get("error"):
        yield "error", f"{error['code']}: {error['message']}"


def print_jobs(jobs: list[Item]) -> None:
    rows = [
        (
            job["job_id"],
            job.get("handler"),
            output.status(job["status"], job.get("paused", False)),
            job.get("key"),
            output.moment(job.get("created_at")),
            shorten(waiting_for(job, briefly=True), 60),
        )
        for job in jobs
    ]
    headings = ("job", "handler", "status", "key", "created", "waiting for")
    output.print_table(headings, rows, spare=["created"], cut=True)


def print_steps(steps: list[Item]) -> None:
    rows = [
        (
            step["key"],
            step["version"],
            output.status(step["status"]),
            "kept" if step["kept"] else step["attempt"],
            output.moment(step["at"]),
            shorten(step["error"]["message"], 60) if step["error"] else value(step, "output", 60),
        )
        for step in steps
    ]
    headings = ("step", "version", "status", "attempt", "at", "outcome")
    output.print_table(headings, rows, spare=["at"], cut=True)
