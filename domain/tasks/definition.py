"""A task's definition, as its author writes it. Even a small update validates all of it."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tasktrail.domain import limits
from tasktrail.domain.jobs.handlers import SpawnableName
from tasktrail.domain.tasks import moments
from tasktrail.domain.tasks.moments import Moment, ZoneName
from tasktrail.domain.tasks.patterns import Repeat
from tasktrail.domain.wire.messages import (
    AnyCase,
    Message,
    Name,
    Nested,
    OneOrMany,
    Tags,
    Text,
    Timeout,
    ToolName,
    Value,
)
from tasktrail.domain.wire.values import BadValue

Priority = Literal["low", "normal", "high", "urgent"]
Missed = Literal["once", "skip", "all"]
Overlap = Literal["allow", "skip"]
Description = Annotated[Text, Field(min_length=1)]
Medium = Annotated[Name, AnyCase]
ContactId = Annotated[Name, BeforeValidator(lambda id: str(id) if type(id) is int else id)]
_ContactIds = Annotated[list[ContactId], Field(max_length=limits.TRIGGER_CONTACTS), OneOrMany]

JOB_PRIORITIES: dict[str, int] = {"low": -1, "normal": 0, "high": 1, "urgent": 2}
NO_JUDGE = "none"
TIMING = frozenset({"schedule", "timezone", "repeat", "trigger"})


def program_of(definition: Mapping[str, Any]) -> set[str]:
    """Return the names of the fields that a certificate or a waiver vouches for.

    Without an entrypoint a model runs the task, and any text that it sees can instruct it.
    """
    prompt = set() if "entrypoint" in definition else {"entry_node", "response_policy", "input"}
    return {"description", "entrypoint", *prompt}


def _none_in_any_case(judge: str) -> str:
    return NO_JUDGE if judge.lower() == NO_JUDGE else judge


class Schedule(Message):
    start_at: Moment


class Trigger(Message):
    """Which inbound messages fire a task.

    `judge` is the job handler that decides whether a message should start a run. With `none`, every
    message of this medium from an allowed contact starts one.
    """

    medium: Medium
    from_contact_ids: _ContactIds | None = None
    omit_contact_ids: _ContactIds | None = None
    judge: Annotated[SpawnableName, AfterValidator(_none_in_any_case)] | None = None


class Details(Message):
    """The optional fields, which an update may also clear."""

    schedule: Annotated[Schedule, Nested] | None = None
    timezone: ZoneName | None = None
    repeat: Repeat | None = None
    trigger: Annotated[Trigger, Nested] | None = None
    priority: Annotated[Priority, AnyCase] | None = "normal"
    deadline: Moment | None = None
    response_policy: Text | None = None
    entrypoint: SpawnableName | None = None
    input: Value = None
    entry_node: ToolName | None = None
    missed: Annotated[Missed, AnyCase] | None = "once"
    overlap: Annotated[Overlap, AnyCase] | None = "allow"
    offline_timeout_s: Timeout | None = limits.DEFAULT_OFFLINE_TIMEOUT_S
    tags: Tags | None = None


class Definition(Details):
    name: Name
    description: Description

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> "Definition":
        self.repeat, self.tags = self.repeat or None, self.tags or None
        if self.trigger and (self.schedule or self.repeat):
            other = "schedule" if self.schedule else "repeat"
            problem = f"cannot stand beside {other}; in an update, set one of them to null"
            raise BadValue(problem).at("trigger")
        if self.schedule:
            require_open_ends(self.schedule.start_at, self.timezone, self.repeat)
        return self

    def stored(self) -> dict[str, Any]:
        """Return the fields to store, with the defaults spelled out.

        A stored definition is not validated when it is read, so the rules can change in a later
        release.
        """
        fields = self.model_dump(
            include=set(Definition.model_fields) - {"input"}, exclude_none=True
        )
        return fields if self.input is None else fields | {"input": self.input}


def require_open_ends(start_at: str, timezone: str | None, repeat: Repeat | None) -> None:
    """Refuse a pattern whose `until` lies before `start_at`."""
    zone = moments.zone_of(timezone, start_at)
    start = moments.instant(start_at, zone)
    for number, pattern in enumerate(repeat or ()):
        if pattern.until and moments.last_instant(pattern.until, zone) < start:
            raise BadValue(f"is before start_at, {start_at}").at("repeat", number, "until")
