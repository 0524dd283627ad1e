"""Printing a conversation as it happens."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from tasktrail.adapters.cli import output
from tasktrail.adapters.sdk.client import Client
from tasktrail.domain.trees import agent, tools
from tasktrail.domain.trees.node import job_id_of
from tasktrail.domain.trees.placeholders import as_text
from tasktrail.domain.trees.views import Node, Piece, Turn
from tasktrail.domain.wire.errors import TasktrailError

T = TypeVar("T")

_SILENCE_S = 2


class _Streamed(NamedTuple):
    attempt: str
    pieces: list[str]


class Screen:
    """Prints a tree's text as it streams, and its calls as they are appended."""

    def __init__(self, client: Client, tree_id: str, position: int, quiet: bool) -> None:
        self._client = client
        self._tree_id = tree_id
        self._position = position
        self._quiet = quiet
        self._cursor = 0
        self._streamed: dict[str, _Streamed] = {}
        """The text that has been printed for each call, and not withdrawn."""
        self._failed: set[str] = set()
        self._open_line: str | None = None
        """The call whose text the cursor stands behind."""
        self._unseen: dict[str, str] = {}
        """The tool of each call whose job has not been seen to start."""
        self._model_call: str | None = None
        self._last_problem: tuple[str, str] | None = None

    async def skip_earlier_text(self) -> None:
        while (
            past := await self._client.trees.stream(self._tree_id, self._cursor, timeout=0)
        ).items:
            self._cursor = past.cursor

    async def during(self, waiting: Awaitable[T]) -> T:
        """Print what happens until `waiting` is done."""

        async def repeat(look: Callable[[float], Awaitable[None]]) -> None:
            while True:
                await look(_SILENCE_S)

        looks = [] if self._quiet else [self._text, self._nodes]
        tasks = [asyncio.create_task(repeat(look)) for look in looks]
        try:
            result = await waiting
        finally:
            for task in tasks:
                task.cancel()
        for look in looks:
            await look(0)
        self._end_line()
        return result

    def conclude(self, turn: Turn) -> None:
        answer = turn.answer
        data: Any = answer.content.data if answer else turn.status
        if turn.status != "answered":
            output.print_notice(f"error: {data.get('message') if isinstance(data, dict) else data}")
        elif answer and self._text_of(answer.parentID) != data:
            print(output.escape_lines(as_text(data)), flush=True)
        if answer and agent.CUT in (answer.label or ()):
            output.print_notice("The answer is cut short: the model reached its limit of tokens.")
        for source in (answer and answer.content.ann) or ():
            output.print_line(f"source: {source.get('url')}")

    def _notice(self, text: str) -> None:
        self._end_line()
        output.print_notice(text)

    def _end_line(self) -> None:
        if self._open_line:
            print(flush=True)
        self._open_line = None

    # Streamed text

    def _text_of(self, call: str | None) -> str:
        return "".join(self._streamed[call].pieces) if call in self._streamed else ""

    async def _text(self, timeout: float) -> None:
        found = await self._client.trees.stream(self._tree_id, self._cursor, timeout=timeout)
        self._cursor = found.cursor
        for piece in found.items:
            if piece.node_id not in self._failed:
                self._print(piece)

    def _print(self, piece: Piece) -> None:
        call = piece.node_id
        if call in self._streamed and self._streamed[call].attempt != piece.attempt:
            self._withdraw(call, "it is being written again")
        if not piece.text:
            return
        if self._open_line != call:
            self._end_line()
        self._streamed.setdefault(call, _Streamed(piece.attempt, [])).pieces.append(piece.text)
        print(output.escape_lines(piece.text), end="", flush=True)
        self._open_line = call

    def _withdraw(self, call: str, why: str) -> None:
        """Printed text cannot be taken back, so say that it does not count."""
        if text := self._text_of(call):
            del self._streamed[call]
            self._notice(f"Disregard {output.brief(text, 40)}: {why}.")

    # Nodes

    async def _nodes(self, timeout: float) -> None:
        found = await self._client.trees.watch(self._tree_id, self._position, timeout=timeout)
        self._position = found.position
        for node in found.items:
            if node.parentID and not node.priorID:
                self._show_outcome(node.parentID, node)
            if node.content.type == "functioncall":
                self._show_call(node)
        if timeout and not found.items:
            await self._explain_silence()

    def _show_outcome(self, call: str, first: Node) -> None:
        kind, data = first.content.type, first.content.data
        if kind == "error":
            self._failed.add(call)
            self._withdraw(call, "that call has failed")
            if isinstance(data, dict) and data.get("code") == tools.REFUSED:
                self._notice(f"· {data.get('message')}")
        elif call == self._model_call and kind in ("message", "functioncall"):
            # The attempt that succeeded may have streamed nothing, and so replaced nothing.
            said = data if kind == "message" else ""
            if not said.strip().startswith(self._text_of(call).strip()):
                self._withdraw(call, "the model was asked again")

    def _show_call(self, node: Node) -> None:
        call = node.content.data
        if call["name"] == agent.COMPLETION:
            self._model_call = node.id
        elif call["name"] != agent.ENTRY_NODE:
            self._unseen[job_id_of(self._tree_id, node.id)] = call["name"]
            self._notice(f"· {call['name']} {output.brief(call.get('arguments', {}), 100)}")

    async def _explain_silence(self) -> None:
        for job_id, tool in list(self._unseen.items()):
            with suppress(TasktrailError):  # It has no job until the call before it has finished.
                if (await self._client.jobs.get(job_id)).status == "queued":
                    self._notice(f"Waiting for a worker that offers {tool}. Ctrl-C cancels.")
                del self._unseen[job_id]
        if self._model_call:
            with suppress(TasktrailError):
                await self._explain_retries(job_id_of(self._tree_id, self._model_call))

    async def _explain_retries(self, job_id: str) -> None:
        if (await self._client.jobs.get(job_id)).status != "suspended":
            return
        for attempt in (await self._client.jobs.steps(job_id)).items[-1:]:
            problem = isinstance(attempt.output, dict) and attempt.output.get("problem")
            if problem and (job_id, attempt.key) != self._last_problem:
                self._last_problem = (job_id, attempt.key)
                self._notice(f"Trying again soon, since {problem}. Ctrl-C cancels.")
