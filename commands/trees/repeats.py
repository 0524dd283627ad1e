"""Refusing a call that repeats an overtaken one.

An overtaken call has no result in the conversation yet, which tempts a model to make it again.
"""

from collections.abc import Iterator
from typing import Any

import orjson

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.trees import settings
from tasktrail.commands.trees.call_waits import jobs_of
from tasktrail.commands.trees.guards import find_node, known_node
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.trees import arguments, node, tools
from tasktrail.domain.trees.events import CallPrepared
from tasktrail.domain.trees.tree import Tree
from tasktrail.domain.wire.canonical import canonical
from tasktrail.domain.wire.errors import TasktrailError

Arguments = dict[str, Any]


def require_first(
    unit: Unit,
    tree: Tree,
    node_id: str,
    job: Job,
    call: dict[str, Any],
    parameters: Any,
    final: bytes,
) -> None:
    """`job` makes `call`, with the arguments `final`. It works for the tree's call `node_id`."""
    if node_id not in tree.calls or call["name"] == tree.entry_node:
        return
    earlier = _EarlierCalls(unit, tree, job, call["name"], parameters)
    for own, merged in earlier.before(tree.calls[node_id].lap):
        # The settings may have changed between the two, so equal own arguments count as well.
        is_spelled_alike = canonical(own) == canonical(call["arguments"])
        if is_spelled_alike or canonical(merged) == canonical(orjson.loads(final)):
            message = (
                f"this call of {call['name']} was made earlier with the same arguments, so it was "
                "not made again; the outcome of the earlier call will follow"
            )
            raise TasktrailError("conflict", message, reason=tools.ALREADY_MADE)


class _EarlierCalls:
    """The overtaken calls of one tool whose outcomes the conversation has not been told."""

    def __init__(self, unit: Unit, tree: Tree, job: Job, tool: str, parameters: Any) -> None:
        self._unit = unit
        self._tree = tree
        self._handler = job.handler
        self._reader = unit.acting_for(job)
        self._tool = tool
        self._parameters = parameters

    def before(self, lap: int) -> Iterator[tuple[Arguments, Arguments]]:
        """Yield the own and the final arguments of each that began before this lap.

        A call that is hidden from the new one is left out, or the refusal would give it away.
        """
        unit, tree = self._unit, self._tree
        for node_id, call in tree.calls.items():
            if call.lap >= lap or not self._reader.may_read(tree.owner, call.restriction):
                continue
            # Without `no-entry`, a call that is not running may be a step of the entry node's own
            # loop, such as a model call.
            if call.tool == self._tool and (call.no_entry or call.state == "started"):
                yield self._of_node(node_id)
            for job in jobs_of(unit, tree, node_id):
                if job.parent_id and job.handler == self._handler:
                    yield from self._of_child(job)
        for node_id, outcome in tree.late.items():
            called = known_node(unit, tree.id, node_id)
            is_seen = known_node(unit, tree.id, outcome.answer or node_id).is_readable_by
            if outcome.lap < lap and called.tool == self._tool and is_seen(self._reader):
                yield self._of_node(node_id)

    def _of_node(self, node_id: str) -> tuple[Arguments, Arguments]:
        call = {"arguments": {}, **self._unit.inputs.data(self._tree.id, node_id)}
        return call["arguments"], self._final(call, node.job_id_of(self._tree.id, node_id))

    def _of_child(self, job: Job) -> Iterator[tuple[Arguments, Arguments]]:
        call = self._unit.inputs.call(job.stream)
        if call["name"] == self._tool:  # All stored tools share one handler.
            yield call["arguments"], self._final(call, job.id)

    def _final(self, call: dict[str, Any], job_id: str) -> Any:
        """The arguments that the call has got, or would get if it began now."""
        unit, tree = self._unit, self._tree
        if unit.exists(preparation := node.preparation_stream(job_id)):
            prepared = unit.event(preparation, 1).body_as(CallPrepared)
        else:
            values = settings.current(unit, tree).get(self._tool, {})
            defaults, names = arguments.additions(self._parameters, values, call["arguments"])
            prepared = CallPrepared(
                defaults=defaults,
                settings=names,
                settings_version=tree.settings_version,
                references=self._readable_references(call["arguments"]),
            )
        return orjson.loads(unit.inputs.merged(call, prepared, tree.id, unit.event))

    def _readable_references(self, own: Arguments) -> dict[str, str]:
        references = arguments.references(own, ()) if arguments.used_nodes(own) else {}
        return {
            path: node_id
            for path, node_id in references.items()
            if (used := find_node(self._unit, self._tree.id, node_id))
            and used.is_readable_by(self._reader)
        }
