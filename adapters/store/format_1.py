"""The restrictions that are derived for events of format 1. Finding them takes one pass."""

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

Derived = dict[int, Restriction]
_NAME = "derived_readers"


def saved(connection: Connection) -> Derived | None:
    text = connection.scalar(select(META.c.value).filter_by(name=_NAME))
    if text is None:
        return None
    found: Derived = {}
    for lists, positions in orjson.loads(text):
        found |= dict.fromkeys(positions, restrictions.of_json(lists))
    return found


def save(connection: Connection, derived: Mapping[int, Restriction]) -> None:
    positions: dict[Restriction, list[int]] = {}
    for position, restriction in derived.items():
        positions.setdefault(restriction, []).append(position)
    text = orjson.dumps(list(positions.items())).decode()
    connection.execute(META.delete().filter_by(name=_NAME))
    connection.execute(META.insert().values(name=_NAME, value=text))


def derive(connection: Connection, log: EventLog) -> Derived:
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
                return  # From here on, each event has its own.
            yield chain.decode(*row)
        except (ValueError, KeyError, TypeError):
            continue  # A damaged store must still open, so that it can be verified.
