"""`client.data`: erasing, retention and legal holds."""

from collections.abc import Callable, Mapping
from typing import TypedDict, Unpack

from tasktrail.adapters.client import fetching
from tasktrail.adapters.client.connection import Connection
from tasktrail.domain import limits
from tasktrail.domain.forgetting.views import Erasure, ErasureInfo, HoldInfo, PolicyInfo, Space
from tasktrail.domain.wire.messages import Page

_PROGRESS_S = 0.25


class Selector(TypedDict, total=False):
    """One id; or `tags`, an `owner` or both; or a `contact_id` with its `owner`."""

    tags: Mapping[str, str]
    owner: str
    job_id: str
    tree_id: str
    task_id: str
    thread_id: str
    contact_id: str


class Data:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def erase(
        self, *, reason: str, dry_run: bool = False, **selector: Unpack[Selector]
    ) -> Erasure:
        """Cancel the selected work and forget it. This cannot be undone.

        Nobody can read it once this returns. `wait` tells when its bytes are gone too. `reason`
        stays in the log, so it must not say who is erased.
        """
        fields = {"reason": reason, "dry_run": dry_run, **selector}
        return Erasure(**await self._connection.command("data.erase", **fields))

    async def wait(
        self, erasure_id: int, *, progress: Callable[[int, int], None] | None = None
    ) -> ErasureInfo:
        """Wait until an erasure has finished. `progress` gets the batches done and their total."""
        wait_s = _PROGRESS_S if progress else limits.DEFAULT_WAIT_S
        while True:
            fields = {"erasure_id": erasure_id, "timeout_s": wait_s}
            found = ErasureInfo(**await self._connection.query("erasure.get", fields, wait_s))
            if progress:
                progress(found.done + (found.status == "finished"), found.total + 1)
            if found.status == "finished":
                return found

    async def erasure(self, erasure_id: int) -> ErasureInfo:
        return await fetching.one(
            self._connection, ErasureInfo, "erasure.get", erasure_id=erasure_id
        )

    async def erasures(
        self, *, cursor: str | None = None, limit: int | None = None
    ) -> Page[ErasureInfo]:
        """Erasures and rounds of retention, newest first."""
        return await fetching.page(
            self._connection, Page[ErasureInfo], "erasure.list", cursor=cursor, limit=limit
        )

    async def hold(self, *, reason: str, **selector: Unpack[Selector]) -> str:
        """Keep the selected work from erasure and retention, and return the hold's id."""
        return str(
            (await self._connection.command("hold.set", reason=reason, **selector))["hold_id"]
        )

    async def release(self, hold_id: str) -> None:
        """End a legal hold, as an admin."""
        await self._connection.command("hold.release", hold_id=hold_id)

    async def holds(self) -> list[HoldInfo]:
        return [
            HoldInfo(**one) for one in await fetching.all_items(self._connection, "hold.list", {})
        ]

    async def set_retention(
        self,
        days: float,
        *,
        tags: Mapping[str, str] | None = None,
        owner: str | None = None,
        handler: str | None = None,
    ) -> str:
        """Forget work once it has been finished or idle for `days`, and return the policy's id."""
        covers = {"tags": tags, "owner": owner, "handler": handler}
        return str(
            (await self._connection.command("retention.set", days=days, **covers))["policy_id"]
        )

    async def remove_retention(self, policy_id: str) -> None:
        await self._connection.command("retention.remove", policy_id=policy_id)

    async def retention(self) -> list[PolicyInfo]:
        found = await fetching.all_items(self._connection, "retention.list", {})
        return [PolicyInfo(**one) for one in found]

    async def space(self, *, cursor: str | None = None, limit: int | None = None) -> Page[Space]:
        """What takes the space, by owner, kind and handler, largest first."""
        return await fetching.page(
            self._connection, Page[Space], "data.space", cursor=cursor, limit=limit
        )
