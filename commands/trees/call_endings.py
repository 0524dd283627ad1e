"""`lease.end_call`: a worker reports what a tool has returned."""

from itertools import islice

from pydantic import model_validator

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.endings import LeaseEnded
from tasktrail.commands.jobs.guards import LAST_LEASE_HOLDER, LeaseCommand
from tasktrail.commands.trees import outcomes, turns
from tasktrail.commands.trees.appending import OnError
from tasktrail.commands.trees.guards import known_tree, record
from tasktrail.commands.trees.tool_calls import require_tool
from tasktrail.commands.trees.validation import validate_nodes
from tasktrail.domain.jobs import events as jobs
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees import node
from tasktrail.domain.trees.drafts import Draft, SubtaskChains, located
from tasktrail.domain.trees.linking import Linker
from tasktrail.domain.trees.tree import Tree
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Value
from tasktrail.domain.wire.values import BadValue


class EndCall(LeaseCommand):
    """End a tool's job with a plain `value`, or with child `chains`, and append the outcome.

    With `take_interjections`, queued interjections are put at the start of the chain. That needs a
    single chain which ends in a call.
    """

    value: Value = None
    chains: SubtaskChains = None
    on_error: OnError = "continue"
    take_interjections: bool = False

    @model_validator(mode="after")
    def _one_of_them(self) -> "EndCall":
        if self.value is not None and self.chains is not None:
            raise BadValue("needs either value or chains, and not both")
        return self


@declare.command("lease.end_call", who=LAST_LEASE_HOLDER, returns=LeaseEnded)
def end_call(unit: Unit, command: EndCall, job: Job) -> Reply:
    if not job.live:
        return {"status": job.status}
    require_tool(job)

    place = node.called_at(job.origin)
    if place is None:
        _end_without_node(unit, command, job)
        return {"status": job.status}

    tree, node_id = known_tree(unit, place[0]), place[1]
    if command.chains is None:
        _succeed_job(unit, job, tree, node_id)
        outcomes.succeed(unit, tree, node_id, command.value)
    else:
        _end_with_subtasks(unit, command, job, tree, node_id)
    return {"status": job.status}


def _end_without_node(unit: Unit, command: EndCall, job: Job) -> None:
    if command.chains is not None:
        message = "a tool that code has called has no node, and so cannot return subtasks"
        raise TasktrailError("invalid", message, "chains")
    inline, blob = unit.inline_or_blob(command.value)
    unit.record(job, jobs.Succeeded(output=inline, output_blob=blob))


def _succeed_job(unit: Unit, job: Job, tree: Tree, node_id: str) -> None:
    """The outcome is stored only in the tree, so the job's output just points to the call."""
    succeeded = unit.record(job, jobs.Succeeded(output={"tree_id": tree.id, "node_id": node_id}))
    unit.cause = succeeded.position


def _end_with_subtasks(unit: Unit, command: EndCall, job: Job, tree: Tree, node_id: str) -> None:
    assert command.chains is not None
    call = tree.calls[node_id]
    given = list(located(command.chains))
    if call.no_entry:
        given = [
            [(path, draft) for path, draft in chain if not _is_call_of(draft, tree.entry_node)]
            for chain in given
        ]
    given = [chain for chain in given if chain]

    interjections: dict[int, list[Draft]] = {}
    if command.take_interjections and len(given) == 1:
        _, last = given[0][-1]
        if last["content"]["type"] == "functioncall":
            interjections = turns.interjected(unit, tree, call.restriction)

    linker = Linker(unit.now // 1000)
    ahead = [((), draft) for drafts in interjections.values() for draft in drafts]
    chains = [linker.chain([*ahead, *chain], node_id, None) for chain in given]
    nodes = [one for chain in chains for one in chain]
    validate_nodes(unit, unit.rights_of(tree.owner, call.restriction), tree.owner, nodes)

    _succeed_job(unit, job, tree, node_id)
    outcomes.conclude(unit, tree, node_id, "subtasks", chains, stops=command.on_error == "stop")

    # Each interjection starts a turn, made of its own nodes and the call that ends the chain.
    ids = (one["id"] for _, one in nodes)
    for turn, drafts in interjections.items():
        node_ids = [*islice(ids, len(drafts)), nodes[-1].node["id"]]
        record(unit, tree, e.TurnStarted(turn=turn, node_ids=node_ids))


def _is_call_of(draft: Draft, tool: str | None) -> bool:
    return bool(
        draft["content"]["type"] == "functioncall" and draft["content"]["data"]["name"] == tool
    )
