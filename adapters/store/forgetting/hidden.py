"""The events that a listing has forgotten, and whose rows may still be in the database."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from tasktrail.domain.log import chain
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.forgetting import Listing, Purged
from tasktrail.domain.log.positions import Positions, Range


@dataclass(frozen=True)
class Hidden:
    """It never changes, so a reader takes one before it reads and uses that throughout."""

    listings: Sequence[Event] = ()
    gone: Positions = field(default_factory=Positions)
    kept: Positions = field(default_factory=Positions)

    def after(self, events: Iterable[Event]) -> "Hidden":
        """What is hidden once these further events of the stream `forgetting` have happened."""
        listings = [*self.listings]
        gone: list[Range] = []
        kept: list[Range] = []
        for event in events:
            if isinstance(body := event.body, Listing):
                listings.append(event)
                gone += body.positions
                kept += body.kept or ()
            elif isinstance(body, Purged):
                listings = [one for one in listings if one.version > body.listing]
        if not listings:
            return Hidden()
        # What is purged stays among the positions, which does no harm and saves sorting them again.
        if not (gone or kept):
            return replace(self, listings=listings)
        return Hidden(
            listings, Positions(self.gone.ranges + gone), Positions(self.kept.ranges + kept)
        )

    def in_streams(self, events: Sequence[Event]) -> Sequence[Event]:
        """Those of the events that a look-up by stream may find."""
        return [one for one in self.in_log(events) if not one.kept] if self.listings else events

    def in_log(self, events: Sequence[Event]) -> Sequence[Event]:
        if not self.listings:
            return events
        return [
            replace(event, kept=True) if event.position in self.kept else event
            for event in events
            if event.position not in self.gone or event.stream == chain.SEALS
        ]

    def listing_of(self, position: int) -> Event | None:
        if position in self.gone or position in self.kept:
            for event in self.listings:
                body = event.body_as(Listing)
                if any(
                    first <= position <= last
                    for first, last in (*body.positions, *(body.kept or ()))
                ):
                    return event
        return None
