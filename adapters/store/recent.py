"""The commits that this process made last. Most reads ask for these, and skip the database."""

from collections import deque
from collections.abc import Sequence

from tasktrail.domain import limits
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.reader import Ref


class RecentEvents:
    """A window over the end of the log, with an index for each way of reading it.

    Only the writer's thread adds to it. Other threads read it without a lock, which is safe
    because each read is one look-up in a plain dictionary. A cachetools cache would need a lock.
    """

    def __init__(self) -> None:
        self._commits: deque[Sequence[Event]] = deque()
        self._bytes = 0
        self.commit_after: dict[int, Sequence[Event]] = {}
        """Each commit, by the position of the seal before it."""
        self.by_ref: dict[Ref, Event] = {}
        self.by_position: dict[int, Event] = {}
        self.newest_in_stream: dict[str, Event] = {}

    def add(self, commit: Sequence[Event]) -> None:
        for event in commit:
            self.by_ref[event.stream, event.version] = event
            self.newest_in_stream[event.stream] = event
            self.by_position[event.position] = event
            self._bytes += len(event.state)
        self._commits.append(commit)
        self.commit_after[commit[0].position - 1] = commit
        while len(self.by_ref) > limits.CACHED_EVENTS or self._bytes > limits.CACHED_EVENT_BYTES:
            self._forget(self._commits.popleft())

    def _forget(self, commit: Sequence[Event]) -> None:
        del self.commit_after[commit[0].position - 1]
        for event in commit:
            del self.by_ref[event.stream, event.version]
            del self.by_position[event.position]
            self._bytes -= len(event.state)
            if self.newest_in_stream[event.stream] is event:
                del self.newest_in_stream[event.stream]
