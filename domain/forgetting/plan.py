"""A plan: the events that are to be forgotten, and what is known about them.

A reader thread makes it from the audit index. The writer then brings it up to date with the events
that have come since, so that nothing slips between the two.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field, fields

from tasktrail.domain.forgetting import links
from tasktrail.domain.forgetting.selectors import Rule, Selector, Traits
from tasktrail.domain.log import chain, forgetting, receipts, restrictions
from tasktrail.domain.log.events import Event
from tasktrail.domain.tasks import contacts, run
from tasktrail.domain.tasks import events as tasks
from tasktrail.domain.wire.errors import TasktrailError

SELECTED_WHOLE = (
    *("job/", "tree/", "task/", "run/", "inbound/", "outbound/", "usage/"),
    *("thread/", "function/", "budget/", "hold/", "retention/"),
)
"""The subjects that a selector takes whole. Files, contacts and receipts are looked at singly."""

_COUNTED = {
    "job": "jobs",
    "tree": "trees",
    "node": "nodes",
    "task": "tasks",
    "thread": "threads",
    "run": "runs",
    "inbound": "messages",
    "outbound": "sends",
    "usage": "model_calls",
    "budget": "budgets",
}
OUTDATED = "plan_outdated"
RETENTION = "retention"
"""The command, and the reason, of a round of retention."""


def outdated(problem: str) -> TasktrailError:
    message = f"the selected work keeps changing ({problem}); try again, or pause it first"
    return TasktrailError("unavailable", message, reason=OUTDATED)


@dataclass
class Plan:
    position: int
    """The plan knows of every event up to here."""
    selector: Selector | None = None
    keeps: frozenset[str] | None = None
    """For retention, the types of event that stay in the log. None for an erasure."""

    subjects: set[str] = field(default_factory=set)
    """The subjects that go whole, and their `links.other_names`."""
    streams: set[str] = field(default_factory=set)
    """Every stream that loses an event."""
    positions: set[int] = field(default_factory=set)
    kept: set[int] = field(default_factory=set)
    seals: set[int] = field(default_factory=set)
    roots: dict[int, str] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    last_at: int = 0

    receipts: set[str] = field(default_factory=set)
    """The streams of the receipts that the events' commands may have."""
    skips: set[str] = field(default_factory=set)
    """The tasks that lose a `task.skipped`."""
    files: set[tuple[str, str, frozenset[tuple[str, str]]]] = field(default_factory=set)
    """What may be a file's id, whose file it would be, and the tags of the event that names it."""
    files_to_check: set[str] = field(default_factory=set)
    """Streams of files that only the newest events name. The plan is outdated if one exists."""
    registered_again: dict[int, Event] = field(default_factory=dict)
    """Registrations that have the forgotten work's tags, of files that other work still needs."""

    traits: set[Traits] = field(default_factory=set)
    """Those of the events, and those of the subjects `above`."""
    above: set[str] = field(default_factory=set)
    """The subjects that stay, though something that goes is a part of them."""
    readers: set[str] = field(default_factory=set)
    """The subjects that stay, and may hold copies."""

    def copy(self) -> "Plan":
        return Plan(**{one.name: copy(getattr(self, one.name)) for one in fields(self)})

    def absorb(self, other: "Plan") -> None:
        self.counts += other.counts
        for one in fields(self):
            if isinstance(own := getattr(self, one.name), set):
                own |= getattr(other, one.name)

    def has(self, position: int) -> bool:
        return position in self.positions or position in self.kept

    def needing_it(self) -> Iterator[str]:
        """If one of these streams is live, retention must wait. A task outlives its runs."""
        yield from (
            one
            for one in self.streams
            if links.subject_of(one) in self.subjects and not one.startswith("budget/")
        )
        yield from (one for one in self.readers if not one.startswith("task/"))

    def is_held_by(self, hold: Rule) -> bool:
        if stream := hold.covers.stream:
            return stream in self.subjects or stream in self.above
        return any(map(hold.covers.selects, self.traits))

    def selects(self, event: Event) -> bool:
        return self.selector is not None and self.selector.selects(links.traits_of(event))

    def add(self, event: Event) -> None:
        position, stream, body = event.position, event.stream, event.body
        if self.has(position) or (self.keeps is not None and event.kept):
            return
        is_kept = self.keeps is not None and event.name in self.keeps
        (self.kept if is_kept else self.positions).add(position)
        self.streams.add(stream)
        self.last_at = max(self.last_at, event.at)
        kind = stream.partition("/")[0]
        if event.version == 1 and kind in _COUNTED and not is_kept:
            self.counts[_COUNTED[kind]] += 1
        if kind == "receipt":
            return

        traits = links.traits_of(event)
        self.traits.add(traits)
        self.subjects.update(links.other_names(event))
        if event.command_id:
            self.receipts.add(receipts.stream(event.principal, event.command_id))
        if type(body) is tasks.Skipped:
            self.skips.add(stream)
        elif type(body) is contacts.Saved and body.first:
            self.counts["contacts"] += 1
        for link in links.links(event):
            if link.kind == "names" and link.target.startswith("file/"):
                for owner in (event.owner or "", *restrictions.parties(event.restriction)):
                    self.files.add((link.target.removeprefix("file/"), owner, traits.tags))

    def follow(self, events: Iterable[Event]) -> None:
        """Take in the events that come after `position`.

        Raises if one of them ties the plan to something older, which only the index can find.
        """
        named = {file_id for file_id, _, _ in self.files}
        going = {name.rpartition("/")[2] for name in self.streams if name.startswith("file/")}
        for event in events:
            if event.stream == chain.SEALS:
                if event.position - 1 in self.positions:
                    self.seals.add(event.position)
            elif type(event.body) is forgetting.Listing:
                raise outdated("another erasure has begun")
            else:
                self._follow(event, going)
            self.position = event.position
        self.files_to_check |= {
            f"file/{owner}/{file_id}" for file_id, owner, _ in self.files if file_id not in named
        }

    def _follow(self, event: Event, going_files: set[str]) -> None:
        subject, is_receipt = links.subject_of(event.stream), event.stream.startswith("receipt/")
        ties = list(links.links_of_receipt(event) if is_receipt else links.links(event))
        is_selected = self.selects(event)
        is_new = subject not in self.subjects and subject.startswith(SELECTED_WHOLE)
        if is_new and (is_selected or not self.subjects.isdisjoint(links.wholes_of(event))):
            self._follow_new_subject(event, subject)
        elif is_selected and subject.startswith(("file/", "contacts/")):
            raise outdated("it has a new file or contact")

        if subject in self.above and isinstance(event.body, tasks.Updated):
            self.traits.add(links.traits_of(event))
        targets = {link.target for link in ties if link.kind == "alone"}
        is_tied = not self.subjects.isdisjoint(targets)
        if subject in self.subjects or is_tied or event.stream in self.receipts:
            if event.command != RETENTION:
                self._require_erasure("it is no longer idle")
            self.add(event)
            return
        for kind, target in ties:
            if kind == "reads" and target in self.subjects:
                self._require_erasure("other work reads from it")
                self.readers.add(subject)
            elif target.startswith("file/") and target.removeprefix("file/") in going_files:
                raise outdated("other work has begun to use one of its files")

    def _follow_new_subject(self, event: Event, subject: str) -> None:
        wholes = links.wholes_of(event)
        if event.version > 1 or subject != event.stream:
            raise outdated("older work has joined it")
        if type(event.body) is run.Started and wholes[0] not in self.subjects:
            raise outdated("it has a new run")
        if self.subjects.isdisjoint(wholes):
            self.add_root(event)
        if not all(whole in self.subjects or whole in self.above for whole in wholes):
            raise outdated("it has new work inside other work")
        self.subjects.add(subject)

    def _require_erasure(self, problem: str) -> None:
        if self.keeps is not None:
            raise outdated(problem)

    def add_root(self, event: Event) -> None:
        self.roots[event.position] = root_mark(event)


def root_mark(event: Event) -> str:
    """Enough of the event's digest to know it again in a backup. The digest is salted."""
    digest = chain.digest(event.position, event.stream, event.version, event.name, event.state)
    return digest[:8].hex()
