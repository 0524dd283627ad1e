"""`tasktrail quota …`"""

from typing import Annotated, Any, get_args

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.target import Target, with_target
from tasktrail.domain.access.quotas import Kind
from tasktrail.domain.wire.errors import TasktrailError, shorten

app = typer.Typer(help="Limit how much an owner may have at once.", no_args_is_help=True)

_KINDS = get_args(Kind)
_OWNER = typer.Argument(metavar="OWNER", help="A principal, or team:ID.")


def _option(counted: str) -> Any:
    return typer.Option(metavar="N|none", help=f"The most {counted}.")


@app.command("set")
@with_target
def set_quota(
    target: Target,
    owner: Annotated[str, _OWNER],
    live_jobs: Annotated[str | None, _option("jobs that have not ended")] = None,
    running_jobs: Annotated[str | None, _option("jobs on workers")] = None,
    live_tasks: Annotated[str | None, _option("tasks that are armed or running")] = None,
    as_json: o.AsJson = False,
) -> None:
    """Set an owner's quotas. `none` lifts one, and those left out stay. For admins."""
    given = zip(_KINDS, (live_jobs, running_jobs, live_tasks), strict=True)
    limits = {kind: _limit(kind, text) for kind, text in given if text is not None}
    if not limits:
        raise TasktrailError("invalid", "give --live-jobs, --running-jobs or --live-tasks")
    quota = target.run(lambda client: client.command("quota.set", owner=owner, **limits))
    if as_json:
        output.print_json(quota)
    else:
        _print_quotas([quota])


def _limit(kind: str, text: str) -> int | None:
    if text.lower() == "none":
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        message = f"--{kind.replace('_', '-')} is {shorten(text)!r}; give a whole number, or none"
        raise TasktrailError("invalid", message, kind)
    return int(text)


@app.command("list")
@with_target
def list_quotas(
    target: Target, owner: Annotated[str | None, _OWNER] = None, as_json: o.AsJson = False
) -> None:
    """Show quotas, and how much of each is in use. It needs a running server."""
    page = target.page("quota.list", owner=owner)
    output.print_page(page, as_json, _print_quotas)


def _print_quotas(quotas: list[dict[str, Any]]) -> None:
    rows = [(one["owner"], *(_use(**one[kind]) for kind in _KINDS)) for one in quotas]
    output.print_table(("owner", *(kind.replace("_", " ") for kind in _KINDS)), rows)


def _use(used: int, limit: int | None) -> str:
    return f"{used:,}" if limit is None else f"{used:,} of {limit:,}"
