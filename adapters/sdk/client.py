"""The typed client."""

from functools import partial
from typing import Any

from tasktrail.adapters.client import fetching
from tasktrail.adapters.client.audit import Audit
from tasktrail.adapters.client.connection import Connection, Fields
from tasktrail.adapters.client.jobs import Jobs
from tasktrail.adapters.client.projections import Projections
from tasktrail.adapters.client.tasks.client import Tasks
from tasktrail.adapters.client.trees.client import Trees
from tasktrail.adapters.client.trees.files import Files
from tasktrail.adapters.sdk.client_tools import Tools
from tasktrail.adapters.worker.heartbeats import Connect
from tasktrail.domain.usage.usage import Usage


class Client:
    """Commands and queries as one principal. Get one from `connect` or `embedded`."""

    # The blocking client finds the parts through these annotations.
    jobs: Jobs
    files: Files
    trees: Trees
    tools: Tools
    tasks: Tasks
    audit: Audit
    projections: Projections

    def __init__(self, connection: Connection, connect_heartbeats: Connect | None = None) -> None:
        self._connection = connection
        self.jobs = Jobs(connection)
        self.files = Files(connection, partial(connection.call, "command.file.register"))
        self.trees = Trees(connection, self.files)
        self.tools = Tools(connection, connect_heartbeats)
        self.tasks = Tasks(connection, self.jobs, self.trees)
        self.audit = Audit(connection)
        self.projections = Projections(connection)

    async def command(self, name: str, /, **fields: Any) -> dict[str, Any]:
        """Any command by its wire name. It is retried under one id, so it happens once."""
        return await self._connection.command(name, **fields)

    async def query(self, name: str, /, **fields: Any) -> dict[str, Any]:
        """Any query by its wire name. Large values stay as references."""
        result: Fields = (await self._connection.request("query", name, fields))["result"]
        return result

    async def usage(
        self, *, tree_id: str | None = None, run_key: str | None = None, task_id: str | None = None
    ) -> Usage:
        """The tokens of the model calls of a tree, run or task, or of all that are visible."""
        return await fetching.one(
            self._connection, Usage, "usage.get", tree_id=tree_id, run_key=run_key, task_id=task_id
        )
