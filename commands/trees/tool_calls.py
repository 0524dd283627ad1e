"""What a worker sends while it runs a tool: `lease.begin_call` and `lease.call_tool`."""

import hashlib
import math
from typing import Annotated, Any

import orjson
from pydantic import AfterValidator, Field

from tasktrail.commands.access import quotas
from tasktrail.commands.engine import declare
from tasktrail.commands.engine.checks import Check, schema_json
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import children, new_jobs, spawning
from tasktrail.commands.jobs.call_records import earlier_call
from tasktrail.commands.jobs.guards import (
    LEASE_HOLDER,
    LeaseCommand,
)
from tasktrail.commands.jobs.journaling import journaled_command
from tasktrail.commands.jobs.waits import KeyedCall
from tasktrail.commands.trees import call_jobs, repeats, settings
from tasktrail.commands.trees.guards import known_node, known_tree, readable_node
from tasktrail.commands.trees.new_nodes import ToolDefinitions
from tasktrail.commands.trees.replays import calls as replays
from tasktrail.domain import limits
from tasktrail.domain.jobs import events as jobs
from tasktrail.domain.jobs.handlers import JobKind
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.tasks import functions
from tasktrail.domain.trees import arguments, inputs, node, tools
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees.settings import require_known
from tasktrail.domain.trees.tree import Tree
from tasktrail.domain.wire.canonical import fingerprint
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Name, Result, ToolName
from tasktrail.domain.wire.values import plain, spell_path

_SANDBOX = tools.handler_of(tools.SANDBOX)
_QUICK_BYTES = 16 * limits.KIB


class BeginCall(LeaseCommand):
    """Get a tool's merged and validated arguments. If this is refused, send `lease.fail`."""


class CallBegun(Result):
    """If `arguments` is large it is null, and `lease.arguments` gives its JSON in `parts` parts.

    `code` is set for a stored tool. If `once` is set, run the tool under that key of the outbound
    ledger. If an `acl` restricts the call, `audience` is equal for calls with the same readers.
    `tools_mark` is equal for calls for which `tool.list` would now give the same.
    """

    name: str
    arguments: dict[str, Any] | None
    parts: int
    code: str | None
    once: str | None
    tree_id: str | None
    node_id: str | None
    entry_node: str | None
    position: int
    audience: str | None = None
    tools_mark: str | None = None


class CallTool(KeyedCall):
    """Run a tool as a child of the leased job. Its value is the child's output, and not a node."""

    name: ToolName
    arguments: Annotated[dict[str, Any], AfterValidator(plain)] = Field(default={})
    once: Name | None = None


def prefetch_preparation(log_id: str, principal: str, command: BeginCall) -> list[str]:
    return [node.preparation_stream(command.job_id)]


def require_tool(job: Job) -> None:
    if job.kind is not JobKind.TOOL:
        raise TasktrailError("invalid", f"job {job.id} does not run a tool", "job_id")


def _place(unit: Unit, job: Job) -> tuple[str, str] | None:
    """The tree and the call that the job works for, directly or through its ancestors."""
    root = unit.known_job(job.root_id)
    return node.called_at(root.origin) if root.owner == job.owner else None


@declare.command(
    "lease.begin_call", who=LEASE_HOLDER, returns=CallBegun, prefetch=prefetch_preparation
)
def begin_call(unit: Unit, command: BeginCall, job: Job) -> Reply:
    require_tool(job)
    return _begin(unit, job, is_new=not unit.exists(node.preparation_stream(job.id)))


def begin_if_quick(unit: Unit, job: Job) -> Reply | None:
    """For a first claim. A call is not quick if it is large, or uses other nodes or stored code."""
    is_untouched = job.version == 2  # It has been spawned and claimed, and so is not prepared.
    place = node.called_at(job.origin) if is_untouched else None
    if place is None or job.handler == _SANDBOX or known_node(unit, *place).size > _QUICK_BYTES:
        return None
    if arguments.USE in unit.inputs.call(job.stream)["arguments"]:
        return None
    return _begin(unit, job, is_new=True)


def _begin(unit: Unit, job: Job, *, is_new: bool) -> Reply:
    place = _place(unit, job)
    tree_id, node_id = place or (None, None)
    tree = known_tree(unit, tree_id) if tree_id else None
    call = unit.inputs.call(job.stream)
    parameters, code = _parameters_and_code(unit, job, call, place)

    # Once a preparation is recorded, every later attempt gets the same arguments.
    preparation = node.preparation_stream(job.id)
    if is_new:
        prepared = _prepare(unit, job, tree_id or "", call, parameters)
    else:
        prepared = unit.event(preparation, 1).body_as(e.CallPrepared)

    text = unit.inputs.merged(call, prepared, tree_id or "", unit.event)
    if len(text) > limits.ARGUMENT_BYTES:
        raise _too_large()
    if parameters is not None:
        [problem] = unit.violations([Check(schema_json(parameters), text, "arguments")])
        if problem and tree and call["name"] == tree.entry_node:
            _blame_settings(unit, tree, prepared, parameters)
        if problem:
            raise problem
    if tree and node_id and tree.lap and is_new and not job.journal_end:
        repeats.require_first(unit, tree, node_id, job, call, parameters, text)

    is_large = len(text) > limits.INLINE_VALUE_BYTES
    if is_new and (prepared.defaults or prepared.settings or prepared.references or is_large):
        unit.record_in_stream(job, preparation, prepared)
    return {
        "name": call["name"],
        "arguments": None if is_large else orjson.loads(text),
        "parts": math.ceil(len(text) / limits.BLOB_PART_BYTES) if is_large else 0,
        "code": code,
        "once": call.get("once"),
        "tree_id": tree_id,
        "node_id": node_id,
        "entry_node": tree.entry_node if tree else None,
        "position": job.position,
        "audience": fingerprint(list(map(list, job.restriction))) if job.restriction else None,
        "tools_mark": _tools_mark(unit, job, place),
    }


def _tools_mark(unit: Unit, job: Job, place: tuple[str, str] | None) -> str:
    definition = place and known_node(unit, *place).last_definition
    stored = (place[0], definition) if place and definition else None
    inputs = (unit.handlers_stamp, unit.access.version, job.owner, job.restriction, stored)
    return hashlib.sha256(orjson.dumps(inputs)).hexdigest()[:32]


def _blame_settings(unit: Unit, tree: Tree, prepared: e.CallPrepared, parameters: Any) -> None:
    """Refuse the entry node's settings if they are at fault, since calling it again cannot help."""
    tool, names = tree.entry_node or "", prepared.settings or ()
    stored = inputs.tool_settings(unit.event, tree.id, prepared.settings_version or 1)
    values = {name: stored[tool][name] for name in names}
    require_known(parameters, values, ("tool_settings", tool))
    settings.require_values(unit, tool, parameters, values)


def prepared_arguments(unit: Unit, job: Job) -> tuple[str, bytes]:
    """The tool's name and its final arguments as JSON. From now on, they cannot change."""
    place = _place(unit, job)
    tree_id, call = place[0] if place else "", unit.inputs.call(job.stream)
    preparation = node.preparation_stream(job.id)
    if not unit.exists(preparation):
        parameters, _ = _parameters_and_code(unit, job, call, place)
        unit.record_in_stream(job, preparation, _prepare(unit, job, tree_id, call, parameters))
    prepared = unit.event(preparation, 1).body_as(e.CallPrepared)
    return call["name"], unit.inputs.merged(call, prepared, tree_id, unit.event)


def _parameters_and_code(
    unit: Unit, job: Job, call: dict[str, Any], place: tuple[str, str] | None
) -> tuple[Any, str | None]:
    """The schema of the tool's arguments, and its code if it runs in the sandbox."""
    if stored := _stored_function(unit, job):
        return None, stored.code
    if job.handler == _SANDBOX:
        assert place
        defined_at = call.get("definition") or known_node(unit, *place).definition
        definition = unit.inputs.data(place[0], defined_at or "")
        return definition["parameters"], definition["code"]
    handler = unit.handler(job.handler)
    assert handler and job.lease
    return unit.registration(handler, job.lease.handler_version).input_schema, None


def _prepare(
    unit: Unit, job: Job, tree_id: str, call: dict[str, Any], parameters: Any
) -> e.CallPrepared:
    references = arguments.references(call["arguments"], ("arguments",))
    spawned_by = unit.job_event(job, 1).body_as(jobs.Spawned).spawned_by
    author = unit.rights_of(spawned_by, job.restriction)
    streams = [node.stream(tree_id, node_id) for node_id in references.values()]
    unit.load(streams)
    size = sum(
        readable_node(unit, author, tree_id, node_id, spell_path(["arguments", "$use", path])).size
        for path, node_id in references.items()
    )
    if size > 2 * limits.ARGUMENT_BYTES:
        raise _too_large()
    unit.load_events((name, 1) for name in streams)

    version, values = 1, {}
    if tree_id and (tree := known_tree(unit, tree_id)).has_settings:
        version = settings.version_for(unit, tree, job)
        values = inputs.tool_settings(unit.event, tree_id, version).get(call["name"], {})
    defaults, names = arguments.additions(parameters, values, call["arguments"])
    return e.CallPrepared(
        defaults=defaults or None,
        settings=names or None,
        settings_version=version if names and version > 1 else None,
        references=references or None,
    )


def _too_large() -> TasktrailError:
    message = f"with their references, the arguments are over {limits.ARGUMENT_BYTES >> 20} MiB"
    return TasktrailError("too_large", message, "arguments")


def _stored_function(unit: Unit, job: Job) -> functions.Stored | None:
    if job.handler != _SANDBOX or _place(unit, job):
        return None
    name = functions.stream(unit.inputs.call(job.stream)["name"])
    return unit.event(name, 1).body_as(functions.Stored)


@journaled_command("lease.call_tool", returns=spawning.SpawnResult)
def call_tool(unit: Unit, command: CallTool, job: Job) -> Reply:
    fingerprint = command.identity()
    stored = _stored_function(unit, job)
    if stored and stored.tools is not None and command.name not in stored.tools:
        message = f"{command.name!r} is not among the tools of function {stored.name!r}"
        raise TasktrailError("forbidden", message, "name")
    if call_record := earlier_call(job, "child", command.key, fingerprint):
        child = children.recorded_child(unit, job, call_record)
    else:
        spawning.require_room(unit, job, 1)
        planned = children.plan(unit, job, _tool_child(unit, job, command), job.owner, job.tags)
        quotas.require_jobs(unit, job.owner, 0 if planned.exists else 1)
        child = children.record(unit, job, planned, fingerprint)
    return {"job_id": child.id, "key": command.key, "status": child.status, "handler_known": True}


def _tool_child(unit: Unit, job: Job, command: CallTool) -> jobs.Spawned:
    replays.require_live(unit, job, command.name)
    definition = None
    if place := _place(unit, job):
        last_definition = known_node(unit, *place).last_definition
        definition = ToolDefinitions(unit, place[0]).nearest(last_definition, command.name)
    handler = call_jobs.handler_for(unit, command.name, job.owner, unit.acting_for(job), definition)
    call = {"name": command.name, "arguments": command.arguments}
    if command.once:
        call["once"] = command.once
    if definition and handler.name == _SANDBOX:
        call["definition"] = definition.id
    return new_jobs.describe(
        unit,
        handler.name,
        spawned_by=job.owner,
        parent=job,
        input=call,
        key=command.key,
        title=command.name,
    )
