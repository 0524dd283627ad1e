"""What a retry keeps of the journal of the job that it follows."""

from collections.abc import Iterator
from functools import partial

from tasktrail.commands.unit import Unit
from tasktrail.domain import agent
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.events import Blob
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs import journal
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.jobs.views import View
from tasktrail.domain.trees import node, tree
from tasktrail.domain.trees.events import NodeAppended


def kept_of(unit: Unit, failed: Job, from_step: str | None = None) -> list[e.Kept]:
    """Children are not among these: each is looked for when the retry spawns its key."""
    versions, recall = range(2, failed.version), partial(unit.recall, failed)
    unit.world.state.prefetch((failed.stream, version) for version in versions)
    entries = [entry for version in versions if (entry := journal.entry(recall(version), recall))]
    steps = [entry for entry in entries if entry["kind"] == "step"]
    if from_step is None:
        inherited = [entry for entry in entries if isinstance(recall(entry["entry"]).body, e.Kept)]
        cut = 1 + max((entry["entry"] for entry in steps + inherited), default=0)
    elif not (cut := next((step["entry"] for step in steps if step["key"] == from_step), 0)):
        message = f"job {failed.id} has no step {from_step!r}; job.steps lists those that it has"
        raise TasktrailError("not_found", message, "from_step")
    return [_kept(entry) for entry in _chosen(unit, entries, cut)]


def _chosen(unit: Unit, entries: list[View], cut: int) -> Iterator[View]:
    completed = {one["entry"] for one in entries if one["kind"] == "step" and "error" not in one}
    last_step = max((number for number in completed if number < cut), default=0)
    # A mishap stands if a kept step came after it, since that step's input may rest on it.
    redone = {number for number in _commands_that_failed(unit, entries) if number > last_step}
    first_redone = min(redone, default=None)
    for entry in entries:
        number = entry["entry"]
        match entry.get("outcome") or entry["kind"]:
            case "step":
                keeps = number < cut and number in completed
            case "time" | "elapsed" | "signalled":
                keeps = number < cut
            case "timed_out":
                keeps = number < last_step
            case "command" | "cancel":
                keeps = number not in redone
            case "finished":
                keeps = first_redone is None or number < first_redone
            case _:
                keeps = False
        if keeps:
            yield entry


def _commands_that_failed(unit: Unit, entries: list[View]) -> list[int]:
    """The last append or turn on each tree that has ended in an error."""
    last = {
        entry["value"]["tree_id"]: entry["entry"]
        for entry in entries
        if entry["kind"] == "command" and "node_ids" in entry["value"]
    }
    return [number for tree_id, number in last.items() if _has_failed(unit, tree_id)]


def _has_failed(unit: Unit, tree_id: str) -> bool:
    state = unit.world.state
    found = state.find(tree.stream(tree_id))
    assert isinstance(found, tree.Tree)
    if found.busy or found.answer is None:
        return False
    answer = state.recall(node.stream(tree_id, found.answer), 1).body_as(NodeAppended)
    return answer.type == "error" or agent.GAVE_UP in answer.node.get("label", ())


def _kept(entry: View) -> e.Kept:
    fields = {name: entry[name] for name in entry.keys() & e.Kept.model_fields.keys()}
    if ref := entry.get("value_blob"):
        fields["value_blob"] = Blob(digest=ref["digest"], size=ref["size"])
    return e.Kept(**fields)
