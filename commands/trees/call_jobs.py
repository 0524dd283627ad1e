"""Starting the job of a call that is ready. If nobody offers its tool, the call waits a while."""

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import new_jobs
from tasktrail.commands.jobs.new_jobs import NewJob, may_call
from tasktrail.commands.trees import outcomes, settings
from tasktrail.commands.trees.guards import known_node, known_tree, record
from tasktrail.commands.trees.replays import calls as replays
from tasktrail.domain import limits
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.jobs import events as jobs
from tasktrail.domain.jobs.handlers import Handler
from tasktrail.domain.trees import agent, node, tools
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees.node import Node
from tasktrail.domain.trees.tree import Tree
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError


def handler_for(
    unit: Unit, tool: str, owner: str, author: Caller, definition: Node | None
) -> Handler:
    """The handler that runs a tool: a worker's, else the sandbox's, else the owner's client's."""
    handler = unit.handler(tools.handler_of(tool))
    if handler is None and definition and definition.has_code and definition.is_readable_by(author):
        handler = unit.handler(tools.handler_of(tools.SANDBOX))
        if handler is None:
            message = f"tool {tool!r} is stored code, and no worker has tasktrail[sandbox]"
            raise TasktrailError("not_found", message, "name", "unknown_tool")
    handler = handler or unit.handler(tools.handler_of(tool, owner))
    if handler is None:
        is_standard = tool in (agent.ENTRY_NODE, agent.COMPLETION)
        why = agent.NO_MODEL if is_standard else "no worker has ever offered it"
        message = f"there is no tool {tool!r}: {why}"
        raise TasktrailError("not_found", message, "name", "unknown_tool")
    if not may_call(author, handler.current.callers):
        message = f"{author.name} is not among the callers of tool {tool!r}"
        raise TasktrailError("forbidden", message, "name", "forbidden")
    return handler


def start(unit: Unit, tree: Tree, node_id: str) -> None:
    if replays.intercept(unit, tree, node_id):
        return
    call = tree.calls[node_id]
    author = unit.rights_of(call.author, call.restriction)
    defined_at = known_node(unit, tree.id, node_id).definition
    definition = known_node(unit, tree.id, defined_at) if defined_at else None
    try:
        handler = handler_for(unit, call.tool, tree.owner, author, definition)
        if tree.unchecked_settings:
            settings.require_valid(unit, tree, author)
    except TasktrailError as refusal:
        if refusal.code == "not_found" and (grace := _grace_left(unit, tree, node_id, refusal)):
            record(unit, tree, e.CallStalled(node_id=node_id, until=unit.now + grace))
        else:
            outcomes.fail(unit, tree, node_id, refusal.reason or refusal.code, refusal.message)
        return
    job_id = node.job_id_of(tree.id, node_id)
    started = record(unit, tree, e.CallStarted(node_id=node_id, job_id=job_id))
    spawned = new_jobs.describe(
        unit,
        handler.name,
        spawned_by=call.author,
        origin=node.stream(tree.id, node_id),
        scope=tree.scope,
        title=call.tool,
    )
    new = NewJob(job_id, spawned, tree.owner, tree.tags, call.restriction)
    job = new_jobs.spawn(unit, new, started)
    if tree.paused and not job.paused:
        unit.record(job, jobs.Paused(), started)


def try_again(unit: Unit, tree_id: str, node_id: str) -> None:
    """Try to start a stalled call, since a tool was registered or its grace period has ended."""
    tree = known_tree(unit, tree_id)
    unit.cause = tree.calls[node_id].since
    start(unit, tree, node_id)


def _grace_left(unit: Unit, tree: Tree, node_id: str, refusal: TasktrailError) -> int:
    """How much longer the call may wait for its tool, not counting the server's downtime.

    If the turn has already waited in vain for this tool, it does not wait again.
    """
    call = tree.calls[node_id]
    if (
        call.state == "pending"
        and tools.error_signature(call.tool, refusal.message) in tree.repeats
    ):
        return 0
    waited = unit.uptime_since(call.stalled_at or unit.now)
    return max(0, times.span(limits.TOOL_GRACE_S) - waited)
