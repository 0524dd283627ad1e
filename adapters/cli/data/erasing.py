"""`tasktrail data erase | erasures | space`."""

from typing import Annotated, Any

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.data import confirming, display
from tasktrail.adapters.cli.data import selecting as s
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.input.parsing import read_tags
from tasktrail.adapters.cli.target import Target, with_target
from tasktrail.adapters.sdk.client import Client
from tasktrail.domain.wire.errors import TasktrailError

app = typer.Typer(help="Erase data, retire it after a time, or hold it.", no_args_is_help=True)
erasures = typer.Typer(help="Follow erasures and rounds of retention.", no_args_is_help=True)
app.add_typer(erasures, name="erasures")

ErasureId = Annotated[
    int, typer.Argument(min=1, metavar="ERASURE_ID", help="As `data erasures list` shows it.")
]


def carry_out(target: Target, command: str, fields: dict[str, Any]) -> dict[str, Any]:
    """Send `data.erase` or `data.reapply`, and wait until that erasure has finished."""

    async def send_and_wait(client: Client) -> dict[str, Any]:
        erasure: dict[str, Any] = await client.command(command, **fields)
        erasure_id = erasure["erasure_id"]
        if not target.db:
            output.print_notice(f"Erasure {erasure_id} has begun. It goes on if you stop waiting.")
        try:
            await client.data.wait(erasure_id, progress=progress)
        except TasktrailError as error:
            message = f"erasure {erasure_id} has begun, but waiting for its end failed: {error}"
            raise TasktrailError(error.code, message, reason=error.reason) from None
        return erasure

    with output.progress_bar("Erasing") as progress:
        return target.run(send_and_wait)


@app.command()
@with_target
def erase(
    target: Target,
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="It stays in the log, so name nobody in it.")
    ],
    tag: o.TagList = None,
    owner: s.Owner = None,
    job: s.Job = None,
    tree: s.Tree = None,
    task: s.Task = None,
    thread: s.Thread = None,
    contact: s.Contact = None,
    dry_run: confirming.DryRun = False,
    yes: confirming.Yes = False,
    as_json: o.AsJson = False,
) -> None:
    """Cancel the selected work, and erase it for good. It first shows what would go."""
    fields: dict[str, Any] = {"reason": reason, "tags": read_tags(tag), "owner": owner}
    fields |= {
        "job_id": job,
        "tree_id": tree,
        "task_id": task,
        "thread_id": thread,
        "contact_id": contact,
    }
    if not (yes or dry_run):
        confirming.require_someone_to_ask()
    planned = target.run(lambda client: client.command("data.erase", dry_run=True, **fields))
    if dry_run and as_json:
        output.print_json(planned)
        return
    show = output.print_line if dry_run else output.print_notice
    for line in display.preview(planned):
        show(output.escape(line))
    if dry_run:
        return
    if planned["holds"]:
        message = "a legal hold covers some of this, so nothing was erased; see `data hold list`"
        raise TasktrailError("conflict", message, reason="held")
    if not planned["events"]:
        raise TasktrailError("not_found", "the selector selects nothing, so nothing was erased")
    if not yes:
        confirming.confirm("This cannot be undone.")
    erasure = carry_out(target, "data.erase", fields)
    erased = display.amount(erasure["events"], erasure["counts"])
    text = f"Erasure {erasure['erasure_id']} has finished. It erased {erased}."
    output.print_result(erasure, as_json, text)


@erasures.command("list")
@with_target
def list_erasures(
    target: Target, limit: o.Limit = 50, cursor: o.Cursor = None, as_json: o.AsJson = False
) -> None:
    """List erasures and rounds of retention, newest first."""
    page = target.page("erasure.list", limit, cursor=cursor)
    output.print_page(page, as_json, display.print_erasures)


@erasures.command("show")
@with_target
def show_erasure(target: Target, erasure_id: ErasureId, as_json: o.AsJson = False) -> None:
    """Show what an erasure takes, and how far it is."""
    erasure = target.run(lambda client: client.query("erasure.get", erasure_id=erasure_id))
    if as_json:
        output.print_json(erasure)
    else:
        display.print_erasure(erasure)


@app.command()
@with_target
def space(
    target: Target, limit: o.Limit = 50, cursor: o.Cursor = None, as_json: o.AsJson = False
) -> None:
    """Show what takes the space, by owner and handler, largest first."""
    output.print_page(target.page("data.space", limit, cursor=cursor), as_json, display.print_space)
