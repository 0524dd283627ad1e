"""The conversation that `client.tasks.ask` and `client.tasks.update` return."""

from collections.abc import Sequence

from tasktrail.adapters.client.connection import Connection
from tasktrail.adapters.client.exceptions import TurnFailed
from tasktrail.adapters.client.jobs import Jobs
from tasktrail.adapters.client.trees.client import Trees
from tasktrail.domain.trees import agent
from tasktrail.domain.trees.placeholders import as_text
from tasktrail.domain.trees.views import OpenWait, Turn
from tasktrail.domain.wire.errors import TasktrailError


def has_succeeded(turn: Turn) -> bool:
    labels = turn.answer.label if turn.answer else None
    return turn.status == "answered" and agent.GAVE_UP not in (labels or ())


class Conversation:
    """A request that a model works on, in a tree. It goes on whether or not anyone waits."""

    tree_id: str

    def __init__(self, connection: Connection, jobs: Jobs, trees: Trees, tree_id: str) -> None:
        self._connection = connection
        self._jobs = jobs
        self._trees = trees
        self.tree_id = tree_id
        self._turn = 1
        self._question: OpenWait | None = None

    async def wait(self, *, timeout: float | None = None) -> Turn:
        """Wait until the request has ended, or is `waiting` with questions to `answer`."""
        turn = await self._latest_turn(timeout)
        self._question = turn.wait or self._question
        return turn

    async def _latest_turn(self, timeout: float | None) -> Turn:
        first = await self._trees.turn(self.tree_id, 1, timeout=timeout)
        if self._turn == 1 or first.status in ("running", "waiting"):
            return first
        return await self._trees.turn(self.tree_id, self._turn, timeout=timeout)

    async def answer(self, answers: Sequence[str], *, to: OpenWait | None = None) -> None:
        """Give one answer for each question that `wait` last returned, or that `to` holds.

        If those questions have closed, this fails as `stale`. It never answers later ones.
        """
        if (asked := to or self._question or (await self.wait(timeout=0)).wait) is None:
            raise TasktrailError("conflict", f"tree {self.tree_id} has no open question")
        await self._jobs.answer(asked.job_id, asked.waiting_for, answers)

    async def result(self, *, timeout: float | None = None) -> str:
        """Wait for the final answer's text. Raises `TurnFailed` or `TimeoutError`."""
        if not await self._trees.wait(self.tree_id, timeout=timeout):
            raise TimeoutError(f"tree {self.tree_id} has no answer after {timeout:g} s")
        turn = await self.wait(timeout=0)
        if turn.answer is None or not has_succeeded(turn):
            raise TurnFailed(turn)
        return as_text(turn.answer.content.data)

    async def interject(self, message: str) -> None:
        """Add a message, which the next model call will see."""
        fields = {"tree_id": self.tree_id, "text": message, "on_busy": "interject"}
        self._turn = (await self._connection.command("tree.say", **fields))["turn"]

    async def pause(self) -> None:
        await self._trees.pause(self.tree_id)

    async def resume(self) -> None:
        await self._trees.resume(self.tree_id)

    async def stop(self) -> None:
        await self._trees.cancel(self.tree_id)
