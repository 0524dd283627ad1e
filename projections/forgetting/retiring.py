"""The plans of retention: the families that have been idle for as long as their policy says."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import Any

from sqlalchemy import select

from tasktrail.domain import limits
from tasktrail.domain.forgetting import links
from tasktrail.domain.forgetting.plan import Plan
from tasktrail.domain.forgetting.selectors import EVERYTHING, Rule, days_for
from tasktrail.domain.jobs.events import Spawned
from tasktrail.domain.log.events import Event
from tasktrail.domain.tasks import events as tasks
from tasktrail.domain.tasks import inbound, run
from tasktrail.domain.threads import thread
from tasktrail.domain.trees import events as trees
from tasktrail.domain.wire import times
from tasktrail.domain.wire.paging import chunks
from tasktrail.projections.engine.query_context import QueryContext
from tasktrail.projections.forgetting.families import AT_ONCE, Families
from tasktrail.projections.forgetting.files import add_files

_FIRST_EVENTS = (
    Spawned,
    trees.Created,
    run.Started,
    inbound.Received,
    tasks.Created,
    thread.Created,
)
_DAY = times.span(86_400)


@dataclass
class Sweep:
    """How far retention has looked. It is not stored, so a server begins at the log's start."""

    policies: Mapping[str, Rule]
    reached: dict[tuple[str, float], int] = field(default_factory=dict)
    """For each type of first event and each number of days, the last position looked at."""
    put_off: dict[str, list[int]] = field(default_factory=dict)
    """By type, the old families that were still in use or under a hold."""
    due: dict[str, list[int]] = field(default_factory=dict)
    """Those of them that the sweep under way has yet to look at again."""
    in_round: list[Event] = field(default_factory=list)

    def put_off_round(self) -> None:
        for root in self.in_round:
            self.put_off.setdefault(root.name, []).append(root.position)

    def begin(self) -> None:
        for kind, positions in self.put_off.items():
            self.due.setdefault(kind, []).extend(positions)
        self.put_off = {}


@dataclass
class Retiring:
    context: QueryContext
    sweep: Sweep
    holds: Sequence[Rule]
    keeps: frozenset[str]
    is_live: Callable[[str], bool]

    def next_plan(self) -> Plan | None:
        """One round's worth of families, all of one kind, or None when the sweep is over."""
        families, self.sweep.in_round = Families(self.context), []
        for kind in _FIRST_EVENTS:
            plan, roots = self._new_plan(), self._roots(families, kind.event_name)
            while (
                len(plan.positions) < limits.RETIRED_AT_ONCE
                and (some := next(roots, None)) is not None
            ):
                for family in self._idle(families, some):
                    plan.absorb(family)
            if plan.subjects:
                add_files(families, plan)
                families.add_receipts_and_seals(plan)
                return plan
        return None

    def _new_plan(self) -> Plan:
        return Plan(self.context.position, keeps=self.keeps)

    def _days(self, first: Event) -> float | None:
        return days_for(self.sweep.policies, links.traits_of(first))

    def _roots(self, families: Families, kind: str) -> Iterator[list[Event]]:
        """The first events of families that began long enough ago, a few at a time."""
        due = self.sweep.due.get(kind, [])
        while due:
            some, due[-AT_ONCE:] = due[-AT_ONCE:], []
            yield [event for event in families.events(some) if not event.kept]

        table, lineage = families.index.events, families.index.lineage
        has_parent = select(lineage).where(lineage.c.position == table.c.position).exists()
        wanted = select(table.c.position, table.c.at).where(table.c.type == kind)
        if kind != run.Started.event_name:
            wanted = wanted.where(~has_parent)
        for days in sorted({policy.days or 0 for policy in self.sweep.policies.values()}):
            after = self.sweep.reached.get((kind, days))
            rows = self.context.scan(wanted, table.c.position, after)
            old = takewhile(partial(self._began_by, self.context.now - days * _DAY), rows)
            for some in chunks((row.position for row in old), AT_ONCE):
                self.sweep.reached[kind, days] = some[-1]
                yield [
                    one
                    for one in families.events(some)
                    if _is_root(one) and self._days(one) == days
                ]

    @staticmethod
    def _began_by(moment: float, row: Any) -> bool:
        return bool(row.at <= moment)

    def _idle(self, families: Families, roots: list[Event]) -> Iterator[Plan]:
        # A look at the root's own stream spares reading a long conversation that still goes on.
        newest = families.log.newest([root.stream for root in roots])
        plans = {
            root.stream: self._new_plan()
            for root in roots
            if not self.is_live(root.stream)
            and self._is_old(newest.get(root.stream, root).at, self._days(root))
        }
        families.grow(plans)
        for root in roots:
            plan = plans.get(root.stream)
            if plan and self._may_go(root, plan):
                self.sweep.in_round.append(root)
                yield plan
            else:
                self.sweep.put_off.setdefault(root.name, []).append(root.position)

    def _is_old(self, at: int, days: float | None) -> bool:
        return days is not None and at <= self.context.now - days * _DAY

    def _may_go(self, root: Event, plan: Plan) -> bool:
        """A part of the family may have a longer policy of its own, or be under a hold."""
        longest = max(
            policy.days or 0
            for policy in self.sweep.policies.values()
            if policy.days == self._days(root)
            or (policy.covers != EVERYTHING and any(map(policy.covers.selects, plan.traits)))
        )
        has_tokens = (
            isinstance(root.body, inbound.Received) and self.context.now < root.body.expires
        )
        return (
            self._is_old(plan.last_at, longest)
            and not has_tokens
            and not any(map(self.is_live, plan.needing_it()))
            and not any(map(plan.is_held_by, self.holds))
        )


def _is_root(event: Event) -> bool:
    """A run is a family of its own, though its task goes on."""
    if event.kept or event.version > 1:
        return False
    return type(event.body) is run.Started or not links.wholes_of(event)
