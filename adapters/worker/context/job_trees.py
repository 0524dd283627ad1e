"""`ctx.trees`: a job's keyed commands on trees, as its owner."""

from collections.abc import Sequence
from typing import Any, Unpack

from tasktrail.adapters.client.connection import Fields
from tasktrail.adapters.client.trees.options import TreeOptions
from tasktrail.adapters.client.trees.reading import TreeReader
from tasktrail.adapters.worker.context.journaled_calls import JournaledCalls
from tasktrail.adapters.worker.replay.awaiting import must_be_awaited
from tasktrail.adapters.worker.replay.replay import Replay
from tasktrail.commands.trees import from_jobs
from tasktrail.commands.trees.appending import Appended, OnError
from tasktrail.commands.trees.messages import OnBusy
from tasktrail.domain.trees.drafts import Chains
from tasktrail.domain.trees.views import Node, Turn


class JobTrees(TreeReader, JournaledCalls):
    """Reads are not replayed. Put one in a step if a re-entry must get the same answer."""

    def __init__(self, replay: Replay) -> None:
        super().__init__(replay.lease)
        self._lease, self._replay = replay.lease, replay

    @must_be_awaited
    async def append(
        self,
        key: str,
        chains: Chains,
        *,
        tree_id: str | None = None,
        after: str | None = None,
        on_error: OnError = "continue",
        **options: Unpack[TreeOptions],
    ) -> Appended:
        """Append once for this key. A tree that it makes is cancelled with the job."""
        where = {"key": key, "tree_id": tree_id, "after": after}
        fields = {"chains": chains, "on_error": on_error, **where, **options}
        return Appended(**await self._once("append", from_jobs.AppendFromJob, fields))

    @must_be_awaited
    async def say(
        self,
        key: str,
        text: str,
        *,
        tree_id: str | None = None,
        files: Sequence[str] | None = None,
        on_busy: OnBusy = "queue",
        **options: Unpack[TreeOptions],
    ) -> Turn:
        """Take a user's turn, and wait for its end, holding no worker."""
        where = {"key": key, "tree_id": tree_id, "on_busy": on_busy}
        fields = {"text": text, "files": files and list(files), **where, **options}
        said = await self._once("say", from_jobs.SayFromJob, fields)
        awaited = {"key": f"turn/{key}", "tree_id": said["tree_id"], "turn": said["turn"]}
        await self._wait_for_tree(awaited)
        return await self._turn(said["tree_id"], said["turn"], 0)

    @must_be_awaited
    async def wait(self, key: str, tree_id: str) -> Node | None:
        """Wait until no call is open. Gives the last value under the call that finished last."""
        fields = {"key": key, "tree_id": tree_id}
        answer_id = await self._wait_for_tree(fields)
        return next(iter(await self.get(tree_id, [answer_id] if answer_id else [])), None)

    async def _wait_for_tree(self, fields: Fields) -> Any:
        wait = await self._wait("wait_for_tree", from_jobs.WaitForTreeFromJob, fields)
        # The tree may have failed, so what the handler does next may be a fallback.
        self._replay.note_failure(wait)
        return wait.value()

    @must_be_awaited
    async def cancel(self, key: str, tree_id: str, node_id: str | None = None) -> int:
        """Close the open calls: all, or one and those under it. Returns how many."""
        fields = {"key": key, "tree_id": tree_id, "node_id": node_id}
        cancelled = await self._once("cancel_tree", from_jobs.CancelTreeFromJob, fields)
        return int(cancelled["cancelled_count"])
