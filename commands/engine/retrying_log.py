"""Getting a batch into the log exactly once, through failures of the database."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TypeVar

from tasktrail.commands.engine.storage import Collision, WritableLog
from tasktrail.domain.log.chain import SEALS
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.reader import Ref, Remnant, Row
from tasktrail.domain.wire.errors import TasktrailError

logger = logging.getLogger(__name__)
T = TypeVar("T")


class WriterStopped(BaseException):
    """The writer cannot go on.

    This is not an `Exception`, so that the code that contains a handler's crash does not catch it.
    """


class Deposed(WriterStopped):
    """Another writer has committed. Nothing in this one's memory can be trusted."""


class RetryingLog:
    """The log as the writer uses it: while the database is down, each call keeps trying."""

    def __init__(self, log: WritableLog, pause: Callable[[], None]) -> None:
        """`pause` is called between two tries, and raises `WriterStopped` to give up."""
        self._log = log
        self._pause = pause

    def retry(self, action: Callable[[], T]) -> T:
        reported = None
        while True:
            try:
                return action()
            except TasktrailError as error:
                if not error.retryable:
                    raise
                if error.message != reported:
                    logger.warning("%s; trying until it works", error.message)
                    reported = error.message
                self._pause()

    def commit(self, events: Sequence[Event], blobs: Mapping[str, bytes]) -> None:
        """Store a batch that ends with its seal, or raise `Deposed`.

        If the connection breaks during an insert, the insert may still succeed later, so reading
        back proves nothing. Instead the identical batch is sent again until it commits or collides.
        After a collision, the stored seal shows whether the batch in the log is ours or another
        writer's.
        """
        try:
            self.retry(lambda: self._log.append(events, blobs))
        except Collision:
            seal = events[-1]
            ref = (SEALS, seal.version)
            stored = self.recall([ref]).get(ref)
            if stored is None or stored.state != seal.state:
                known = events[0].position - 1
                raise Deposed(
                    f"another writer has added to the log after position {known}"
                ) from None
        self._log.remember(events)

    @property
    def has_forgotten(self) -> bool:
        return self._log.has_forgotten

    def unpurged(self) -> Sequence[Event]:
        return self._log.unpurged()

    def forgotten(self, streams: Collection[str]) -> dict[str, Event]:
        return self.retry(lambda: self._log.forgotten(streams))

    def hidden_at(self, positions: Collection[int]) -> Sequence[Event]:
        return self.retry(lambda: self._log.hidden_at(positions))

    def stored(self, after: int = 0) -> Iterator[Row | Remnant]:
        return self._log.stored(after)

    def head(self) -> Event | None:
        return self.retry(self._log.head)

    def commits(self, after: int, upto: int | None = None) -> Sequence[Event]:
        return self.retry(lambda: self._log.commits(after, upto))

    def rows(self, after: int | None = None) -> Iterator[Row]:
        return self._log.rows(after)

    def stream(self, stream: str, after: int = 0) -> Iterator[Event]:
        events = self._log.stream(stream, after)

        def advance() -> Event | None:
            nonlocal events
            try:
                return next(events, None)
            except TasktrailError:
                events = self._log.stream(stream, after)
                raise

        while event := self.retry(advance):
            after = event.version
            yield event

    def openings(self, streams: Collection[str], length: int) -> Sequence[Event]:
        return self.retry(lambda: self._log.openings(streams, length))

    def newest(self, streams: Collection[str]) -> dict[str, Event]:
        return self.retry(lambda: self._log.newest(streams))

    def recall(self, refs: Collection[Ref]) -> dict[Ref, Event]:
        return self.retry(lambda: self._log.recall(refs))

    def at(self, positions: Collection[int]) -> Sequence[Event]:
        return self.retry(lambda: self._log.at(positions))

    def blob(self, digest: str) -> bytes | None:
        return self.retry(lambda: self._log.blob(digest))
