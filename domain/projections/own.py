"""A user's own projection: a function that folds events into JSON values, by owner and key."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import orjson

from tasktrail.domain import catalog, limits  # noqa: F401 - catalog makes events known
from tasktrail.domain.audit.views import EventInfo
from tasktrail.domain.log.events import event_types
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Result
from tasktrail.domain.wire.values import checked

_NAME = re.compile("[a-z][a-z0-9_]{0,29}")
_KEY = re.compile(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,400}")


Place = tuple[str, str]
"""An owner and a key."""


class Rows:
    """The values of one event's owner. Only that owner, and auditors, can read them."""

    def __init__(
        self, owner: str, read: Callable[[Place], str | None], changed: dict[Place, str | None]
    ) -> None:
        self._read = read
        self._changed = changed
        self._owner = owner

    def _place(self, key: str) -> Place:
        if not (isinstance(key, str) and _KEY.fullmatch(key)):
            raise ValueError("a key is text of 1 to 400 characters, without control characters")
        return self._owner, key

    def get(self, key: str, default: Any = None) -> Any:
        """Return a copy of the key's value. To change the value, `set` it again."""
        place = self._place(key)
        text = self._changed[place] if place in self._changed else self._read(place)
        return default if text is None else orjson.loads(text)

    def set(self, key: str, value: Any) -> None:
        text = orjson.dumps(checked(value, "the value"))
        if len(text) > limits.INLINE_VALUE_BYTES:
            raise ValueError(f"a value has {limits.INLINE_VALUE_BYTES >> 10} KiB at most")
        self._changed[self._place(key)] = text.decode()

    def delete(self, key: str) -> None:
        self._changed[self._place(key)] = None


Fold = Callable[[EventInfo, Rows], None]


@dataclass(frozen=True)
class OwnProjection:
    name: str
    version: int
    events: frozenset[str]
    fold: Fold
    forget: Fold | None = None


def projection(
    *events: str, name: str | None = None, version: int = 1, forget: Fold | None = None
) -> Callable[[Fold], OwnProjection]:
    """Turn a function into a projection of events of these types.

    The function gets each event and the rows of the event's owner, and must depend on nothing else.
    Raise `version` when you change it, and the rows are rebuilt.

    `forget` gets each of those events when it is erased or retired, and undoes what it did. Without
    it, an erasure rebuilds the rows, and retention leaves events of these types in the log.
    """
    if not events:
        raise TasktrailError("invalid", "name some event types", "events")
    for event in events:
        if event not in event_types():
            raise TasktrailError("invalid", f"there is no event type {event!r}", "events")

    def make(fold: Fold) -> OwnProjection:
        if inspect.iscoroutinefunction(fold) or inspect.iscoroutinefunction(forget):
            raise TasktrailError("invalid", "a projection must be a plain function, and not async")
        if not _NAME.fullmatch(title := name or fold.__name__):
            message = f"a projection's name is up to 30 of a-z, 0-9 and _, and not {title!r}"
            raise TasktrailError("invalid", message, "name")
        return OwnProjection(title, version, frozenset(events), fold, forget)

    return make


class ProjectedRow(Result):
    owner: str
    key: str
    value: Any
