"""Offering tools. A worker's tool serves everyone, and a client's serves only that client."""

from typing import Annotated, Any

from pydantic import BaseModel, ValidatorFunctionWrapHandler, WrapValidator

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.checks import schema_check
from tasktrail.commands.engine.requests import Decision, Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.guards import require_worker
from tasktrail.commands.jobs.workers import HandlerSettings, hand_back, record_registration
from tasktrail.domain import limits
from tasktrail.domain.access.who import ANYONE, Who
from tasktrail.domain.jobs import events as jobs
from tasktrail.domain.jobs import handlers
from tasktrail.domain.jobs.retry import Failure
from tasktrail.domain.trees import tools
from tasktrail.domain.trees.drafts import RenderOptions
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Done, Name, Result, Schema, Timeout, ToolName


def _or_sandbox(name: Any, as_tool_name: ValidatorFunctionWrapHandler) -> Any:
    return name if name == tools.SANDBOX else as_tool_name(name)


class RegisterTool(HandlerSettings):
    """Offer a tool. To run its calls, claim the `handler` in the result.

    The name `*` offers to run stored code. With a `worker_id`, the tool is the caller's own, and
    lasts as long as that id sends heartbeats.
    """

    name: Annotated[ToolName, WrapValidator(_or_sandbox)]
    parameters: Schema = None
    render_options: RenderOptions | None = None
    timeout_s: Timeout | None = limits.DEFAULT_TOOL_TIMEOUT_S
    worker_id: Name | None = None


class ToolRegistered(Result):
    handler: str


class WithdrawTools(Command):
    """Stop offering the caller's own tools under this `worker_id`. Their open calls fail."""

    worker_id: Name


class LostClient(BaseModel):
    """Sent by the server when a client that offers tools has stopped sending heartbeats."""

    principal: str
    worker_id: str


_TOOL_PROVIDER = Who(
    description="A worker. With a `worker_id`, anyone, for a tool that only it can call",
    admits_strangers=True,
)


@declare.command("tool.register", who=_TOOL_PROVIDER, returns=ToolRegistered)
def register(unit: Unit, command: RegisterTool) -> Reply:
    client = unit.principal if command.worker_id else None
    if client is None:
        require_worker(unit)
    elif command.name == tools.SANDBOX or unit.handler(tools.handler_of(command.name)):
        message = f"{command.name!r} is a worker's tool, which a client's cannot replace"
        raise TasktrailError("conflict", message, "name")
    unit.require(schema_check(command.parameters, "parameters"))
    options = command.render_options and command.render_options.model_dump(exclude_none=True)
    registered = handlers.HandlerRegistered(
        **command.model_dump(exclude={"command_id", "name", "parameters", "render_options"}),
        input_schema=command.parameters,
        render_options=options or None,
    )
    name = tools.handler_of(command.name, client)
    if client:
        _require_room(unit, client, name, registered)
    record_registration(unit, name, registered)
    return {"handler": name}


def _tools_of(unit: Unit, client: str) -> list[handlers.Handler]:
    return list(filter(None, map(unit.handler, unit.index.client_tools.of(client))))


def _require_room(unit: Unit, client: str, name: str, new: handlers.HandlerRegistered) -> None:
    """Anyone may offer tools, and they stay in the server's memory."""
    others = [one.size for one in _tools_of(unit, client) if one.name != name]
    size = sum(others) + len(new.model_dump_json())
    if len(others) >= limits.CLIENT_TOOLS or size > limits.CLIENT_TOOL_BYTES:
        message = (
            f"a client may offer {limits.CLIENT_TOOLS:,} tools, of "
            f"{limits.CLIENT_TOOL_BYTES // limits.MIB} MiB in all; offer more from a worker"
        )
        raise TasktrailError("too_large", message, "name")


@declare.command("tool.withdraw", who=ANYONE, returns=Done)
def withdraw(unit: Unit, command: WithdrawTools) -> Reply:
    return lose_client(unit, LostClient(principal=unit.principal, worker_id=command.worker_id))


def lose_client(unit: Unit, lost: LostClient) -> Reply:
    for handler in _tools_of(unit, lost.principal):
        if lost.worker_id in handler.connections:
            last = len(handler.connections) == 1
            withdrawn = handlers.HandlerWithdrawn(worker_id=lost.worker_id, last=last)
            unit.emit(handlers.stream(handler.name), withdrawn, lost.principal)
    _fail_orphans(unit, lost.principal)
    hand_back(unit, (lost.principal, lost.worker_id))
    return {}


def _fail_orphans(unit: Unit, principal: str) -> None:
    job_ids = unit.index.client_jobs.of(principal)
    unit.load_jobs(job_ids)
    for job in map(unit.known_job, job_ids):
        if unit.handler(job.handler) is None:
            message = f"the client that offered tool {tools.tool_of(job.handler)!r} has gone"
            unit.record(job, jobs.Failed(error=Failure(code="client_gone", message=message)))


LOSE_CLIENT = Decision("lease_expiry", LostClient, Done, lose_client)
