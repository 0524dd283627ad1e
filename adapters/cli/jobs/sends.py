"""`tasktrail job sends` and `tasktrail job settle`: the ledger of `ctx.send_once`."""

from typing import Annotated, Any

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.input import parsing
from tasktrail.adapters.cli.target import Target, with_target
from tasktrail.domain.wire.errors import TasktrailError


@with_target
def sends(
    target: Target,
    status: Annotated[
        str | None, typer.Option(metavar="NAME", help="pending, sent or failed.")
    ] = None,
    job: Annotated[str | None, typer.Option(metavar="JOB_ID", help="This job's sends.")] = None,
    task: Annotated[str | None, typer.Option(metavar="TASK_ID", help="This task's sends.")] = None,
    run: Annotated[str | None, typer.Option(metavar="RUN_KEY", help="This run's sends.")] = None,
    tag: o.TagList = None,
    limit: o.Limit = 50,
    cursor: o.Cursor = None,
    as_json: o.AsJson = False,
) -> None:
    """List the sends of `send_once`, newest first. A pending one may or may not have gone out."""
    filters = {
        "status": status,
        "task_id": task,
        "run_key": run,
        "tags": parsing.read_tags(tag),
        "where": None if job is None else [{"field": "job_id", "op": "eq", "value": job}],
    }
    page = target.page("outbound.list", limit, newest_first=True, cursor=cursor, **filters)
    output.print_page(page, as_json, _print_sends)


def _print_sends(items: list[dict[str, Any]]) -> None:
    rows = [
        (
            send["send_id"],
            send["key"],
            output.status(send["status"]),
            send["job_id"],
            output.timestamp(send["reserved_at"]),
        )
        for send in items
    ]
    output.print_table(
        ("SEND", "KEY", "STATUS", "JOB", "RESERVED"), rows, spare=("RESERVED", "JOB")
    )


@with_target
def settle(
    target: Target,
    send_id: Annotated[str, typer.Argument(metavar="SEND_ID", help="As `job sends` shows it.")],
    sent: Annotated[bool, typer.Option("--sent", help="It went out.")] = False,
    result: Annotated[
        str | None,
        typer.Option("--output", metavar="JSON", help="With --sent, what the job gets from it."),
    ] = None,
    not_sent: Annotated[
        str | None, typer.Option(metavar="REASON", help="It did not, so it may be sent again.")
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Record whether a pending send went out."""
    if sent == (not_sent is not None):
        raise TasktrailError("invalid", "give either --sent or --not-sent REASON")
    if not_sent == "":
        raise TasktrailError("invalid", "--not-sent is empty; give it a reason", "not_sent")
    if result is not None and not sent:
        raise TasktrailError("invalid", "--output goes only with --sent", "output")
    value = parsing.read_json(result)
    target.run(lambda client: client.tasks.settle_send(send_id, value, error=not_sent))
    output.print_result({}, as_json, "Settled as sent." if sent else "Settled as not sent.")
