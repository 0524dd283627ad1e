"""Which jobs, trees and tasks an extract must not name.

An extract for one customer must not reveal the ids of another's work, and it can show an event only
whole. So an event with the right tags is still left out if it names such work. For example, a join
names the jobs that it waits for, and a message of format 1 names the tasks that it may trigger.
"""

import re
from collections.abc import Callable, Iterable, Mapping

import orjson

from tasktrail.domain.log import chain
from tasktrail.domain.log.reader import Row
from tasktrail.domain.usage.requests import RequestRecorded

_ID = re.compile(rb"(?<![0-9a-f])[0-9a-f]{32}(?![0-9a-f])")


class OtherWork:
    """The work that has a different value for one of `tags`. Work without the tag is shared."""

    def __init__(self, tags: Mapping[str, str], blob: Callable[[str], bytes | None]) -> None:
        self._tags = tags
        self._blob = blob
        self._others: set[bytes] = set()
        self._own_tasks: set[bytes] = set()
        """Tasks that once had the extract's tags. They may be named even if their tags change."""

    def read_commit(self, commit: Iterable[Row]) -> None:
        """Call this for each commit in order, before `is_named_in` for that commit's events."""
        if not self._tags:
            return
        for _, stream, version, _, state in commit:
            kind, _, subject = stream.encode().partition(b"/")
            if kind == b"task" or (version == 1 and kind in (b"job", b"tree")):
                tags = chain.stored_envelope(state).get("tags", {})
                self._classify(subject, tags, is_task=kind == b"task")

    def _classify(self, subject: bytes, tags: Mapping[str, str], is_task: bool) -> None:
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
        _, _, _, name, state = row
        body = chain.stored_body(state)
        if name == RequestRecorded.event_name:
            # A request can be proved only by its event, so the bare ids of its sources may show.
            body = orjson.dumps(orjson.loads(body).get("pieces"))
        texts = [body, *map(self._blob, chain.named_blobs(state))]
        return any(self.is_named_in_text(text or b"") for text in texts)

    def is_named_in_text(self, text: bytes) -> bool:
        return bool(self._others) and any(found[0] in self._others for found in _ID.finditer(text))
