"""Rebuilds and verifications, which run in the background while the client polls for them."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Literal

from tasktrail.adapters.server.waiting import wait_at_most
from tasktrail.domain.jobs.job import derived_id
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Name, Query, Refusal, Result, WaitTimeout
from tasktrail.projections.engine.generations import Progress

logger = logging.getLogger(__name__)

_REMEMBERED = 100
_UNFINISHED = 8


class OperationStarted(Result):
    operation_id: str


class GetOperation(Query):
    """Get an operation that the caller started, waiting up to `timeout_s` for it to end."""

    operation_id: Name
    timeout_s: WaitTimeout = 0


class OperationInfo(Result):
    status: Literal["running", "succeeded", "failed"]
    done: int
    total: int
    result: dict[str, Any] | None
    error: Refusal | None


@dataclass
class _Operation:
    principal: str
    request: tuple[str, str]
    done: int = 0
    total: int = 0
    result: dict[str, Any] | None = None
    error: dict[str, Any] | None = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def status(self) -> str:
        if self.error:
            return "failed"
        return "running" if self.result is None else "succeeded"


class Operations:
    """Runs operations one at a time. They are not stored, so a restart forgets them."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "tasktrail-operations")
        self._operations: dict[str, _Operation] = {}
        self._stopping = False

    def start(
        self, principal: str, command: Command, work: Callable[[Progress], dict[str, Any]]
    ) -> dict[str, Any]:
        operation_id = derived_id(
            "operation", principal, command.command_id or secrets.token_hex(16)
        )
        request = (type(command).__name__, command.content_fingerprint())
        if earlier := self._operations.get(operation_id):
            if earlier.request != request:
                message = f"command_id {command.command_id!r} was used before, for another command"
                raise TasktrailError("conflict", message, "command_id")
            return {"operation_id": operation_id}
        ended = [name for name, one in self._operations.items() if one.ended.is_set()]
        if len(self._operations) - len(ended) >= _UNFINISHED:
            raise TasktrailError("overloaded", f"{_UNFINISHED} operations are already waiting")
        for name in ended[:-_REMEMBERED]:
            del self._operations[name]
        operation = self._operations[operation_id] = _Operation(principal, request)
        running = asyncio.get_running_loop().run_in_executor(
            self._thread, self._run, operation, work
        )
        running.add_done_callback(lambda _: operation.ended.set())
        return {"operation_id": operation_id}

    def _run(self, operation: _Operation, work: Callable[[Progress], dict[str, Any]]) -> None:
        def progress(done: int, total: int) -> None:
            if self._stopping:
                raise TasktrailError("unavailable", "the server is stopping")
            operation.done, operation.total = done, total

        try:
            operation.result = work(progress)
        except TasktrailError as error:
            operation.error = error.to_wire()
        except Exception:
            logger.exception("%s crashed", operation.request[0])
            message = "the operation crashed; the server's log has the cause"
            operation.error = TasktrailError("internal", message).to_wire()

    async def get(self, principal: str, query: GetOperation) -> dict[str, Any]:
        operation = self._operations.get(query.operation_id)
        if operation is None or operation.principal != principal:
            message = f"there is no operation {query.operation_id!r}; the server may have restarted"
            raise TasktrailError("not_found", message, "operation_id")
        await wait_at_most(operation.ended, query.timeout_s)
        return {
            "status": operation.status,
            "done": operation.done,
            "total": operation.total,
            "result": operation.result,
            "error": operation.error,
        }

    def close(self) -> None:
        self._stopping = True
        self._thread.shutdown(cancel_futures=True)
