"""Printing the outcomes of replays."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.trees.replay_sets import Outcome
from tasktrail.adapters.client.trees.replays import ReplayReport, ReportedCall, ReportedTree
from tasktrail.commands.trees.replays.starting import NOTHING_TO_REPLAY
from tasktrail.domain.wire.errors import TasktrailError

_CHARS = 400


def verdict(outcome: Outcome) -> str:
    """One word: same, different, diverged, failed, cancelled, skipped or refused."""
    if isinstance(outcome, TasktrailError):
        return "skipped" if outcome.reason == NOTHING_TO_REPLAY else "refused"
    if outcome.status == "completed":
        return "same" if outcome.same_calls else "different"
    return outcome.status


def as_json(outcomes: dict[str, Outcome]) -> dict[str, Any]:
    items = []
    for tree_id, outcome in outcomes.items():
        if isinstance(outcome, TasktrailError):
            fields = {"replay_of": tree_id, "error": outcome.to_wire()}
        else:
            fields = outcome.model_dump(mode="json")
        items.append({"verdict": verdict(outcome), **fields})
    return {"items": items, "counts": Counter(map(verdict, outcomes.values()))}


def print_all(outcomes: dict[str, Outcome]) -> None:
    for tree_id, outcome in outcomes.items():
        rows = [("tree", tree_id), ("verdict", verdict(outcome))]
        rows += _rows(outcome) if isinstance(outcome, ReplayReport) else [("why", outcome.message)]
        output.print_fields(rows)
        print()
    counts = Counter(map(verdict, outcomes.values()))
    summary = ", ".join(f"{count} {word}" for word, count in counts.most_common())
    reports = [one for one in outcomes.values() if isinstance(one, ReplayReport)]
    output.print_fields([("in all", summary), *(_figures(reports) if len(reports) > 1 else ())])


def _rows(report: ReplayReport) -> list[tuple[str, str]]:
    rows = [("replay", report.tree_id), ("turns", f"{len(report.turns)} of {report.planned_turns}")]
    if report.open_turns:
        rows.append(("left out", f"turns that had not ended: {report.open_turns}"))
    if report.hidden_nodes:
        rows.append(("left out", f"nodes that an acl hides: {report.hidden_nodes}"))
    if difference := report.difference:
        rows.append(("first difference", f"in turn {difference.turn}"))
        rows.append(("  old call", _call(difference.original)))
        rows.append(("  new call", _call(difference.replay)))
        if report.diverged_at not in (None, difference.replay):
            rows.append(("diverged at", _call(report.diverged_at)))
    for label, side in (("old answer", report.original), ("new answer", report.replay)):
        rows.append((label, "none" if side.answer is None else output.brief(side.answer, _CHARS)))
    return rows + _figures([report])


def _call(call: ReportedCall | None) -> str:
    return f"{call.name}({output.brief(call.arguments, _CHARS)})" if call else "none"


def _figures(reports: Sequence[ReplayReport]) -> list[tuple[str, str]]:
    old, new = [one.original for one in reports], [one.replay for one in reports]
    figures = (("tokens", _tokens), ("cost", _cost), ("time", _time))
    return [(label, f"{spell(old)} → {spell(new)}") for label, spell in figures]


def _tokens(trees: Sequence[ReportedTree]) -> str:
    return f"{sum(tree.input_tokens + tree.output_tokens for tree in trees):,}"


def _cost(trees: Sequence[ReportedTree]) -> str:
    known = [tree.cost for tree in trees if tree.cost is not None]
    return f"${sum(known):,.4f}" if len(known) == len(trees) else "unknown"


def _time(trees: Sequence[ReportedTree]) -> str:
    return f"{sum(tree.seconds for tree in trees):,.1f} s"
