"""Selectors, and the two kinds of rule that hold one: legal holds and retention policies."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import BaseModel

from tasktrail.domain.jobs import job
from tasktrail.domain.log.events import Body, Event
from tasktrail.domain.tasks import task
from tasktrail.domain.threads import thread
from tasktrail.domain.trees import tree
from tasktrail.domain.wire.canonical import fingerprint


class Selector(BaseModel):
    """One job, tree, task or thread, or else whatever has all the other fields that are given."""

    job_id: str | None = None
    tree_id: str | None = None
    task_id: str | None = None
    thread_id: str | None = None
    owner: str | None = None
    tags: dict[str, str] | None = None
    contact_id: str | None = None
    handler: str | None = None

    @property
    def stream(self) -> str | None:
        if self.job_id:
            return job.stream(self.job_id)
        if self.tree_id:
            return tree.stream(self.tree_id)
        if self.thread_id:
            return thread.stream(self.thread_id)
        return task.stream(self.task_id) if self.task_id else None

    @property
    def id(self) -> str:
        return fingerprint(self.model_dump(exclude_none=True))

    def selects(self, traits: "Traits") -> bool:
        """Whether it selects something with these traits. One that names a stream never does."""
        return (
            self.stream is None
            and self.owner in (None, traits.owner)
            and self.contact_id in (None, traits.contact_id)
            and self.handler in (None, traits.handler)
            and traits.tags.issuperset((self.tags or {}).items())
        )


@dataclass(frozen=True, slots=True)
class Traits:
    """All that a selector can ask about an event."""

    owner: str | None
    tags: frozenset[tuple[str, str]]
    contact_id: str | None = None
    handler: str | None = None


def hold_stream(hold_id: str) -> str:
    return f"hold/{hold_id}"


def policy_stream(policy_id: str) -> str:
    return f"retention/{policy_id}"


class HoldSet(Body, event="hold.set"):
    covers: Selector
    reason: str


class HoldReleased(Body, event="hold.released"):
    pass


class PolicySet(Body, event="retention.set"):
    covers: Selector
    days: float


class PolicyRemoved(Body, event="retention.removed"):
    pass


@dataclass(slots=True)
class Rule:
    """A legal hold, or a retention policy."""

    version: int = 0
    id: str = ""
    covers: Selector = field(default_factory=Selector)
    days: float | None = None
    """None for a hold."""
    is_set: bool = False

    @property
    def live(self) -> bool:
        return self.is_set

    def apply(self, event: Event) -> None:
        self.version, self.id = event.version, event.subject
        self.is_set = isinstance(body := event.body, HoldSet | PolicySet)
        if isinstance(body, HoldSet | PolicySet):
            self.covers = body.covers
            self.days = body.days if isinstance(body, PolicySet) else None


def days_for(policies: Mapping[str, Rule], traits: Traits) -> float | None:
    """The longest of the policies that select this. The one with no selector is the fallback."""
    matching = [one for one in policies.values() if one.covers.selects(traits)]
    specific = [one for one in matching if one.covers != EVERYTHING]
    return max((one.days or 0 for one in specific or matching), default=None)


EVERYTHING = Selector()
