"""`tasktrail worker` and `tasktrail run`."""

import asyncio
import os
from contextlib import AsyncExitStack
from functools import partial
from typing import Annotated

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.input import loading, parsing
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.jobs import display
from tasktrail.adapters.cli.processes import logs
from tasktrail.adapters.cli.processes.stopping import exit_after, run_until_signalled
from tasktrail.adapters.cli.processes.stuck import exiting_if_stuck
from tasktrail.adapters.cli.target import database_url, nats_url
from tasktrail.adapters.client.exceptions import JobFailed
from tasktrail.adapters.nats import link
from tasktrail.adapters.sdk import remote
from tasktrail.adapters.sdk.client import Client
from tasktrail.adapters.sdk.embedding import DEFAULT_DB
from tasktrail.adapters.worker.offline import parent_watch, supervisor, variables
from tasktrail.adapters.worker.worker import (
    DEFAULT_CONCURRENCY,
    DEFAULT_DRAIN_S,
    EMBEDDED_DRAIN_S,
    STOP_S,
)
from tasktrail.domain import limits
from tasktrail.domain.access.access import USUAL_WORKER
from tasktrail.domain.jobs.events import LIVE
from tasktrail.domain.jobs.views import JobInfo
from tasktrail.domain.trees.tools import SANDBOX, handler_of
from tasktrail.domain.wire.errors import TasktrailError

Concurrency = Annotated[
    int,
    typer.Option(min=1, max=limits.WORKER_CONCURRENCY, metavar="N", help="Jobs to run at once."),
]


def worker(
    app: o.AppPath,
    nats: o.Nats = None,
    namespace: o.Namespace = "default",
    principal: o.Principal = USUAL_WORKER,
    concurrency: Concurrency = DEFAULT_CONCURRENCY,
    drain_s: Annotated[
        float,
        typer.Option(min=0, metavar="SECONDS", help="On SIGTERM, the time for steps to finish."),
    ] = DEFAULT_DRAIN_S,
    stuck_s: Annotated[
        float,
        typer.Option(
            min=0,
            max=limits.DELAY_S,
            metavar="SECONDS",
            help="Fail a job that blocks the worker for this long, and exit. 0 is never.",
        ),
    ] = limits.STUCK_S,
    offline: Annotated[
        bool, typer.Option("--offline", help="Take offline runs too, each in a subprocess.")
    ] = False,
    subprocesses: Annotated[
        int, typer.Option(min=1, max=1000, metavar="N", help="Offline runs at once.")
    ] = 8,
    log_format: logs.LogFormat = logs.Format.text,
) -> None:
    """Run a worker for an app's handlers and tools. The current folder is importable."""
    logs.begin(log_format)
    loaded, url = loading.load_app(app), nats_url(nats) or link.DEFAULT_URL

    has_failed = False

    async def work_until_stopped() -> None:
        nonlocal has_failed
        working = partial(remote.working, url=url, namespace=namespace, principal=principal)
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            running = await enter(working(loaded, concurrency=concurrency, drain_s=drain_s))
            workers = [running]
            if offline:
                settings = variables.WorkerSettings(app, url, namespace, principal)
                offers = supervisor.offers(settings, running.offers)
                workers.append(await enter(working(offers, concurrency=subprocesses, drain_s=0)))
            stuck = stack.enter_context(exiting_if_stuck(workers, stuck_s))
            names = [name.replace(handler_of(SANDBOX), "stored tools") for name in running.offers]
            text = f"Worker {running.worker_id} offers {', '.join(names)}"
            logs.announce(text, namespace=namespace, worker_id=running.worker_id)
            failed, _ = await asyncio.wait(
                [stuck, *(one.claiming for one in workers)], return_when=asyncio.FIRST_COMPLETED
            )
            has_failed = True
            await failed.pop()

    stop_in_time = partial(exit_after, drain_s + STOP_S, lambda: int(has_failed))
    run_until_signalled(work_until_stopped(), stop_in_time)


def offline_run(log_format: logs.LogFormat = logs.Format.text) -> None:
    """The subprocess of one offline run. A worker starts it, and sets its variables."""
    parent_watch.start()
    logs.begin(log_format)
    settings = variables.settings_from(os.environ)
    loaded, lane = loading.load_app(settings.app), os.environ[variables.RUN_KEY]

    async def work_until_stopped() -> None:
        async with remote.working(
            loaded,
            settings.nats,
            namespace=settings.namespace,
            principal=settings.principal,
            concurrency=DEFAULT_CONCURRENCY,
            drain_s=1,
            lane=lane,
        ) as running:
            await asyncio.shield(running.claiming)

    run_until_signalled(work_until_stopped(), partial(exit_after, 1 + STOP_S, lambda: 0))


async def _wait_and_report(client: Client, job_id: str) -> JobInfo:
    """Wait for the job, and report each signal wait, which would otherwise look like a hang."""
    told = set()
    while (job := await client.query("job.wait", job_id=job_id, timeout_s=1))["status"] in LIVE:
        for wait in job["waits"]:
            if wait["kind"] == "signal" and wait["position"] not in told:
                told.add(wait["position"])
                output.print_notice(output.escape(f"Waiting for {display.describe_wait(wait)}"))
                advice = f"press Ctrl-C and use `{display.signal_command(job_id, wait)}`"
                output.print_notice(output.escape(f"To send it, {advice} with --db."))
    return await client.jobs.wait(job_id)


def run(
    app: o.AppPath,
    handler: o.Handler,
    input: o.Input = None,
    key: o.Key = None,
    tag: o.TagList = None,
    db: o.Db = None,
    namespace: o.Namespace = "default",
    principal: o.Principal = "local",
    concurrency: Concurrency = DEFAULT_CONCURRENCY,
    as_json: o.AsJson = False,
) -> None:
    """Run one job in this process, and print its output. With --key, a second run resumes it."""
    parsing.check_identity(namespace, principal)
    loaded, value, tags = loading.load_app(app), parsing.read_json(input), parsing.read_tags(tag)
    if handler not in loaded._handlers:
        known = ", ".join(loaded._handlers) or "none"
        message = f"{app} has no handler {handler!r}; it has {known}"
        raise TasktrailError("not_found", message, "handler")
    url = database_url(db) or DEFAULT_DB
    code = 130
    logs.begin(logs.Format.text)

    async def run_to_result() -> None:
        from tasktrail.adapters.sdk import in_process

        nonlocal code
        async with in_process.running(
            loaded,
            url,
            namespace=namespace,
            principal=principal,
            concurrency=concurrency,
            embeddings=None,
        ) as server:
            client = Client(in_process.connection_to(server, principal))
            spawned = await client.jobs.spawn(handler, key=key, input=value, tags=tags)
            output.print_notice(f"job {spawned.job_id}")
            job = await _wait_and_report(client, spawned.job_id)
        succeeded, code = job.status == "succeeded", int(job.status != "succeeded")
        if as_json or succeeded:
            output.print_json(job.model_dump(mode="json") if as_json else job.output)
        elif job.error:
            output.print_notice(f"{job.error.traceback or ''}{JobFailed(job)}")

    stop_in_time = partial(exit_after, EMBEDDED_DRAIN_S + STOP_S, lambda: code)
    if run_until_signalled(run_to_result(), stop_in_time):
        output.print_notice("Stopped. Unfinished jobs go on when this log next has a worker.")
    raise typer.Exit(code)
