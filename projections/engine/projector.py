"""Feeding the log to projections: following it, catching up with it, and rebuilding from it."""

import logging
from collections import defaultdict
from collections.abc import Container, Sequence
from contextlib import nullcontext, suppress

from tasktrail.domain.wire.errors import TasktrailError, shorten
from tasktrail.projections.engine.generations import Generation, Generations, Progress, State
from tasktrail.projections.engine.projection import Projection, StartAgain
from tasktrail.projections.engine.read_ahead import ReadCommits, reading_ahead

logger = logging.getLogger(__name__)


class Projector:
    """Moves one generation of each projection forward. A failing one does not stop the others."""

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
        """Read the checkpoints from the database, where another process may have moved them."""
        versions = {kind.name: kind.version for kind in self._kinds}
        with self._generations.transactions.reading() as connection:
            rows = [row for row in self._generations.rows(connection) if row.state == self._state]
        return {row.name: row.position for row in rows if versions.get(row.name) == row.version}

    def refresh(self) -> None:
        """Forget each open generation that another process has moved or replaced."""
        with self._generations.transactions.reading() as connection:
            stored = {row.generation: row.position for row in self._generations.rows(connection)}
        self.open = {
            kind: generation
            for kind, generation in self.open.items()
            if stored.get(generation.id) == generation.position
        }

    def step(
        self,
        head: int,
        *,
        retry_failed: bool = True,
        only: Container[type[Projection]] = (),
        read: ReadCommits | None = None,
    ) -> bool:
        """Give each projection its next batch. True if there may be more to do."""
        if not self.open and not self.errors:
            # If this fails, opening each projection below fails too, and reports the error.
            with suppress(Exception):
                self.open = self._generations.find_usable(self._kinds, self._state)
        behind: dict[int, list[Generation]] = defaultdict(list)
        for kind in self._kinds:
            if (kind in self.errors and not retry_failed) or (only and kind not in only):
                continue
            try:
                if kind not in self.open:
                    self.open[kind] = self._generations.open(kind, self._state)
            except Exception as error:
                self._failed(kind, error)
                continue
            if (position := self.open[kind].position) < head:
                behind[position].append(self.open[kind])
            else:
                self.errors.pop(kind, None)
        read = read or self._generations.log.commits
        has_more = [self._feed(group, head, read) for group in behind.values()]
        return any(has_more)

    def _feed(self, group: list[Generation], head: int, read: ReadCommits) -> bool:
        """Feed generations in one transaction. If that fails, try each alone to find which."""
        kind = group[0].kind
        try:
            if self._generations.advance(group, read(group[0].position, head)):
                for generation in group:
                    self.errors.pop(generation.kind, None)
                return group[0].position < head
            if len(group) == 1:
                del self.open[kind]
                return True
        except StartAgain:
            if len(group) == 1:
                del self.open[kind]
                with suppress(TasktrailError):
                    self._generations.discard([group[0].id])
                return True
        except Exception as error:
            if len(group) == 1:
                self._failed(kind, error)
                return False
        has_more = [self._feed([generation], head, read) for generation in group]
        return any(has_more)

    def _failed(self, kind: type[Projection], error: Exception) -> None:
        self.open.pop(kind, None)
        if str(self.errors.get(kind)) != str(error):
            logger.error("the %s projection failed and will retry", kind.name, exc_info=error)
        self.errors[kind] = error
        if self._state == "live":
            with suppress(Exception):
                self._generations.report_error(kind, shorten(repr(error), 1000))

    def catch_up(self, progress: Progress | None = None) -> int:
        """Project up to the log's head and return its position, or raise a projection's error."""
        head = self.go_as_far_as_possible(progress)
        self.require_no_error()
        return head

    def go_as_far_as_possible(self, progress: Progress | None) -> int:
        """As `catch_up`, but a projection's error is only kept in `errors`."""
        seal = self._generations.log.head()
        head = seal.position if seal else 0
        more = True
        commits = self._generations.log.commits
        # Reading ahead helps only with a database server. With an embedded database, the second
        # thread would just compete for the GIL.
        overlaps = self._generations.transactions.has_own_process
        with reading_ahead(commits) if overlaps else nullcontext(commits) as read:
            while more:
                more = self.step(head, retry_failed=False, read=read)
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

    If one projection fails, the others still switch, and its error is raised afterwards.
    """
    projector = Projector(generations, kinds, "building")
    projector.go_as_far_as_possible(progress)
    # Once more for what was committed meanwhile, so that queries hardly wait after the switch.
    head = projector.go_as_far_as_possible(progress)
    for generation in projector.open.values():
        generations.promote(generation)
    projector.require_no_error()
    return head
