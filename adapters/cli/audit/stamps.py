"""`tasktrail audit stamp`, and what `audit verify` takes and says about stamps."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.input import options as o
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Message, Time, parse

if TYPE_CHECKING:
    from tasktrail.adapters.store.exports.stamp_checks import Late, StampCheck, StampReport

Certificates = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Check stamps against these root certificates, in PEM."),
]
Within = Annotated[
    int | None,
    typer.Option(min=1, metavar="SECONDS", help="How soon an event needs a stamp. [default: 3600]"),
]
Since = Annotated[
    str | None,
    typer.Option(
        metavar="TIME", help="When stamping began. Older events needed a stamp only then."
    ),
]

_WITHIN_S = 3600


class _Beginning(Message):
    stamps_since: Time | None = None


def stamp(
    heads: Annotated[Path, typer.Argument(metavar="FILE", help="A file of signed heads.")],
    stamp_url: Annotated[
        str,
        typer.Option(metavar="URL", envvar="TASKTRAIL_STAMP_URL", help="An RFC 3161 authority."),
    ],
    every_head: Annotated[
        bool, typer.Option("--all", help="Stamp each head that has no stamp.")
    ] = False,
    as_json: o.AsJson = False,
) -> None:
    """Have the newest head of each log stamped, which covers all before it. Appends to FILE."""
    from tasktrail.adapters.hosting.authority import Authority
    from tasktrail.adapters.store.exports.heads import append_head, read_all_heads

    authority, found = Authority(stamp_url), read_all_heads(heads)
    if not found:
        raise TasktrailError("not_found", f"{heads} has no signed head", "heads")
    newest = {head.log_id: head for head in found}.values()
    wanted = [head for head in (reversed(found) if every_head else newest) if not head.stamp]
    with output.progress_bar("Stamping") as progress:
        for done, head in enumerate(wanted, 1):
            append_head(heads, authority.stamp(head))
            progress(done, len(wanted))
    text = (
        f"Stamped {output.counted(len(wanted), 'heads')}." if wanted else "No head needs a stamp."
    )
    output.print_result({"stamped": len(wanted)}, as_json, text)


def check_for(roots: Path | None, within_s: int | None, since: str | None) -> "StampCheck | None":
    if roots is None:
        if within_s is not None or since is not None:
            raise TasktrailError("invalid", "--stamp-within-s and --stamps-since need --stamp-ca")
        return None
    from tasktrail.adapters.store.exports.heads import load_certificates
    from tasktrail.adapters.store.exports.stamp_checks import StampCheck

    began = parse(_Beginning, {"stamps_since": since}).stamps_since
    return StampCheck(
        load_certificates(roots),
        within=times.span(within_s or _WITHIN_S),
        since=times.from_datetime(began) if began else 0,
        now=times.span(time.time()),
    )


def fields(report: "StampReport | None") -> dict[str, Any]:
    """What a report on stamps adds to the JSON of a check that has passed otherwise."""
    return {"ok": report.ok, "stamps": report.model_dump()} if report else {}


def print_report(report: "StampReport | None", stamped_heads: int) -> None:
    if report is None:
        if stamped_heads:
            output.print_line("The stamps were not checked; give --stamp-ca for that.")
        return
    if not report.stamps:
        output.print_line("The check of stamps fails: no head has one.")
        return
    when = output.timestamp(report.stamped_at)
    output.print_line(f"Every stamp is genuine ({report.stamps:,}), the newest from {when}.")
    if report.unstamped_events:
        output.print_line(f"No stamp covers {output.counted(report.unstamped_events, 'events')}.")
    if report.late:
        output.print_line(
            "The check of stamps fails, since these events could have been backdated:"
        )
    for late in report.late:
        output.print_line(f"  {_lateness(late)}")
    if more := report.late_count - len(report.late):
        output.print_line(f"  and the events of {output.counted(more, 'more heads')}")


def _lateness(late: "Late") -> str:
    claim = f"position {late.position} claims {output.timestamp(late.at)}"
    if late.stamped_at is None:
        return f"{claim}, and still has no stamp"
    when = output.timestamp(late.stamped_at)
    return f"{claim}, and its head at {late.head_position} was stamped only at {when}"
