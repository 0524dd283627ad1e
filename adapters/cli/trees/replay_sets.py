"""Choosing a set of conversations, and replaying a few of them at a time."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tasktrail.adapters.cli.listing import Listing
from tasktrail.adapters.client.trees import replays
from tasktrail.adapters.client.trees.replays import ReplayReport
from tasktrail.adapters.sdk.client import Client
from tasktrail.domain.trees.node import called_at
from tasktrail.domain.wire.errors import TasktrailError

Outcome = ReplayReport | TasktrailError


async def tagged(client: Client, tags: dict[str, str], limit: int | None) -> list[str]:
    """The newest trees with these tags. Replays have their originals' tags, and are left out."""
    found: list[str] = []
    async for tree in Listing(client, "tree.list", tags=tags, newest_first=True):
        if not await _is_of_a_replay(client, tree):
            found.append(tree["tree_id"])
        if len(found) == limit:
            break
    return found


async def _is_of_a_replay(client: Client, tree: dict[str, Any]) -> bool:
    """Whether the tree is a replay, or a live tool of one has made it."""
    try:
        while tree["parent_job_id"]:
            job = await client.query("job.get", job_id=tree["parent_job_id"])
            root = await client.query("job.get", job_id=job["root_id"])
            if (place := called_at(root["origin"])) is None:
                break
            tree = await client.query("tree.info", tree_id=place[0])
    except TasktrailError as error:
        if error.code != "not_found":
            raise
    return tree["replay_of"] is not None


@dataclass
class Replayer:
    client: Client
    settings: dict[str, Any]
    live_tools: list[str]
    destination: str | None
    timeout: float | None

    async def replay_all(
        self, tree_ids: list[str], concurrency: int, progress: Callable[[int, int], None]
    ) -> dict[str, Outcome]:
        """A tree that cannot be replayed has its error as its outcome, and stops no other."""
        outcomes: dict[str, Outcome] = {}
        waiting = iter(tree_ids)

        async def work() -> None:
            for tree_id in waiting:
                try:
                    outcomes[tree_id] = await self._replay(tree_id)
                except TasktrailError as error:
                    outcomes[tree_id] = error
                progress(len(outcomes), len(tree_ids))

        progress(0, len(tree_ids))
        async with asyncio.TaskGroup() as group:
            for _ in range(min(concurrency, len(tree_ids))):
                group.create_task(work())
        return {tree_id: outcomes[tree_id] for tree_id in tree_ids}

    async def _replay(self, tree_id: str) -> ReplayReport:
        trees = self.client.trees
        starting = asyncio.create_task(
            replays.start(
                self.client._connection, tree_id, self.settings, self.live_tools, self.destination
            )
        )
        try:
            started = await asyncio.shield(starting)
            report = await trees.replay_report(started.tree_id, timeout=self.timeout)
        except asyncio.CancelledError:
            # After Ctrl-C, the server would otherwise go on asking the model.
            with suppress(TasktrailError):
                await trees.cancel((await starting).tree_id)
            raise
        if report.status != "running":
            return report
        await trees.cancel(started.tree_id)
        return await trees.replay_report(started.tree_id)
