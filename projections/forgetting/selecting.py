"""The plan of an erasure: from a selector, or from the roots of an earlier erasure."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import Select, select

from tasktrail.domain.forgetting import links
from tasktrail.domain.forgetting.plan import SELECTED_WHOLE, Plan, root_mark
from tasktrail.domain.forgetting.selectors import Selector
from tasktrail.domain.jobs.events import Spawned
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.forgetting import Missing, Root
from tasktrail.domain.tasks import contacts, run
from tasktrail.domain.trees import node
from tasktrail.domain.trees.events import Created
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.projections.engine.query_context import QueryContext, with_tags
from tasktrail.projections.forgetting.families import Families
from tasktrail.projections.forgetting.files import add_files


def plan_for(context: QueryContext, selector: Selector) -> Plan:
    families, plan = Families(context), Plan(context.position, selector)
    if selector.stream:
        return _grown(families, plan, [_first_event(context, selector.stream)])
    return _grown(families, plan, _selected(families, plan, selector))


def plan_again(context: QueryContext, roots: Sequence[Root]) -> Plan:
    """After a restore, a position may belong to another event. The mark tells the two apart."""
    families, marks = Families(context), dict(roots)
    same = (one for one in families.events(marks) if root_mark(one) == marks[one.position])
    return _grown(families, Plan(context.position), same)


def _first_event(context: QueryContext, stream: str) -> Event:
    """That of the job, tree or task, or of the run whose work it is."""
    kind, _, name = stream.partition("/")
    if (event := context.find_event(stream)) is None:
        raise Missing(f"there is no {kind} {name!r}", f"{kind}_id", stream)
    match event.body:
        case Spawned(origin=str(whole)) | Created(scope=str(whole), parent_job_id=None):
            if run.key_in(whole):
                return context.event(whole)
            place = node.called_at(whole)
            advice = f"erase its tree {place[0]}" if place else "erase that by its tags or contact"
            served = "call" if place else "message"
            message = f"job {name} serves a {served}, and goes only with it; {advice}"
            raise TasktrailError("invalid", message, "job_id")
    return event


def _selected(families: Families, plan: Plan, selector: Selector) -> Iterator[Event]:
    """For each subject that the selector selects, its first such event."""
    table, context = families.index.events, families.context
    if selector.contact_id:
        target = links.contact_target(selector.owner, selector.contact_id)
    elif selector.tags:
        target = links.tag_target(*next(iter(selector.tags.items())))
    else:
        target = links.owner_target(selector.owner or "")
    for event in families.events(link.position for link in families.linked("about", [target])):
        is_own_receipt = event.stream.startswith("receipt/")
        if is_own_receipt or plan.selects(event):
            yield event
    if selector.contact_id:
        return

    wanted: Select[Any] = select(table.c.stream, table.c.position)
    if selector.owner:
        wanted = wanted.where(table.c.owner == selector.owner)
    wanted = with_tags(wanted, families.index.tags, selector.tags)
    firsts: dict[str | int, int] = {}
    for row in context.scan(wanted, wanted.selected_columns.position, None):
        stream, position = row.stream, row.position
        firsts.setdefault(stream if stream.startswith(SELECTED_WHOLE) else position, position)
    yield from families.events(firsts.values())


def _grown(families: Families, plan: Plan, selected: Iterable[Event]) -> Plan:
    seeds: dict[str, tuple[int, str, list[str]]] = {}
    files, people = [], set()
    for event in selected:
        subject = links.subject_of(event.stream)
        if subject.startswith(SELECTED_WHOLE):
            seeds.setdefault(subject, (event.position, root_mark(event), links.wholes_of(event)))
        elif subject.startswith("file/"):
            files.append(event)
            plan.add_root(event)
        elif isinstance(event.body, contacts.Saved | contacts.Removed):
            people.add((event.owner or "", event.body.contact_id))
            plan.add_root(event)
        elif subject.startswith("receipt/"):
            plan.add(event)
            plan.add_root(event)

    families.grow(dict.fromkeys(seeds, plan))
    for position, mark, wholes in seeds.values():
        if seeds.keys().isdisjoint(wholes):
            plan.roots[position] = mark
    for owner, contact_id in people:
        _add_contact(families, plan, owner, contact_id)
    add_files(families, plan, files)
    families.add_receipts_and_seals(plan)
    return plan


def _add_contact(families: Families, plan: Plan, owner: str, contact_id: str) -> None:
    target = links.contact_target(owner, contact_id)
    plan.readers.discard(target)
    for event in families.events(link.position for link in families.linked("about", [target])):
        if event.stream.startswith("contacts/"):
            plan.add(event)
    # The receipt of a save that changed nothing does not say in whose directory that was.
    repeats = families.linked("alone", [links.contact_target(None, contact_id)])
    for receipt in families.events(link.position for link in repeats):
        if receipt.principal == owner or owner.startswith("team:"):
            plan.add(receipt)
