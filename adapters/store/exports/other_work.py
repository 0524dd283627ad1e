"""Which jobs, trees and tasks an extract must not name.

An event is shown whole or not at all. So one that has the extract's tags is still left out if it
names another's work, as a format 1 message does with its candidates, or a join with what it awaits.
"""

import re
from collections.abc import Callable, Iterable, Mapping

from tasktrail.domain.log import chain
from tasktrail.domain.log.reader import Row

_ID = re.compile(rb"(?<![0-9a-f])[0-9a-f]{32}(?![0-9a-f])")


class OtherWork:
    """Work that has another value for one of `tags`. With no value for it, work is shared."""

    def __init__(self, tags: Mapping[str, str], blob: Callable[[str], bytes | None]) -> None:
        self._tags = tags
        self._blob = blob
        self._others: set[bytes] = set()
        self._own_tasks: set[bytes] = set()
        """A task's tags can change. One that was in the extract is no secret afterwards."""

    def note(self, commit: Iterable[Row]) -> None:
        """Give it each commit in turn, before asking about that commit's events."""
        for _, stream, version, _, state in commit if self._tags else ():
            kind, _, subject = stream.encode().partition(b"/")
            if kind == b"task" or (version == 1 and kind in (b"job", b"tree")):
                self._note(subject, chain.stored_envelope(state).get("tags", {}), kind == b"task")

    def _note(self, subject: bytes, tags: Mapping[str, str], is_task: bool) -> None:
        if is_task and self._tags.items() <= tags.items():
            self._own_tasks.add(subject)
        differs = any(tags.get(name, value) != value for name, value in self._tags.items())
        if differs and subject not in self._own_tasks:
            self._others.add(subject)
        else:
            self._others.discard(subject)

    def is_named_in(self, row: Row) -> bool:
        if not self._others:
            return False
        state = row[4]
        texts = [chain.stored_body(state), *map(self._blob, chain.named_blobs(state))]
        return any(
            found[0] in self._others for text in texts for found in _ID.finditer(text or b"")
        )
