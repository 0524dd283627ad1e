"""Timers, claims and reactions that kept crashing, set aside until an admin retries them."""

from dataclasses import dataclass, field
from typing import Literal

from tasktrail.domain.log.events import Body, Event, unchanged

STREAM = "parking"
Kind = Literal["timer", "claim", "reaction", "lease_expiry", "timeout"]


class Parked(Body, event="engine.parked"):
    upcasters = (unchanged,)  # Version 2 adds the kinds `lease_expiry` and `timeout`.

    kind: Kind
    stream: str
    """The stream that the timer, claim or reaction was working on."""
    reaction: str | None = None
    trigger_version: int | None = None
    """The version in `stream` of the event that a reaction was to, or of a lease's claim."""
    error: str


class Unparked(Body, event="engine.unparked"):
    parked_id: int


@dataclass(slots=True)
class Parking:
    version: int = 0
    entries: dict[int, Parked] = field(default_factory=dict)
    """What is parked, by id. The id is the position of the `engine.parked` event."""

    @property
    def live(self) -> bool:
        return True

    def apply(self, event: Event) -> None:
        self.version = event.version
        match event.body:
            case Parked() as parked:
                self.entries[event.position] = parked
            case Unparked(parked_id=parked_id):
                self.entries.pop(parked_id, None)  # The `engine.parked` may be forgotten.
