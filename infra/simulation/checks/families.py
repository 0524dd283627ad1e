"""What belongs to what, worked out the slow way. It shares no code with the planner."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tasktrail.domain.log.events import Event

WORK = ("job/", "tree/", "task/", "run/", "inbound/", "outbound/", "usage/")
_RULES = ("hold/", "retention/")
_SERVES = {
    "node": "tree",
    "replay": "tree",
    "activation": "task",
    "call": "job",
    "request": "job",
    "rate": "job",
}
_PART_OF = {
    "job.spawned": {"parent_id": "job/", "retry_of": "job/", "origin": ""},
    "tree.created": {"parent_job_id": "job/", "scope": ""},
    "run.started": {"task_id": "task/", "inbound_id": "inbound/"},
    "outbound.reserved": {"job_id": "job/"},
    "usage.recorded": {"job_id": "job/"},
}


def member(stream: str) -> str:
    """The job, tree or task that a stream serves, or else the stream itself."""
    kind, _, rest = stream.partition("/")
    if kind in ("chore", "part"):
        return rest.rpartition("/")[0]
    return f"{_SERVES[kind]}/{rest.partition('/')[0]}" if kind in _SERVES else stream


def matches(selector: Mapping[str, Any], event: Event) -> bool:
    """A hold or a policy counts as the data of those whom it names."""
    about = event.body.covers if hasattr(event.body, "covers") else None
    tags = (about.tags or {}) if about else event.tags
    found = {
        "owner": (about and about.owner) or event.owner,
        "contact_id": getattr(about or event.body, "contact_id", None),
        "handler": getattr(event.body, "handler", None),
    }
    return all(
        wanted.items() <= tags.items() if name == "tags" else found.get(name) == wanted
        for name, wanted in selector.items()
    )


class Families:
    def __init__(self, events: Sequence[Event]) -> None:
        self.events = events
        self._parts: dict[str, set[str]] = defaultdict(set)
        for event in events:
            for field, prefix in _PART_OF.get(event.name, {}).items():
                if whole := getattr(event.body, field):
                    self._parts[member(prefix + whole)].add(event.stream)
                    if field == "retry_of":
                        self._parts[event.stream].add(prefix + whole)

    def with_parts(self, members: Iterable[str]) -> set[str]:
        found = set(members)
        while more := {part for one in found for part in self._parts[one]} - found:
            found |= more
        return found

    def selected(self, selector: Mapping[str, Any]) -> set[str]:
        for kind in ("job", "tree", "task"):
            if name := selector.get(f"{kind}_id"):
                return self.with_parts([f"{kind}/{name}"])
        members = (member(event.stream) for event in self.events if matches(selector, event))
        return self.with_parts(one for one in members if one.startswith(WORK + _RULES))

    def run_of(self, stream: str) -> set[str]:
        """The run that this job or tree is the work of, if there is one."""
        runs = (one for one in list(self._parts) if one.startswith("run/"))
        return {one for one in runs if stream in self._parts[one]}

    def positions(self, members: set[str], selector: Mapping[str, Any] | None = None) -> set[int]:
        """The events of these members, and those of the contacts that the selector selects."""
        return {
            event.position
            for event in self.events
            if member(event.stream) in members
            or (
                selector
                and event.name in ("contact.saved", "contact.removed")
                and matches(selector, event)
            )
        }
