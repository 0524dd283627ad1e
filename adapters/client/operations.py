"""Following a rebuild or a verification, which goes on after its command is answered."""

from collections.abc import Callable
from typing import Any

from tasktrail.adapters.client.connection import Connection, Fields
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import TasktrailError

Progress = Callable[[int, int], None]


async def run_operation(
    connection: Connection, name: str, progress: Progress | None, /, **fields: Any
) -> Fields:
    """Start an operation with the command `name`, wait for its end, and return its result."""
    started = await connection.command(name, **fields)
    poll = started | {"timeout_s": 0.2 if progress else 5}
    while True:
        operation = await connection.query("operation.get", poll, limits.WAIT_S)
        if progress:
            progress(operation["done"], operation["total"])
        if error := operation["error"]:
            raise TasktrailError.from_wire(error)
        if operation["status"] == "succeeded":
            return dict(operation["result"])
