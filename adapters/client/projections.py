"""`client.projections`: reading your own projections, and checking or rebuilding any."""

from collections.abc import Sequence

from tasktrail.adapters.client import fetching
from tasktrail.adapters.client.connection import Connection
from tasktrail.adapters.client.operations import Progress, run_operation
from tasktrail.domain.projections.own import ProjectedRow
from tasktrail.domain.projections.views import ProjectionsReport, ProjectionStatus
from tasktrail.domain.wire.messages import Page


class Projections:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def rows(
        self,
        name: str,
        *,
        owner: str | None = None,
        prefix: str | None = None,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> Page[ProjectedRow]:
        """The rows of a projection of your own, sorted by owner and then by key."""
        fields = {"name": name, "owner": owner, "prefix": prefix, "cursor": cursor, "limit": limit}
        return Page[ProjectedRow](**await self._connection.query("projections.rows", fields))

    async def status(self) -> list[ProjectionStatus]:
        page = await fetching.page(self._connection, Page[ProjectionStatus], "projections.status")
        return page.items

    async def rebuild(
        self, names: Sequence[str] | None = None, *, progress: Progress | None = None
    ) -> int:
        """Rebuild from the log while the server goes on. Returns the position that was reached."""
        result = await run_operation(self._connection, "projections.rebuild", progress, names=names)
        return int(result["position"])

    async def verify(
        self, names: Sequence[str] | None = None, *, progress: Progress | None = None
    ) -> ProjectionsReport:
        return ProjectionsReport(
            **await run_operation(self._connection, "projections.verify", progress, names=names)
        )
