"""Letting `tasktrail job cancel`, `retry`, `pause` and `resume` take filters in place of an id."""

import inspect
from collections.abc import Callable
from dataclasses import asdict
from functools import wraps
from itertools import islice
from typing import Annotated, Any, cast

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.input import parsing
from tasktrail.adapters.cli.target import Target
from tasktrail.adapters.client import bulk
from tasktrail.domain.jobs.events import Status
from tasktrail.domain.wire.errors import TasktrailError

Command = Callable[..., None]

_DONE = {"cancel": "cancelled", "retry": "retried", "pause": "paused", "resume": "resumed"}
_SHOWN_REFUSALS = 10

_JobId = Annotated[
    str | None, typer.Argument(metavar="[JOB_ID]", help="One job. For many, give filters.")
]


def _bulk_options(
    status: Annotated[
        str | None, typer.Option(metavar="NAME", help="The jobs with this status.")
    ] = None,
    handler: o.OfHandler = None,
    parent: o.OfParent = None,
    tag: o.TagList = None,
    waiting_for: o.WaitingFor = None,
    roots: Annotated[
        bool, typer.Option("--roots", help="Leave out children and tool calls.")
    ] = False,
    everything: Annotated[
        bool, typer.Option("--everything", help="All jobs, with no filter.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list the jobs that the filters select.")
    ] = False,
) -> bulk.BulkOptions:
    return {
        "status": cast(Status | None, status and status.lower()),
        "handler": handler,
        "parent_id": parent,
        "tags": parsing.read_tags(tag),
        "waiting_for": waiting_for,
        "roots": roots,
        "everything": everything,
        "dry_run": dry_run,
    }


def or_by_filters(action: bulk.Action) -> Callable[[Command], Command]:
    """Make a command's `job_id` optional, and give it the options that select many jobs."""
    added = inspect.signature(_bulk_options).parameters

    def extend(on_one_job: Command) -> Command:
        @wraps(on_one_job)
        def run(target: Target, job_id: str | None, **given: Any) -> None:
            options = _bulk_options(**{name: given.pop(name) for name in added})
            has_options = any(one not in (None, False) for one in options.values())
            if job_id is None and has_options:
                _run_on_many(target, action, options, **given)
            elif job_id is None:
                raise TasktrailError("invalid", "give a JOB_ID, some filters, or --everything")
            elif has_options:
                message = "filters and --dry-run are for many jobs, so they cannot go with a JOB_ID"
                raise TasktrailError("invalid", message)
            else:
                on_one_job(target, job_id, **given)

        target, job_id, *own = inspect.signature(on_one_job).parameters.values()
        parameters = [target, job_id.replace(annotation=_JobId, default=None), *added.values()]
        run.__signature__ = inspect.Signature([*parameters, *own])  # type: ignore[attr-defined]
        return run

    return extend


def _run_on_many(
    target: Target,
    action: bulk.Action,
    options: bulk.BulkOptions,
    as_json: bool,
    from_step: str | None = None,
) -> None:
    with output.progress_bar(action) as progress:
        options["progress"] = progress
        result = target.run(lambda client: bulk.run(client._connection, action, options, from_step))
    if as_json:
        output.print_json(asdict(result))
    elif options["dry_run"]:
        for job_id in result.changed:
            output.print_line(job_id)
        output.print_notice(f"Jobs that would be {_DONE[action]}: {len(result.changed):,}")
    else:
        _print_result(action, result)
    raise typer.Exit(bool(result.refused))


def _print_result(action: bulk.Action, result: bulk.BulkResult) -> None:
    output.print_line(f"Jobs {_DONE[action]}: {len(result.changed):,}")
    if result.skipped:
        output.print_line(f"Jobs that had moved on: {len(result.skipped):,}")
    if result.refused:
        output.print_line(f"Jobs refused: {len(result.refused):,}")
    for job_id, why in islice(result.refused.items(), _SHOWN_REFUSALS):
        output.print_notice(f"{job_id}: {why}")
    if len(result.refused) > _SHOWN_REFUSALS:
        output.print_notice("With --json, all refusals are listed.")
