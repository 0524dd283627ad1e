"""Everything that can happen to a task. Names and fields are part of the stored format."""

from typing import Any, Literal

from tasktrail.domain.log.events import Blob, Body, unchanged
from tasktrail.domain.log.forgetting import Restating

Waiting = Literal["scheduled", "triggerable"]
Ending = Literal["completed", "failed", "cancelled"]
Status = Literal[Waiting, "active", Ending]
Source = Literal["schedule", "trigger", "explicit"]
Mode = Literal["live", "offline"]
SkipReason = Literal["missed", "overlap", "quota", "destination_membership_revoked"]
ReviewEnd = Literal["certified", "rejected", "closed"]


class Updated(Body, event="task.updated"):
    """The task's definition has changed. The event holds the whole new definition."""

    upcasters = (unchanged,)  # Version 2 adds `anchor_month`.

    definition: dict[str, Any]
    input_blob: Blob | None = None
    anchor: str | None = None
    """The first occurrence."""
    anchor_day: int | None = None
    """The day that monthly and yearly patterns count from, if not that of the first occurrence."""
    anchor_month: str | None = None
    """The month that they count from, as 2027-01, if not that of the first occurrence."""
    revision: str
    author: str
    """The principal whose rights the runs have. In a team, it must remain a member."""
    changed: list[str] | None = None

    def blob(self) -> Blob | None:
        return self.input_blob


class Created(Updated, event="task.created"):
    """A task was created. If a key is used again, this follows `task.deleted` in one stream."""

    key: str | None = None
    fingerprint: str | None = None


class Armed(Body, event="task.armed"):
    """A new instance waits for its time, its trigger or a request."""

    instance_id: int
    status: Waiting
    due: int | None = None
    slot: int | None = None
    """The instance's original time in the series, if it was moved to another time."""
    offline: bool | None = None
    """True if the task is offline, and this instance does not override what it runs."""


class Rearmed(Armed, event="task.rearmed"):
    """The armed instance has changed. `overrides` are fields that apply only to this instance."""

    revision: str | None = None
    overrides: dict[str, Any] | None = None
    overrides_blob: Blob | None = None

    def blob(self) -> Blob | None:
        return self.overrides_blob


class Fired(Body, event="activation.fired"):
    """A scheduled time has come. The stream is named after that time, so it fires only once."""

    scheduled_for: int
    run_key: str | None = None
    skipped: SkipReason | None = None


class Activated(Body, event="task.activated"):
    instance_id: int
    activated_by: Source
    run_key: str
    started: int
    """How many scheduled instances have started, including this one."""
    late: bool | None = None


class Skipped(Body, event="task.skipped"):
    """No run started for the times from `first` through `through`, or for one inbound message."""

    reason: SkipReason
    first: int | None = None
    through: int | None = None
    source_ref: str | None = None


class InstanceEnded(Body, event="task.instance_ended"):
    instance_id: int
    status: Ending
    info: str | None = None
    task_status: Status


class Restated(Restating, event="task.restated"):
    """Some of the task's instances were forgotten with their runs. This is what they had led to."""

    status: Status
    revision: str
    instances: int
    started: int
    last_slot: int
    late_runs: int
    is_armed: bool
    lost_skip: bool | None = None
    """True if a `task.skipped` was forgotten too."""


class Paused(Body, event="task.paused"):
    pass


class Resumed(Body, event="task.resumed"):
    pass


class Cancelled(Body, event="task.cancelled"):
    pass


class Deleted(Body, event="task.deleted"):
    pass


class ModeChanged(Body, event="task.mode_changed"):
    """Future runs are offline if there is a `basis`, and live again if there is none."""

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
    """Evidence was submitted in a review. It was accepted if there are no `reasons`."""

    entrypoint: str
    certification_evidence: dict[str, Any]
    promotion_rationale: str
    reasons: list[str]
    submissions_left: int


class ReviewEnded(Body, event="task.review_ended"):
    status: ReviewEnd
