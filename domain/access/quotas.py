"""How much one owner may have at once. There is one stream for each owner that has a quota."""

from dataclasses import dataclass, field
from typing import Literal

from tasktrail.domain.log.events import Body, Event
from tasktrail.domain.wire.messages import Result

Kind = Literal["live_jobs", "running_jobs", "live_tasks"]
REASON: Literal["quota"] = "quota"
"""The `reason` of a refusal, or of a task's skipped run, that a quota has caused."""


def stream(owner: str) -> str:
    return f"quota/{owner}"


class QuotaSet(Body, event="quota.set"):
    """Replaces all of the owner's limits."""

    limits: dict[Kind, int]


@dataclass(slots=True)
class Quota:
    version: int = 0
    owner: str = ""
    limits: dict[Kind, int] = field(default_factory=dict)

    @property
    def live(self) -> bool:
        return bool(self.limits)

    def apply(self, event: Event) -> None:
        self.version, self.owner = event.version, event.subject
        self.limits = event.body_as(QuotaSet).limits


class Allowance(Result):
    """How much of one quota is in use. A null `limit` means that there is no limit."""

    used: int
    limit: int | None


class QuotaInfo(Result):
    """An owner's quotas, and how much of each is in use."""

    owner: str
    live_jobs: Allowance
    running_jobs: Allowance
    live_tasks: Allowance
