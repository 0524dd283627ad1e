"""The typed client."""

from functools import partial
from typing import Any, Unpack

from tasktrail.adapters.client import fetching
from tasktrail.adapters.client.audit import Audit
from tasktrail.adapters.client.budgets import Budgets, Prices
from tasktrail.adapters.client.connection import Connection, Fields
from tasktrail.adapters.client.data import Data
from tasktrail.adapters.client.jobs import Jobs
from tasktrail.adapters.client.projections import Projections
from tasktrail.adapters.client.tasks.client import Tasks
from tasktrail.adapters.client.threads import Threads
from tasktrail.adapters.client.trees.client import Trees
from tasktrail.adapters.client.trees.files import Files
from tasktrail.adapters.client.usage import UsageFilters
from tasktrail.adapters.sdk.client_tools import Tools
from tasktrail.adapters.worker.heartbeats import Connect
from tasktrail.domain.usage.usage import Usage, UsageGroup


class Client:
    """Commands and queries as one principal. Get one from `connect` or `embedded`."""

    # The blocking client finds the parts through these annotations.
    jobs: Jobs
    files: Files
    trees: Trees
    tools: Tools
    tasks: Tasks
    threads: Threads
    budgets: Budgets
    prices: Prices
    audit: Audit
    data: Data
    projections: Projections

    def __init__(self, connection: Connection, connect_heartbeats: Connect | None = None) -> None:
        self._connection = connection
        self.jobs = Jobs(connection)
        self.files = Files(connection, partial(connection.call, "command.file.register"))
        self.trees = Trees(connection, self.files)
        self.tools = Tools(connection, connect_heartbeats)
        self.tasks = Tasks(connection, self.jobs, self.trees)
        self.threads = Threads(connection, partial(connection.call, "command.thread.append"))
        self.budgets = Budgets(connection)
        self.prices = Prices(connection)
        self.audit = Audit(connection)
        self.data = Data(connection)
        self.projections = Projections(connection)

    async def command(self, name: str, /, **fields: Any) -> dict[str, Any]:
        """Any command by its wire name. It is retried under one id, so it happens once."""
        return await self._connection.command(name, **fields)

    async def query(self, name: str, /, **fields: Any) -> dict[str, Any]:
        """Any query by its wire name. Large values stay as references."""
        result: Fields = (await self._connection.request("query", name, fields))["result"]
        return result

    async def usage(
        self,
        *,
        tree_id: str | None = None,
        run_key: str | None = None,
        task_id: str | None = None,
        **filters: Unpack[UsageFilters],
    ) -> Usage:
        """The tokens and cost of the visible model calls that pass the filters.

        A `tree_id` includes the tree's sub-agents.
        """
        work = {"tree_id": tree_id, "run_key": run_key, "task_id": task_id}
        return await fetching.one(self._connection, Usage, "usage.get", **work, **filters)

    async def usage_by(
        self,
        *group_by: str,
        tree_id: str | None = None,
        run_key: str | None = None,
        task_id: str | None = None,
        **filters: Unpack[UsageFilters],
    ) -> list[UsageGroup]:
        """As `usage`, for each group. Group by `model`, `day`, `tags.NAME` or any other field."""
        work = {"tree_id": tree_id, "run_key": run_key, "task_id": task_id}
        fields = {"group_by": list(group_by), **work, **filters}
        found = await fetching.all_items(self._connection, "usage.groups", fields)
        return [UsageGroup(**one) for one in found]
