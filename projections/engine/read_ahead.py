"""Reading the log's next batch while the database is busy with the one before."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from tasktrail.domain.log.events import Event

ReadCommits = Callable[[int, int], Sequence[Event]]
"""Gives a batch of whole commits after one position, up to another."""


@contextmanager
def reading_ahead(read: ReadCommits) -> Iterator[ReadCommits]:
    """Wrap `read` so that a thread fetches the next batch. Results and errors are the same."""
    coming: dict[tuple[int, int], Future[Sequence[Event]]] = {}

    def commits(after: int, upto: int) -> Sequence[Event]:
        early = coming.pop((after, upto), None)
        events = early.result() if early else read(after, upto)
        following = (events[-1].position if events else upto, upto)
        if following[0] < upto and following not in coming:
            coming[following] = thread.submit(read, *following)
        return events

    with ThreadPoolExecutor(1, "tasktrail-read-ahead") as thread:
        yield commits
