"""The fields by which a command says whose data it means."""

from typing import Annotated, Self

from pydantic import StringConstraints, model_validator

from tasktrail.domain import limits
from tasktrail.domain.forgetting.selectors import Selector
from tasktrail.domain.tasks.definition import ContactId
from tasktrail.domain.wire.messages import Command, Name, Party, Tags
from tasktrail.domain.wire.values import BadValue

Reason = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=limits.NAME_CHARS)
]


class ByTraits(Command):
    owner: Party | None = None
    tags: Tags | None = None

    @model_validator(mode="after")
    def _has_no_empty_part(self) -> Self:
        """An unset variable in a script must not select more than was meant."""
        if self.tags is not None and not (self.tags and all(map(str.strip, self.tags.values()))):
            raise BadValue("needs at least one tag, and a value for each").at("tags")
        return self

    @property
    def selector(self) -> Selector:
        return Selector(**self.model_dump(include=set(Selector.model_fields)))


class Selecting(ByTraits):
    job_id: Name | None = None
    tree_id: Name | None = None
    task_id: Name | None = None
    thread_id: Name | None = None
    contact_id: ContactId | None = None

    @model_validator(mode="after")
    def _selects_one_thing(self) -> Self:
        given = set(self.selector.model_dump(exclude_none=True))
        if not given:
            raise BadValue("needs one of tags, owner, job_id, tree_id, task_id and thread_id")
        if "contact_id" in given and given != {"contact_id", "owner"}:
            raise BadValue("needs the contact's owner, and nothing else").at("contact_id")
        if self.selector.stream and len(given) > 1:
            raise BadValue(f"has {' and '.join(sorted(given))}; an id must stand alone")
        return self
