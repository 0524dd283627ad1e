"""Rate limits: so many starts in a period.

A job's start takes a *place* under each rate limit that applies to it, and a timer frees the place
one period later. A limit lets a job start while it has a free place, so no stretch of that length
has more starts than the limit allows.

A place outlasts a short job, so it has a stream of its own. That stream is forgotten with the job.
"""

from dataclasses import dataclass, field
from typing import Annotated, Literal

import pydantic

from tasktrail.domain import limits
from tasktrail.domain.log.events import Body, Event
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.wire.messages import Nested

Kind = Literal["handler_rate", "rate_key"]


@pydantic.dataclasses.dataclass(
    frozen=True, config=pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)
)
class RateLimit:
    """At most `starts` jobs start within any `period_s` seconds."""

    starts: Annotated[int, pydantic.Field(strict=True, ge=1, le=limits.RATE_STARTS)]
    period_s: Annotated[float, pydantic.Field(strict=True, ge=0.001, le=limits.RATE_PERIOD_S)]


RateLimitField = Annotated[RateLimit, Nested]


def stream(job_id: str, claim_version: int, kind: Kind) -> str:
    return f"rate/{job_id}/{claim_version}/{kind}"


class PlaceTaken(Body, event="rate.place_taken"):
    kind: Kind
    name: str
    """The handler, or the key."""
    until: int


class PlaceFreed(Body, event="rate.place_freed"):
    pass


@dataclass(slots=True)
class Place:
    version: int = 0
    stream: str = ""
    position: int = 0
    owner: str = ""
    tags: dict[str, str] = field(default_factory=dict)
    restriction: Restriction | None = None
    kind: Kind = "handler_rate"
    name: str = ""
    until: int | None = None
    """None once it is free."""

    @property
    def live(self) -> bool:
        return self.until is not None

    def apply(self, event: Event) -> None:
        self.version, self.until = event.version, None
        if isinstance(body := event.body, PlaceTaken):
            self.stream, self.position = event.stream, event.position
            self.owner, self.tags = event.owner or "", dict(event.tags)
            self.restriction = event.restriction
            self.kind, self.name, self.until = body.kind, body.name, body.until
