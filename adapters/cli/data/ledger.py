"""`tasktrail data ledger | reapply`: carrying erasures over to a restored backup."""

from typing import Annotated, Any, Literal

import orjson
import typer
from pydantic import Field, Strict

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.data import confirming, display
from tasktrail.adapters.cli.data.erasing import carry_out
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.input import parsing
from tasktrail.adapters.cli.private_files import new_private_file
from tasktrail.adapters.cli.target import Target, with_target
from tasktrail.adapters.sdk.client import Client
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Count, Message, Name, parse

_Mark = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]


class _Entry(Message):
    erasure_id: Count
    reason: Name
    begun_at: str
    roots: list[Annotated[tuple[Count, _Mark], Strict(False)]] = Field(min_length=1)


class _Ledger(Message):
    format_version: Literal[1]
    log_id: Name
    erasures: list[_Entry]


async def _fetch(client: Client) -> dict[str, Any]:
    erasures: dict[int, dict[str, Any]] = {}
    cursor = None
    while True:
        page = await client.query("data.ledger", cursor=cursor)
        for part in page["items"]:
            erasures.setdefault(part["erasure_id"], part | {"roots": []})["roots"] += part["roots"]
        if (cursor := page["next"]) is None:
            return {"format_version": 1, "log_id": page["log_id"], "erasures": [*erasures.values()]}


@with_target
def ledger(
    target: Target,
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A new file, or - for standard output.")
    ] = "-",
    as_json: o.AsJson = False,
) -> None:
    """Write what `data reapply` needs to erase the same from a backup. It names nobody."""
    with new_private_file(file) as out:
        fetched = target.run(_fetch)
        out.write(orjson.dumps(fetched, option=orjson.OPT_APPEND_NEWLINE))
    if file != "-":
        number = len(fetched["erasures"])
        text = f"Wrote {output.counted(number, 'erasures')} to {file}."
        output.print_result({"log_id": fetched["log_id"], "erasures": number}, as_json, text)


def _read(file: str) -> _Ledger:
    fields = parsing.read_json(file if file == "-" else f"@{file}")
    try:
        return parse(_Ledger, fields)
    except TasktrailError as error:
        message = f"{file} is not a ledger, as `tasktrail data ledger` writes it: {error}"
        raise TasktrailError("invalid", message) from None


@with_target
def reapply(
    target: Target,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A ledger, or - for standard input.")],
    dry_run: confirming.DryRun = False,
    yes: confirming.Yes = False,
    as_json: o.AsJson = False,
) -> None:
    """Erase from a restored backup what later erasures took. It is safe to run again.

    Exits with 1 if a legal hold in the backup has kept something.
    """
    given = _read(file)
    if not (yes or dry_run):
        confirming.require_someone_to_ask()
    log_id = target.run(lambda client: client.query("data.ledger", limit=1))["log_id"]
    if log_id != given.log_id:
        message = f"the ledger is of log {given.log_id}, and this is log {log_id}"
        raise TasktrailError("conflict", f"{message}, so nothing was erased")

    outcomes = [_planned(target, entry) for entry in given.erasures]
    due = [pair for pair in zip(given.erasures, outcomes, strict=True) if _is_due(pair[1])]
    if due and not dry_run:
        for _, outcome in due:
            output.print_notice(_in_words(outcome))
        if not yes:
            confirming.confirm("This cannot be undone.")
        for entry, outcome in due:
            outcome |= _applied(target, entry)

    if as_json:
        output.print_json({"items": outcomes, "next": None})
    else:
        _print_outcomes(outcomes)
    raise typer.Exit(any(one["status"] == "held" for one in outcomes))


def _is_due(outcome: dict[str, Any]) -> bool:
    return bool(outcome["status"] == "due")


def _planned(target: Target, entry: _Entry) -> dict[str, Any]:
    fields = entry.model_dump(include={"reason", "roots"})
    plan: dict[str, Any] = target.run(
        lambda client: client.command("data.reapply", dry_run=True, **fields)
    )
    status = "absent" if not plan["events"] else "held" if plan["holds"] else "due"
    return {"ledger_id": entry.erasure_id, "status": status, **plan}


def _applied(target: Target, entry: _Entry) -> dict[str, Any]:
    try:
        erasure = carry_out(target, "data.reapply", entry.model_dump(include={"reason", "roots"}))
    except TasktrailError as error:
        if error.code != "not_found" and error.reason != "held":
            raise
        # An earlier entry has taken it all, or someone has set a hold since the dry run.
        if _is_due(outcome := _planned(target, entry)):
            raise
        return outcome
    return {"status": "erased", **erasure}


def _in_words(outcome: dict[str, Any]) -> str:
    lead = f"Erasure {outcome['ledger_id']} of the ledger"
    taken = display.amount(outcome["events"], outcome["counts"])
    if outcome["status"] == "held":
        return f"{lead} is not applied, because of legal hold {', '.join(outcome['holds'])}."
    if outcome["status"] == "erased":
        return f"{lead} erased {taken}, as erasure {outcome['erasure_id']}."
    return f"{lead} would erase {taken}."


def _print_outcomes(outcomes: list[dict[str, Any]]) -> None:
    present = [one for one in outcomes if one["status"] != "absent"]
    for outcome in present:
        for line in (_in_words(outcome), *display.copies(outcome["copies"])):
            output.print_line(line)
    if not present:
        output.print_line("Nothing that the ledger names is in this log.")
    elif absent := len(outcomes) - len(present):
        output.print_line(f"Nothing was left for {output.counted(absent, 'other erasures')}.")
