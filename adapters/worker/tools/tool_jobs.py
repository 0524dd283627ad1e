"""The job that runs a tool: it fetches the arguments, calls the tool, and reports the result."""

import base64
from concurrent.futures import Executor
from typing import Any, Protocol, cast

import orjson

from tasktrail.adapters.client.connection import Fields, validated
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.replay import Replay
from tasktrail.adapters.worker.tools import approval
from tasktrail.adapters.worker.tools.tool_context import Subtasks, ToolContext
from tasktrail.adapters.worker.tools.tools import Tool
from tasktrail.commands.trees.call_endings import EndCall
from tasktrail.commands.trees.tool_calls import CallBegun
from tasktrail.domain.trees.settings import BAD_SETTINGS
from tasktrail.domain.trees.tools import ALREADY_MADE, BAD_ARGUMENTS
from tasktrail.domain.wire.canonical import fingerprint
from tasktrail.domain.wire.errors import Code, TasktrailError


class CodeRunner(Protocol):
    """Runs the code of a stored tool. The sandbox is one."""

    async def run(self, ctx: ToolContext, code: str, arguments: dict[str, Any]) -> Any: ...


async def run(tool: Tool | CodeRunner, replay: Replay, threads: Executor) -> Any:
    lease = replay.lease
    try:
        call = CallBegun(**lease.claim.get("call") or await lease.command("begin_call", {}))
    except TasktrailError as error:
        if error.reason in (BAD_SETTINGS, ALREADY_MADE):
            # This becomes the job's failure, which allows more codes than the wire does.
            raise TasktrailError(cast(Code, error.reason), error.message) from None
        if error.code not in ("invalid", "not_found", "too_large"):
            raise
        raise TasktrailError(error.code, error.message, error.field, BAD_ARGUMENTS) from None
    arguments = await _fetched(lease, call.parts) if call.arguments is None else call.arguments
    if lease.run and call.tree_id is None and call.code is not None:
        arguments["run"] = lease.run.model_dump(mode="json")  # For a task's stored function.
    context = ToolContext(replay, threads, call)
    if isinstance(tool, Tool):
        await approval.require(context, call.name, tool.options.get("approval"))

    async def execute(_: object = None) -> Any:
        if isinstance(tool, Tool):
            return await tool.run(context, arguments)
        return await tool.run(context, call.code or "", arguments)

    if call.once is None:
        return await execute()
    sent = {"tool": call.name, "arguments": arguments}
    return await context.send_once(call.once, execute, fingerprint(sent))


async def _fetched(lease: Lease, parts: int) -> Any:
    text = bytearray()
    for part in range(parts):
        text += base64.b64decode((await lease.query("lease.arguments", {"part": part}))["data"])
    return orjson.loads(text)


def report(lease: Lease, returned: Any) -> tuple[str, Fields]:
    outcome = {"value": returned}
    if isinstance(returned, Subtasks):
        if returned.chains is None:
            raise TasktrailError("invalid", "chains is required", "chains")
        outcome = {"chains": returned.chains, "on_error": returned.on_error}
        outcome["take_interjections"] = returned.take_interjections
    return "end_call", validated(EndCall, outcome | lease.credentials)
