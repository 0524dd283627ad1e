"""Feeding the log to projections: following it, catching up with it, and rebuilding from it."""

import logging
from collections.abc import Container, Sequence
from contextlib import suppress

from tasktrail.domain.errors import TasktrailError, shorten
from tasktrail.domain.events import Event
from tasktrail.projections.generations import Generation, Generations, Progress, State
from tasktrail.projections.projection import Projection

logger = logging.getLogger(__name__)


class Projector:
    """Moves one generation of each projection forward. One that fails does not hold the others."""

    def __init__(
        self, generations: Generations, kinds: Sequence[type[Projection]], state: State = "live"
    ) -> None:
        self._generations = generations
        self._kinds = kinds
        self._state = state
        self.open: dict[type[Projection], Generation] = {}
        self.errors: dict[type[Projection], Exception] = {}

    def positions(self) -> dict[str, int]:
        return {kind.name: generation.position for kind, generation in self.open.items()}

    def stored_positions(self) -> dict[str, int]:
        """As whoever projects has left them."""
        versions = {kind.name: kind.version for kind in self._kinds}
        with self._generations.transactions.reading() as connection:
            rows = [row for row in self._generations.rows(connection) if row.state == self._state]
        return {row.name: row.position for row in rows if versions.get(row.name) == row.version}

    def refresh(self) -> None:
        """Notice what other processes have done to the checkpoints."""
        with self._generations.transactions.reading() as connection:
            stored = {row.generation: row.position for row in self._generations.rows(connection)}
        self.open = {k: g for k, g in self.open.items() if stored.get(g.id) == g.position}

    def step(
        self, head: int, *, retry_failed: bool = True, only: Container[type[Projection]] = ()
    ) -> bool:
        """Give each projection its next batch. True if there may be more to do."""
        batches: dict[int, Sequence[Event]] = {}
        more = False
        for kind in self._kinds:
            if (kind in self.errors and not retry_failed) or (only and kind not in only):
                continue
            try:
                more |= self._feed(kind, head, batches)
            except Exception as error:
                self._failed(kind, error)
            else:
                self.errors.pop(kind, None)
        return more

    def _feed(self, kind: type[Projection], head: int, batches: dict[int, Sequence[Event]]) -> bool:
        if kind not in self.open:
            self.open[kind] = self._generations.open(kind, self._state)
        generation = self.open[kind]
        start = generation.position
        if start >= head:
            return False
        if start not in batches:
            batches[start] = self._generations.log.commits(start, head)
        if not self._generations.advance(generation, batches[start]):
            del self.open[kind]
            return True
        return generation.position < head

    def _failed(self, kind: type[Projection], error: Exception) -> None:
        self.open.pop(kind, None)
        if str(self.errors.get(kind)) != str(error):
            logger.error("the %s projection failed and will retry", kind.name, exc_info=error)
        self.errors[kind] = error
        if self._state == "live":
            with suppress(Exception):
                self._generations.report_error(kind, shorten(repr(error), 1000))

    def catch_up(self, progress: Progress | None = None) -> int:
        """Reach the log's present head, or raise what stops that. Returns the head's position."""
        head = self.go_as_far_as_possible(progress)
        self.require_no_error()
        return head

    def go_as_far_as_possible(self, progress: Progress | None) -> int:
        seal = self._generations.log.head()
        head = seal.position if seal else 0
        more = True
        while more:
            more = self.step(head, retry_failed=False)
            if progress:
                progress(min([head, *self.positions().values()]), head)
        return head

    def require_no_error(self) -> None:
        for kind, error in self.errors.items():
            if isinstance(error, TasktrailError):
                raise error
            message = f"the {kind.name} projection fails with {shorten(repr(error), 1000)}"
            raise TasktrailError("conflict", message, reason="failing_projection") from error


def rebuild(
    generations: Generations, kinds: Sequence[type[Projection]], progress: Progress | None = None
) -> int:
    """Fill new tables beside the live ones, then switch. An interrupted rebuild is resumed.

    One that fails is reported after the others have switched.
    """
    projector = Projector(generations, kinds, "building")
    projector.go_as_far_as_possible(progress)
    # Once more for what was committed meanwhile, so that queries hardly wait after the switch.
    head = projector.go_as_far_as_possible(progress)
    for generation in projector.open.values():
        generations.promote(generation)
    projector.require_no_error()
    return head
