"""Erasures in words."""

from collections.abc import Mapping
from typing import Any

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.output import counted
from tasktrail.domain import limits

_COPIES_SHOWN = 20


def amount(events: int, counts: Mapping[str, int]) -> str:
    """As in `12 events (1 job, 2 model calls)`."""
    things = ", ".join(counted(number, name.replace("_", " ")) for name, number in counts.items())
    return counted(events, "events") + (f" ({things})" if things else "")


def preview(dry_run: dict[str, Any]) -> list[str]:
    if not dry_run["events"]:
        return ["This selects nothing."]
    lines = [f"This would erase {amount(dry_run['events'], dry_run['counts'])}."]
    if dry_run["cancelled"]:
        lines.append(f"It would first cancel what is still live: {dry_run['cancelled']:,}.")
    lines += copies(dry_run["copies"])
    lines += [f"Legal hold {hold_id} stands in the way." for hold_id in dry_run["holds"]]
    return lines


def copies(names: list[str]) -> list[str]:
    if not names:
        return []
    lines = ["These stay, and may hold copies:", *(f"  {one}" for one in names[:_COPIES_SHOWN])]
    if (more := len(names) - _COPIES_SHOWN) > 0:
        at_least = "at least " if len(names) >= limits.LISTED_COPIES else ""
        lines.append(f"  and {at_least}{more:,} more; see --json")
    return lines


def _status(erasure: dict[str, Any]) -> str:
    if erasure["status"] == "deleting":
        return f"deleting ({erasure['done']:,} of {erasure['total']:,} batches)"
    return str(erasure["status"])


def print_erasures(erasures: list[dict[str, Any]]) -> None:
    rows = [
        (
            one["erasure_id"],
            _status(one),
            output.timestamp(one["begun_at"]),
            one["requested_by"],
            f"{one['events']:,}",
            one["reason"],
        )
        for one in erasures
    ]
    output.print_table(("erasure", "status", "begun", "by", "events", "reason"), rows)


def print_erasure(erasure: dict[str, Any]) -> None:
    output.print_fields(
        [
            ("erasure", erasure["erasure_id"]),
            ("status", _status(erasure)),
            ("erases", amount(erasure["events"], erasure["counts"])),
            ("by", erasure["requested_by"]),
            ("reason", erasure["reason"]),
            ("begun", output.timestamp(erasure["begun_at"])),
            ("finished", output.timestamp(erasure["finished_at"])),
        ]
    )


def print_space(groups: list[dict[str, Any]]) -> None:
    rows = [
        (one["owner"], one["kind"], one["handler"], f"{one['events']:,}", f"{one['bytes']:,}")
        for one in groups
    ]
    output.print_table(("owner", "kind", "handler", "events", "bytes"), rows)
