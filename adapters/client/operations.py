"""Following a rebuild or a verification, which goes on after its command is answered."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tasktrail.adapters.client.connection import Fields
from tasktrail.domain.wire.errors import TasktrailError

if TYPE_CHECKING:
    from tasktrail.adapters.sdk.client import Client

Progress = Callable[[int, int], None]


async def operate(
    client: "Client", name: str, progress: Progress | None, /, **fields: Any
) -> Fields:
    started = await client.command(name, **fields)
    while True:
        operation = await client.query("operation.get", **started, timeout_s=0.2 if progress else 5)
        if progress:
            progress(operation["done"], operation["total"])
        if error := operation["error"]:
            raise TasktrailError.from_wire(error)
        if operation["status"] == "succeeded":
            return dict(operation["result"])
