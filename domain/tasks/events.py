"""Everything that can happen to a task. Names and fields are part of the stored format."""

from typing import Any, Literal

from tasktrail.domain.log.events import Blob, Body

Waiting = Literal["scheduled", "triggerable"]
Ending = Literal["completed", "failed", "cancelled"]
Status = Literal[Waiting, "active", Ending]
Source = Literal["schedule", "trigger", "explicit"]
Mode = Literal["live", "offline"]
SkipReason = Literal["missed", "overlap", "quota", "destination_membership_revoked"]
ReviewEnd = Literal["certified", "rejected", "closed"]


class Updated(Body, event="task.updated"):
    """The whole definition, as it is from now on."""

    upcasters = (dict,)  # Version 2 adds `anchor_month`.

    definition: dict[str, Any]
    input_blob: Blob | None = None
    anchor: str | None = None
    """The first occurrence."""
    anchor_day: int | None = None
    """The day that monthly and yearly patterns count from, if not that of the first occurrence."""
    anchor_month: str | None = None
    """Likewise their month, as 2027-01."""
    revision: str
    author: str
    """Whose rights its runs have, and whose membership they need."""
    changed: list[str] | None = None

    def blob(self) -> Blob | None:
        return self.input_blob


class Created(Updated, event="task.created"):
    """It can follow `task.deleted`, when a key is used again."""

    key: str | None = None
    fingerprint: str | None = None


class Armed(Body, event="task.armed"):
    """A new instance waits for its time, its trigger or a request."""

    instance_id: int
    status: Waiting
    due: int | None = None
    slot: int | None = None
    """Its time in the series, if it has been moved from there."""
    offline: bool | None = None
    """True if its task is offline, and it has no program of its own."""


class Rearmed(Armed, event="task.rearmed"):
    """The armed instance has changed. `overrides` are fields that hold for it alone."""

    revision: str | None = None
    overrides: dict[str, Any] | None = None
    overrides_blob: Blob | None = None

    def blob(self) -> Blob | None:
        return self.overrides_blob


class Fired(Body, event="activation.fired"):
    """A slot has come. Its stream is named after the slot, which therefore fires once."""

    scheduled_for: int
    run_key: str | None = None
    skipped: SkipReason | None = None


class Activated(Body, event="task.activated"):
    instance_id: int
    activated_by: Source
    run_key: str
    started: int
    """How many scheduled instances have started, with this one."""
    late: bool | None = None


class Skipped(Body, event="task.skipped"):
    """No run starts for the slots from `first` through `through`, or for one inbound message."""

    reason: SkipReason
    first: int | None = None
    through: int | None = None
    source_ref: str | None = None


class InstanceEnded(Body, event="task.instance_ended"):
    instance_id: int
    status: Ending
    info: str | None = None
    task_status: Status


class Paused(Body, event="task.paused"):
    pass


class Resumed(Body, event="task.resumed"):
    pass


class Cancelled(Body, event="task.cancelled"):
    pass


class Deleted(Body, event="task.deleted"):
    pass


class ModeChanged(Body, event="task.mode_changed"):
    """With a `basis`, future runs are offline. Without one they are live again."""

    revision: str
    basis: Literal["certificate", "waiver"] | None = None
    reason: str


class ReviewOpened(Body, event="task.review_opened"):
    run_key: str | None = None


class EntrypointAttached(Body, event="task.entrypoint_attached"):
    entrypoint: str
    rationale: str
    equivalence_manifest: dict[str, Any]
    anti_oversimplification_checklist: dict[str, Any] | list[Any]


class EvidenceSubmitted(Body, event="task.evidence_submitted"):
    """It was accepted if there are no `reasons`."""

    entrypoint: str
    certification_evidence: dict[str, Any]
    promotion_rationale: str
    reasons: list[str]
    submissions_left: int


class ReviewEnded(Body, event="task.review_ended"):
    status: ReviewEnd
