"""The typed client."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from tasktrail.adapters.client import fetching
from tasktrail.adapters.client.audit import Audit
from tasktrail.adapters.client.connection import Connection, Fields, new_command_id
from tasktrail.adapters.client.jobs import Jobs
from tasktrail.adapters.client.projections import Projections
from tasktrail.adapters.client.tasks.client import Tasks
from tasktrail.adapters.client.trees.client import Trees
from tasktrail.adapters.client.trees.files import Files
from tasktrail.adapters.sdk.client_tools import Tools
from tasktrail.adapters.worker.heartbeats import Connect
from tasktrail.domain import limits
from tasktrail.domain.jobs.usage import Usage
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.values import checked


class Client:
    """Commands and queries as one principal. Get one from `connect` or `embedded`."""

    def __init__(self, connection: Connection, connect_apart: Connect | None = None) -> None:
        self._connection = connection
        self.jobs = Jobs(self)
        self.files = Files(connection, partial(connection.call, "command.file.register"))
        self.trees = Trees(connection, self.files)
        self.tools = Tools(connection, connect_apart)
        self.tasks = Tasks(self)
        self.audit = Audit(self)
        self.projections = Projections(self)

    async def command(self, name: str, /, **fields: Any) -> dict[str, Any]:
        """Any command by its wire name. It is retried under one id, so it happens once."""
        result: Fields = (await self._exchange("command", name, fields))["result"]
        return result

    async def query(self, name: str, /, **fields: Any) -> dict[str, Any]:
        """Any query by its wire name. Large values stay as references."""
        result: Fields = (await self._exchange("query", name, fields))["result"]
        return result

    async def usage(
        self, *, tree_id: str | None = None, run_key: str | None = None, task_id: str | None = None
    ) -> Usage:
        """The tokens of the model calls of a tree, run or task, or of all that are visible."""
        return await fetching.one(
            self._connection, Usage, "usage.get", tree_id=tree_id, run_key=run_key, task_id=task_id
        )

    async def _exchange(self, kind: str, name: str, fields: Mapping[str, Any]) -> Fields:
        if not name.replace(".", "").replace("_", "").isalnum():
            raise TasktrailError("invalid", f"there is no {kind} {name!r}", reason="unknown_name")
        sent = {field: checked(value, field) for field, value in fields.items()}
        if kind == "command" and name != "worker.claim" and sent.get("command_id") is None:
            sent["command_id"] = new_command_id()
        may_wait = name.endswith((".wait", ".claim", ".heartbeat")) or (
            "timeout_s" in sent and kind == "query"
        )
        return await self._connection.exchange(
            f"{kind}.{name}", sent, limits.WAIT_S if may_wait else 0
        )
