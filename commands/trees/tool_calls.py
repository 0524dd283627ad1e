"""What a worker does under the lease of a tool's job: begin the call, end it, call another tool."""

from itertools import islice
from typing import Annotated, Any

import orjson
from pydantic import AfterValidator, Field, model_validator

from tasktrail.commands.access import quotas
from tasktrail.commands.engine import declare
from tasktrail.commands.engine.checks import Check, schema_json
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import children, new_jobs, spawning
from tasktrail.commands.jobs.endings import LeaseEnded
from tasktrail.commands.jobs.guards import (
    LAST_LEASE_HOLDER,
    LEASE_HOLDER,
    LeaseCommand,
)
from tasktrail.commands.jobs.journaling import journaled_command
from tasktrail.commands.jobs.marks import earlier_mark
from tasktrail.commands.jobs.waits import KeyedCall
from tasktrail.commands.trees import call_jobs, outcomes, turns
from tasktrail.commands.trees.appending import OnError
from tasktrail.commands.trees.guards import known_node, known_tree, readable_node, record
from tasktrail.commands.trees.new_nodes import ToolDefinitions
from tasktrail.commands.trees.validation import validate_nodes
from tasktrail.domain import limits
from tasktrail.domain.jobs import events as jobs
from tasktrail.domain.jobs.handlers import JobKind
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.tasks import functions
from tasktrail.domain.trees import arguments, node, tools
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees.drafts import Draft, SubtaskChains, located
from tasktrail.domain.trees.linking import Linker
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Name, Result, ToolName, Value
from tasktrail.domain.wire.values import BadValue, plain, spell_path

_SANDBOX = tools.handler_of(tools.SANDBOX)


class BeginCall(LeaseCommand):
    """Get a tool's merged and validated arguments. If this is refused, send `lease.fail`."""


class CallBegun(Result):
    """Large `arguments` are left out; `lease.arguments` then gives their JSON in `parts`.

    `code` is a stored tool's. With `once`, run the tool under that key of the outbound ledger.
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


class EndCall(LeaseCommand):
    """End a tool's job with a plain `value`, or with child `chains`, and append the outcome.

    With `take_interjections`, those that are queued go ahead of one chain that ends in a call.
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


class CallTool(KeyedCall):
    """Run a tool as a child of the leased job. Its value is that job's output, and not a node."""

    name: ToolName
    arguments: Annotated[dict[str, Any], AfterValidator(plain)] = Field(default={})
    once: Name | None = None


def prefetch_preparation(log_id: str, principal: str, command: BeginCall) -> list[str]:
    return [node.preparation_stream(command.job_id)]


def _require_tool(job: Job) -> None:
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
    _require_tool(job)
    place = _place(unit, job)
    tree = known_tree(unit, place[0]) if place else None
    call, code = unit.inputs.call(job.stream), None
    if stored := _stored_function(unit, job):
        parameters, code = None, stored.code
    elif job.handler == _SANDBOX:
        assert place
        defined_at = call.get("definition") or known_node(unit, *place).definition
        definition = unit.inputs.data(place[0], defined_at or "")
        parameters, code = definition["parameters"], definition["code"]
    else:
        handler = unit.handler(job.handler)
        assert handler and job.lease
        parameters = handler.versions[job.lease.handler_version].input_schema

    preparation = node.preparation_stream(job.id)
    is_new = not unit.exists(preparation)
    if is_new:
        prepared = _prepare(unit, job, place[0] if place else "", call, parameters)
    else:
        prepared = unit.event(preparation, 1).body_as(e.CallPrepared)
    text = unit.inputs.merged(call, prepared, place[0] if place else "")
    if len(text) > limits.ARGUMENT_BYTES:
        raise _too_large()
    if parameters is not None:
        unit.require([Check(schema_json(parameters), text, "arguments")])
    is_large = len(text) > limits.INLINE_VALUE_BYTES
    if is_new and (prepared.defaults or prepared.settings or prepared.references or is_large):
        unit.record_in_stream(job, preparation, prepared)
    return {
        "name": call["name"],
        "arguments": None if is_large else orjson.loads(text),
        "parts": -(-len(text) // limits.BLOB_PART_BYTES) if is_large else 0,
        "code": code,
        "once": call.get("once"),
        "tree_id": place[0] if place else None,
        "node_id": place[1] if place else None,
        "entry_node": tree.entry_node if tree else None,
        "position": job.position,
    }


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

    has_settings = tree_id and known_tree(unit, tree_id).has_settings
    settings = unit.inputs.settings(tree_id, call["name"]) if has_settings else {}
    defaults, names = arguments.additions(parameters, settings, call["arguments"])
    return e.CallPrepared(
        defaults=defaults or None, settings=names or None, references=references or None
    )


def _too_large() -> TasktrailError:
    message = f"with their references, the arguments are over {limits.ARGUMENT_BYTES >> 20} MiB"
    return TasktrailError("too_large", message, "arguments")


@declare.command("lease.end_call", who=LAST_LEASE_HOLDER, returns=LeaseEnded)
def end_call(unit: Unit, command: EndCall, job: Job) -> Reply:
    if not job.live:
        return {"status": job.status}
    _require_tool(job)
    place = node.called_at(job.origin)
    if place is None:
        if command.chains is not None:
            message = "a tool that code has called has no node, and so cannot return subtasks"
            raise TasktrailError("invalid", message, "chains")
        inline, blob = unit.inline_or_blob(command.value)
        unit.record(job, jobs.Succeeded(output=inline, output_blob=blob))
        return {"status": job.status}

    # The outcome is stored once, in the tree, and the job's output says where.
    tree, node_id = known_tree(unit, place[0]), place[1]
    succeeded = jobs.Succeeded(output={"tree_id": tree.id, "node_id": node_id})
    if command.chains is None:
        unit.cause = unit.record(job, succeeded).position
        outcomes.succeed(unit, tree, node_id, command.value)
    else:
        linker, given = Linker(unit.now // 1000), list(located(command.chains))
        if tree.calls[node_id].no_entry:
            given = [
                [one for one in chain if not _calls(one[1], tree.entry_node)] for chain in given
            ]
        given = [chain for chain in given if chain]
        takes = command.take_interjections and len(given) == 1
        takes = takes and given[0][-1][1]["content"]["type"] == "functioncall"
        taken = turns.interjected(unit, tree, tree.calls[node_id].restriction) if takes else {}
        ahead = [((), draft) for drafts in taken.values() for draft in drafts]
        chains = [linker.chain([*ahead, *chain], node_id, None) for chain in given]
        owner = unit.rights_of(tree.owner, tree.calls[node_id].restriction)
        validate_nodes(unit, owner, tree.owner, (one for chain in chains for one in chain))
        unit.cause = unit.record(job, succeeded).position
        outcomes.conclude(unit, tree, node_id, "subtasks", chains, stops=command.on_error == "stop")
        ids = (one["id"] for chain in chains for _, one in chain)
        for turn, drafts in taken.items():
            node_ids = [*islice(ids, len(drafts)), chains[0][-1].node["id"]]
            record(unit, tree, e.TurnStarted(turn=turn, node_ids=node_ids))
    return {"status": job.status}


def _calls(draft: Draft, tool: str | None) -> bool:
    return bool(
        draft["content"]["type"] == "functioncall" and draft["content"]["data"]["name"] == tool
    )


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
    if mark := earlier_mark(job, "child", command.key, fingerprint):
        child = children.marked(unit, job, mark)
    else:
        spawning.require_room(unit, job, 1)
        planned = children.plan(unit, job, _tool_child(unit, job, command), job.owner, job.tags)
        quotas.require_jobs(unit, job.owner, not planned.exists)
        child = children.record(unit, job, planned, fingerprint)
    return {"job_id": child.id, "key": command.key, "status": child.status, "handler_known": True}


def _tool_child(unit: Unit, job: Job, command: CallTool) -> jobs.Spawned:
    definition = None
    if place := _place(unit, job):
        scope = known_node(unit, *place).last_definition
        definition = ToolDefinitions(unit, place[0]).nearest(scope, command.name)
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
