"""Erasures, holds and retention policies, as their readers see them."""

from datetime import datetime
from typing import Any, Literal

from tasktrail.domain.wire.messages import Result


class Erasure(Result):
    """What an erasure takes. After a dry run, `erasure_id` is null.

    `copies` names up to 1,000 things that stay, and that may hold copies since they have read from
    what goes, or have started it. `holds` are the ids of the legal holds that stand in the way.
    """

    erasure_id: int | None
    events: int
    counts: dict[str, int]
    cancelled: int
    copies: list[str]
    holds: list[str]


class ErasureInfo(Result):
    """An erasure, or a round of retention. `done` of its `total` batches have been deleted.

    Once it has finished, `erasure.get` gives a `certificate`: the records of an extract that holds
    its `erasure.finished`. If it gives none, `no_certificate` says why. With `checking`, ask again.
    With `no_key`, `tasktrail data certificate --heads` makes one from a file of signed heads.
    """

    erasure_id: int
    status: Literal["deleting", "scrubbing", "finished"]
    retention: bool
    reason: str
    requested_by: str
    begun_at: datetime
    finished_at: datetime | None
    events: int
    counts: dict[str, int]
    done: int
    total: int
    certificate: list[dict[str, Any]] | None = None
    no_certificate: Literal["no_key", "checking"] | None = None


class Covered(Result):
    job_id: str | None = None
    tree_id: str | None = None
    task_id: str | None = None
    thread_id: str | None = None
    owner: str | None = None
    tags: dict[str, str] | None = None
    contact_id: str | None = None
    handler: str | None = None


class HoldInfo(Covered):
    hold_id: str
    reason: str
    set_by: str
    set_at: datetime


class PolicyInfo(Covered):
    policy_id: str
    days: float
    set_by: str
    set_at: datetime


class Space(Result):
    """The bytes of some events and of the blobs that they name, without the database's overhead."""

    owner: str | None
    kind: str
    """`job`, `tree`, `task`, `file` and so on."""
    handler: str | None
    events: int
    bytes: int
