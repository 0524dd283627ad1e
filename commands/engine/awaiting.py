"""The requests that wait for chores to end."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tasktrail.commands.engine.requests import Reply, Request
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.engine.world import World
from tasktrail.domain.wire.errors import TasktrailError


class Waiting(NamedTuple):
    request: Request
    chores: tuple[str, ...]
    reply: Reply | None
    """None if the request has yet to be decided."""
    amend: Callable[[Unit], Reply] | None = None


class Awaiting:
    def __init__(self, world: World) -> None:
        self._world = world
        self._waiting: list[Waiting] = []

    def add(self, waiting: Waiting) -> None:
        self._waiting.append(waiting)

    def released(self) -> Iterator[tuple[Request, Reply | TasktrailError | None]]:
        """Remove the requests that need wait no longer, and yield each with its answer, if any."""
        index, waiting, self._waiting = self._world.index, self._waiting, []
        for one in waiting:
            live = [chore for chore in one.chores if chore in index.chores.live]
            if any(map(index.is_parked, live)):
                yield one.request, _parked()
            elif live:
                self._waiting.append(one)
            elif one.reply is not None and one.amend:
                unit = Unit(self._world, one.request.principal, one.request.decision.name)
                yield one.request, one.reply | one.amend(unit)
            else:
                yield one.request, one.reply


def _parked() -> TasktrailError:
    message = (
        "this waits for a large operation that has crashed halfway and is parked; "
        "it goes on when an admin sends parked.retry"
    )
    return TasktrailError("unavailable", message, reason="parked")
