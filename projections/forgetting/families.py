"""Growing a plan from a few subjects to their whole families, through the audit index."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from sqlalchemy import ColumnElement, Select, select

from tasktrail.domain.forgetting import links
from tasktrail.domain.forgetting.plan import Plan
from tasktrail.domain.jobs import job
from tasktrail.domain.jobs.events import Spawned
from tasktrail.domain.log import chain
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.positions import Positions
from tasktrail.domain.tasks.inbound import Received
from tasktrail.domain.trees.events import Grew
from tasktrail.domain.wire.paging import batched
from tasktrail.projections.audit.index import AuditIndex
from tasktrail.projections.engine import bulk
from tasktrail.projections.engine.query_context import QueryContext

AT_ONCE = 200

Plans = dict[str, Plan]
"""The plan that each of some subjects belongs to."""


class Families:
    """It grows many plans side by side, so that small families share their round trips."""

    def __init__(self, context: QueryContext) -> None:
        self.context = context
        self.log = context.log
        self.index = context.projection(AuditIndex)

    def rows(
        self, wanted: Select[Any], column: ColumnElement[str], values: Iterable[str]
    ) -> Iterator[Any]:
        connection = self.context.connection
        for some in batched(values, AT_ONCE):
            self.context.rest()
            yield from connection.execute(
                wanted.where(bulk.is_among(connection, column, some))
            ).all()

    def events(self, positions: Iterable[int]) -> Iterator[Event]:
        for some in batched(sorted(positions), AT_ONCE):
            self.context.rest()
            yield from self.log.at(some)

    def linked(self, kind: links.Kind, targets: Iterable[str]) -> Iterator[Any]:
        """The `target` and the `position` of each such link."""
        table = self.index.links
        return self.rows(table.select().filter_by(kind=kind), table.c.target, targets)

    def _linked_subjects(self, kind: links.Kind, targets: Iterable[str]) -> Iterator[Any]:
        table, events = self.index.links, self.index.events
        subject = select(events.c.stream).where(events.c.position == table.c.position)
        wanted = select(table.c.target, subject.scalar_subquery()).where(table.c.kind == kind)
        return self.rows(wanted, table.c.target, targets)

    def grow(self, seeds: Plans) -> None:
        """Add to each plan its seeds, and all that goes with them."""
        wholes: dict[str, list[Plan]] = {}
        frontier = seeds
        while frontier:
            for subject, plan in frontier.items():
                plan.subjects.add(subject)
            found = self._add_events(frontier, wholes)
            lineage = self.index.lineage
            children = self.rows(
                select(lineage.c.parent, lineage.c.child), lineage.c.parent, frontier
            )
            for whole, part in (*children, *self._linked_subjects("part", frontier)):
                found[part] = frontier[whole]
            for target, reader in self._linked_subjects("reads", frontier):
                frontier[target].readers.add(reader)
            frontier = {one: plan for one, plan in found.items() if one not in plan.subjects}
        self._look_above(wholes)
        for plan in {id(plan): plan for plan in seeds.values()}.values():
            plan.readers -= plan.subjects

    def _add_events(self, subjects: Plans, wholes: dict[str, list[Plan]]) -> Plans:
        """Returns the earlier tries of jobs, since all tries of a job are one family."""
        table, earlier, targets = self.index.events, Plans(), dict(subjects)
        own = self.rows(select(table.c.position, table.c.stream), table.c.stream, subjects)
        plans = {position: subjects[subject] for position, subject in own}
        for event in self.events(plans):
            plan = plans[event.position]
            plan.add(event)
            if event.kept:
                continue
            targets |= dict.fromkeys(links.other_names(event), plan)
            for whole in links.wholes_of(event):
                if whole not in plan.subjects:
                    wholes.setdefault(whole, []).append(plan)
            if type(body := event.body) is Spawned and body.retry_of:
                earlier[job.stream(body.retry_of)] = plan
            elif type(body) is Received and body.contact_id:
                plan.readers.add(links.contact_target(event.owner, body.contact_id))

        for subject, plan in subjects.items():
            if subject.startswith("tree/"):
                for event in self.log.stream(subject):
                    if type(event.body) is Grew and event.position <= plan.position:
                        plan.add(event)
        plans = {link.position: targets[link.target] for link in self.linked("alone", targets)}
        for event in self.events(plans):
            plans[event.position].add(event)
        return earlier

    def _look_above(self, wholes: Mapping[str, list[Plan]]) -> None:
        """A legal hold on something covers its parts, so note all that the plans are parts of."""
        for whole, plans in wholes.items():
            for plan in plans:
                plan.readers.add(whole)
        while wholes:
            higher: dict[str, list[Plan]] = {}
            self._add_later_traits(wholes)
            for some in batched(wholes, AT_ONCE):
                for event in self.log.openings(some, 1):
                    for plan in wholes[event.stream]:
                        if event.stream not in plan.subjects and event.stream not in plan.above:
                            plan.above.add(event.stream)
                            plan.traits.add(links.traits_of(event))
                            for whole in links.wholes_of(event):
                                higher.setdefault(whole, []).append(plan)
            wholes = higher

    def _add_later_traits(self, wholes: Mapping[str, list[Plan]]) -> None:
        """A task can get other tags, and a hold on those covers its earlier runs too."""
        targets = [links.redefinition_target(one) for one in wholes if one.startswith("task/")]
        for event in self.events(link.position for link in self.linked("about", targets)):
            traits = links.traits_of(event)
            for plan in wholes[event.stream]:
                plan.traits.add(traits)

    def add_receipts_and_seals(self, plan: Plan) -> None:
        """The last step, once the plan has all other events."""
        for streams in batched(plan.receipts, AT_ONCE):
            self.context.rest()
            for receipt in self.log.openings(streams, 1):
                if receipt.position <= plan.position:
                    plan.add(receipt)
        following = (last + 1 for _, last in Positions.of(plan.positions).ranges)
        plan.seals.update(
            one.position for one in self.events(following) if one.stream == chain.SEALS
        )

    def named_blobs(self, digests: Collection[str]) -> set[str]:
        """Those of these blobs that some stored event names, even a hidden one."""
        return {one for one in digests if self._is_named(one)}

    def _is_named(self, digest: str) -> bool:
        """The index learns of a purge later than the log does, so each link is checked there."""
        table = self.index.links
        wanted = select(table.c.position).filter_by(kind="names", target=links.blob_target(digest))
        rows = self.context.scan(wanted, table.c.position, None)
        return any(self.log.hidden_at([row.position]) for row in rows)
