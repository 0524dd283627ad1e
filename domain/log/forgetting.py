"""The stream `forgetting`, which says what has been taken out of the log, by whom and why.

An erasure takes effect in one commit, with `erasure.begun` and its listings. From then on the log
hides what they list. The rows are deleted afterwards, one listing at a time and in the listings'
order, which is that of falling positions. So whoever reads meanwhile never finds an event whose
stream has lost its beginning. `docs/log-format.md` is the specification.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tasktrail.domain.log.events import Body, Event
from tasktrail.domain.log.positions import Range
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError

STREAM = "forgetting"
FORGOTTEN = "forgotten"
RETIRED = "retired"
"""These two are the `reason` of an error."""

NEVER_REUSED = ("job/", "tree/", "task/", "thread/", "run/", "outbound/", "inbound/", "receipt/")
"""A forgotten stream of these kinds leaves a keyed hash of its name, and never begins again."""
MAY_HAVE_GAPS = ("task/", "contacts/", "file/", "parking")
"""Streams that several people share. They can lose some events and keep the others."""

Root = tuple[int, str]
"""The position of an event that was selected, and the first bytes of its digest, in hex."""


class Begun(Body, event="erasure.begun"):
    """An erasure, or one round of retention. Its id is this event's version."""

    reason: str
    retention: bool | None = None
    events: int
    counts: dict[str, int]
    listings: int
    """How many `data.forgotten` events follow."""


class Listing(Body, event="data.forgotten"):
    """The events at these positions are forgotten."""

    erasure_id: int
    reason: str
    positions: list[Range]
    """They include each seal that directly follows one of them."""
    kept: list[Range] | None = None
    """Events that retention has set apart from their streams, and left in the log for totals."""
    roots: list[Root] | None = None
    """These let the same erasure be applied to a backup. Retention has none."""

    def listed(self, *, with_kept: bool) -> list[int]:
        """The positions, in rising order."""
        ranges = (
            sorted([*self.positions, *self.kept]) if with_kept and self.kept else self.positions
        )
        return [position for first, last in ranges for position in range(first, last + 1)]


class Purged(Body, event="data.purged"):
    """The rows of one listing have been deleted."""

    erasure_id: int
    listing: int
    """The version of that `data.forgotten`."""


class Finished(Body, event="erasure.finished"):
    """Nothing of an erasure is left in the store. It repeats the beginning, to stand alone."""

    erasure_id: int
    reason: str
    requested_by: str
    begun_at: int
    events: int
    counts: dict[str, int]


class Restating(Body):
    """Follows the gaps that forgetting has left in a shared stream.

    With it, folding the stream with and without the forgotten events gives the same state.
    """


@dataclass(slots=True)
class Forgetting:
    version: int = 0
    listings: dict[int, int] = field(default_factory=dict)
    """The id of the erasure of each listing that is not purged yet, by the listing's version."""
    unfinished: list[int] = field(default_factory=list)

    @property
    def live(self) -> bool:
        return bool(self.unfinished)

    def apply(self, event: Event) -> None:
        self.version = event.version
        match body := event.body:
            case Begun():
                self.unfinished.append(event.version)
            case Listing():
                self.listings[event.version] = body.erasure_id
            case Purged():
                del self.listings[body.listing]
            case Finished():
                self.unfinished.remove(body.erasure_id)


class Missing(TasktrailError):
    """`not_found`, with the streams that were looked for. One of them may have been forgotten."""

    def __init__(self, message: str, field: str | None, *streams: str) -> None:
        super().__init__("not_found", message, field)
        self.streams = streams

    def explained(self, listings: Mapping[str, Event]) -> TasktrailError:
        """`listings` has the listing of each of the streams that is forgotten."""
        for stream, listing in listings.items():
            return was_forgotten(stream.replace("/", " ", 1), listing, self.field)
        return self


def when(listing: Event) -> str:
    return f"{times.to_datetime(listing.at):%Y-%m-%d at %H:%M} UTC"


def was_forgotten(what: str, listing: Event, field: str | None = None) -> TasktrailError:
    message = (
        f"{what} was forgotten on {when(listing)}, by erasure {listing.body_as(Listing).erasure_id}"
    )
    return TasktrailError("not_found", message, field, FORGOTTEN)


def cannot_begin_again(stream: str, listing: Event) -> TasktrailError:
    kind = stream.partition("/")[0]
    if not stream.startswith(NEVER_REUSED):
        message = f"an earlier {kind} of this name is being erased; try again in a moment"
        return TasktrailError("unavailable", message, reason="being_erased")
    what, field = {
        "inbound": ("a message", "source_ref"),
        "outbound": ("a send", "key"),
        "receipt": ("a command", "command_id"),
    }.get(kind, (f"a {kind}", "key"))
    message = (
        f"this {field} belongs to {what} that was forgotten on {when(listing)}, "
        "and cannot be used again"
    )
    return TasktrailError("conflict", message, field, RETIRED)
