"""A chore: the rest of a command that is too large for one commit.

`chore.begun` is the commit point. It is stored together with all that the work needs, so from then
on the writer can finish the work by itself, a slice in each batch.

A chore serves a job, a tree or a run. Its streams are named after that *subject*, and are forgotten
with it. Their events have no owner, since a part may hold data that has different readers.
"""

from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal

from tasktrail.domain.log.events import Blob, Body, Event

Kind = Literal["batch", "cancel", "import"]


def stream(subject: str, chore_id: int) -> str:
    return f"chore/{subject}/{chore_id}"


def part_stream(chore_stream: str, number: int) -> str:
    """Each part has a stream of its own, so that it can be forgotten while the chore stays."""
    return f"part/{chore_stream.removeprefix('chore/')}.{number}"


def subject_of(chore_or_part: str) -> str:
    return chore_or_part.partition("/")[2].rpartition("/")[0]


class Begun(Body, event="chore.begun"):
    """A large command has taken effect, and is now carried out in slices."""

    kind: Kind
    for_owner: str
    """Whose turns the slices take."""
    parts: int
    details: dict[str, Any] | None = None
    root_id: str | None = None
    coming: dict[str, int] | None = None
    """How many jobs it will spawn under `root_id`, by owner. They count against quotas already."""


class PartStored(Body, event="chore.part_stored"):
    """What one slice of a chore works on."""

    items: Blob
    batch_id: str | None = None

    def blob(self) -> Blob | None:
        return self.items


class Doomed(Body, event="chore.doomed"):
    """The chore will cancel these jobs. Until then, none of them goes on."""

    job_ids: list[str]


class Overruled(Body, event="chore.overruled"):
    """A cancel has reached the chore's batch. Each further child is cancelled as it is spawned."""


class Advanced(Body, event="chore.advanced"):
    """One more slice is done."""

    spawned: dict[str, int] | None = None
    """How many of the `coming` jobs it has dealt with, by owner."""
    cancelled: int | None = None
    """How many of the doomed jobs it has dealt with."""


class Ended(Body, event="chore.ended"):
    """Nothing is left to do, or an erasure has taken the chore's subject."""


@dataclass(slots=True)
class Chore:
    version: int = 0
    stream: str = ""
    position: int = 0
    kind: Kind = "batch"
    owner: str = ""
    principal: str = ""
    command: str = ""
    command_id: str | None = None
    cause: int | None = None
    details: dict[str, Any] = field(default_factory=dict)
    parts: int = 0
    done: int = 0
    root_id: str = ""
    coming: dict[str, int] = field(default_factory=dict)
    doomed: dict[str, None] = field(default_factory=dict)
    """The ids of the jobs that are still to be cancelled, as an ordered set."""
    overruled_by: int | None = None
    """The version of its `chore.overruled`."""
    has_ended: bool = False

    @property
    def live(self) -> bool:
        return not self.has_ended

    @property
    def subject(self) -> str:
        return subject_of(self.stream)

    def apply(self, event: Event) -> None:
        self.version = event.version
        match body := event.body:
            case Begun():
                self.stream, self.position = event.stream, event.position
                self.principal, self.command = event.principal, event.command
                self.command_id, self.cause = event.command_id, event.cause
                self.kind, self.owner, self.parts = body.kind, body.for_owner, body.parts
                self.details = body.details or {}
                self.root_id, self.coming = body.root_id or "", dict(body.coming or {})
            case Doomed():
                self.doomed |= dict.fromkeys(body.job_ids)
            case Overruled():
                self.overruled_by = event.version
            case Advanced():
                self.done += 1
                for owner, count in (body.spawned or {}).items():
                    self.coming[owner] -= count
                for job_id in list(islice(self.doomed, body.cancelled or 0)):
                    del self.doomed[job_id]
            case Ended():
                self.has_ended = True
                self.coming, self.doomed = {}, {}
