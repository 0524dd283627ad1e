"""Following appended chains until one of their new nodes matches, or is an error."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from tasktrail.adapters.client.deadlines import next_wait_s
from tasktrail.commands.trees.appending import Appended
from tasktrail.domain.trees.drafts import ContentType
from tasktrail.domain.trees.placeholders import as_text
from tasktrail.domain.trees.views import NewNodes, Node
from tasktrail.domain.wire.errors import TasktrailError, shorten

QuitCondition = ContentType | Sequence[ContentType] | Callable[[Node], bool]
Abort = asyncio.Event | threading.Event

_THREAD_EVENT_POLL_S = 0.05


@dataclass
class Settlement:
    """`node` is the one that matched or failed. `observed` has every new descendant up to it."""

    status: Literal["matched", "error", "aborted", "timeout"]
    tree_id: str
    node_ids: list[list[str]]
    node: Node | None = None
    observed: list[Node] = field(default_factory=list, repr=False)


class TreeFailed(Exception):
    """`run_tasks` has met an `error` node, or was aborted; `settlement.status` says which."""

    def __init__(self, settlement: Settlement) -> None:
        super().__init__(settlement)
        self.settlement = settlement

    def __str__(self) -> str:
        tree_id, node = self.settlement.tree_id, self.settlement.node
        if node is None:
            return f"waiting for tree {tree_id} was aborted"
        return f"tree {tree_id} has an error: {shorten(as_text(node.content.data), 2000)}"


def matcher(condition: QuitCondition) -> Callable[[Node], bool]:
    if callable(condition):
        return condition
    types = [condition] if isinstance(condition, str) else list(condition)
    if not types or not set(types) <= set(get_args(ContentType)):
        known = ", ".join(get_args(ContentType))
        message = f"quit_condition is {condition!r}; give a function, or some of: {known}"
        raise TasktrailError("invalid", message, "quit_condition")
    return lambda node: node.content.type in types


async def settle(
    submitted: Appended,
    watch: Callable[[int, float], Awaitable[NewNodes]],
    matches: Callable[[Node], bool],
    *,
    throw_on_error: bool,
    deadline: float | None,
    abort: Abort | None,
) -> Settlement:
    settlement = Settlement("aborted", submitted.tree_id, submitted.node_ids)

    async def observe() -> None:
        family = {node_id for chain in submitted.node_ids for node_id in chain}
        position = submitted.position
        while True:
            try:
                news = await watch(position, next_wait_s(None))
            except TasktrailError as error:
                # Keep trying through an outage. The caller's timeout or abort event ends the wait.
                if not error.retryable:
                    raise
                await asyncio.sleep(1)
                continue
            position = news.position
            for node in filter(lambda node: node.parentID in family, news.items):
                family.add(node.id)
                settlement.observed.append(node)
                if (matched := matches(node)) or (throw_on_error and node.content.type == "error"):
                    settlement.status, settlement.node = "matched" if matched else "error", node
                    return

    tasks = [asyncio.create_task(observe())]
    if abort:
        tasks.append(asyncio.create_task(_until_set(abort)))
    left = None if deadline is None else deadline - asyncio.get_running_loop().time()
    try:
        done, _ = await asyncio.wait(tasks, timeout=left, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    for task in done:
        task.result()
    if not done:
        settlement.status = "timeout"
    return settlement


async def _until_set(abort: Abort) -> None:
    if isinstance(abort, asyncio.Event):
        await abort.wait()
    while not abort.is_set():
        await asyncio.sleep(_THREAD_EVENT_POLL_S)
