"""The commits that this process made last. Most reads are of these, and skip the database."""

from collections import deque
from collections.abc import Sequence

from tasktrail.domain import limits
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.reader import Ref


class RecentEvents:
    """One thread adds; any may read, since each read is a single dictionary look-up."""

    def __init__(self) -> None:
        self._commits: deque[Sequence[Event]] = deque()
        self._bytes = 0
        self.after: dict[int, Sequence[Event]] = {}
        """Each commit, by the position of the seal before it."""
        self.by_ref: dict[Ref, Event] = {}
        self.by_position: dict[int, Event] = {}
        self.newest: dict[str, Event] = {}

    def add(self, commit: Sequence[Event]) -> None:
        for event in commit:
            self.by_ref[event.stream, event.version] = self.newest[event.stream] = event
            self.by_position[event.position] = event
            self._bytes += len(event.state)
        self._commits.append(commit)
        self.after[commit[0].position - 1] = commit
        while len(self.by_ref) > limits.CACHED_EVENTS or self._bytes > limits.CACHED_EVENT_BYTES:
            self._forget(self._commits.popleft())

    def _forget(self, commit: Sequence[Event]) -> None:
        del self.after[commit[0].position - 1]
        for event in commit:
            del self.by_ref[event.stream, event.version], self.by_position[event.position]
            self._bytes -= len(event.state)
            if self.newest[event.stream] is event:
                del self.newest[event.stream]
