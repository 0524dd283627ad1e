"""Which files go with a plan.

A file is registered once for each owner, so several people's work can share one. It goes only if
nothing that stays names it.
"""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import or_, select

from tasktrail.domain.forgetting import links
from tasktrail.domain.forgetting.plan import Plan
from tasktrail.domain.log.events import Event
from tasktrail.projections.forgetting.families import Families


def add_files(families: Families, plan: Plan, selected: Iterable[Event] = ()) -> None:
    """`selected` are registrations that the selector has found by themselves."""
    theirs = {event.position: event for event in selected}
    tags_of_users: dict[tuple[str, str | None], set[frozenset[tuple[str, str]]]] = defaultdict(set)
    for file_id, owner, tags in plan.files:
        tags_of_users[file_id, owner].add(tags)
    targets = {links.file_target(file_id) for file_id, _ in tags_of_users}
    for event in families.events(link.position for link in families.linked("about", targets)):
        users = tags_of_users.get((_id_of(event), event.owner))
        # With tags that none of the plan's work has, it was registered by someone else's work.
        if users and not event.kept and (not event.tags or frozenset(event.tags.items()) in users):
            theirs[event.position] = event

    takes_all = plan.selector and plan.selector.owner and not plan.selector.tags
    going = set()
    for event in theirs.values():
        if (takes_all and plan.selects(event)) or not _is_needed(families, plan, event):
            plan.add(event)
            going.add(links.file_target(_id_of(event)))
        elif event.tags:
            plan.add(event)
            plan.registered_again[event.position] = event
    plan.counts["files"] += len(going)
    for receipt in families.events(link.position for link in families.linked("alone", going)):
        plan.add(receipt)


def _id_of(registration: Event) -> str:
    return registration.stream.rpartition("/")[2]


def _is_needed(families: Families, plan: Plan, registration: Event) -> bool:
    """Whether an event that stays names the file, and may mean this registration of it."""
    table, events = families.index.links, families.index.events
    owner = registration.owner or ""
    wanted = select(table.c.position).filter_by(
        kind="names", target=links.file_target(_id_of(registration))
    )
    if not owner.startswith("team:"):
        may_mean_it = or_(events.c.owner == owner, events.c.restriction.is_not(None))
        wanted = wanted.where(
            select(events).where(events.c.position == table.c.position, may_mean_it).exists()
        )
    for (position,) in families.context.scan(wanted, table.c.position, None, backwards=True):
        if not plan.has(position) and any(not one.kept for one in families.log.at([position])):
            return True
    return False
