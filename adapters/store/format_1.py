"""Who may read the events of format 1, which did not store their readers.

The answer is worked out in one pass over the old events. A writer then saves it in `meta`.
"""

from collections.abc import Iterator, Mapping

import orjson
from sqlalchemy import Connection, func, select

from tasktrail.adapters.store.log import EventLog
from tasktrail.adapters.store.tables import EVENTS, META
from tasktrail.domain.log import chain, restrictions
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.trees.events import NodeAppended
from tasktrail.domain.trees.format_1 import derive_restrictions

RestrictionsByPosition = dict[int, Restriction]
_META_KEY = "derived_readers"


def load(connection: Connection) -> RestrictionsByPosition | None:
    text = connection.scalar(select(META.c.value).filter_by(name=_META_KEY))
    if text is None:
        return None
    found: RestrictionsByPosition = {}
    for lists, positions in orjson.loads(text):
        found |= dict.fromkeys(positions, restrictions.from_json(lists))
    return found


def save(connection: Connection, derived: Mapping[int, Restriction]) -> None:
    positions: dict[Restriction, list[int]] = {}
    for position, restriction in derived.items():
        positions.setdefault(restriction, []).append(position)
    text = orjson.dumps(list(positions.items())).decode()
    connection.execute(META.delete().filter_by(name=_META_KEY))
    connection.execute(META.insert().values(name=_META_KEY, value=text))


def derive(connection: Connection, log: EventLog) -> RestrictionsByPosition:
    """Nothing is restricted before the first node with an `acl`, so the pass starts there."""
    offset_in = func.instr if connection.dialect.name == "sqlite" else func.pg_catalog.position
    first_acl = select(func.min(EVENTS.c.notification_id)).where(
        EVENTS.c.topic == NodeAppended.event_name, offset_in(EVENTS.c.state, b'"acl":[') > 0
    )
    start = connection.scalar(first_acl)
    return derive_restrictions(_old_events(log, start)) if start else {}


def _old_events(log: EventLog, start: int) -> Iterator[Event]:
    for row in log.rows(start - 1):
        try:
            if "readers" in chain.stored_envelope(row[4]):
                return  # This event is of format 2, and so are all later ones.
            yield chain.decode(*row)
        except (ValueError, KeyError, TypeError):
            continue  # A damaged store must still open, so that it can be verified.
