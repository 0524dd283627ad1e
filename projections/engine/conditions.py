"""`Caller.may_read`, in SQL. Conditions are kept, as building one takes longer than running it."""

from functools import lru_cache

from sqlalchemy import (
    ColumnElement,
    FromClause,
    Text,
    and_,
    case,
    exists,
    or_,
    true,
    type_coerce,
)

from tasktrail.domain.access.callers import Caller
from tasktrail.projections.engine import bulk

_KEPT = 512


@lru_cache(maxsize=_KEPT)
def visible(table: FromClause, caller: Caller, dialect: str) -> ColumnElement[bool]:
    if caller.has("auditor"):
        return true()
    is_owned = table.c.owner.in_(sorted(caller.parties))
    if (restriction := table.c.get("restriction")) is None:
        return is_owned
    return and_(is_owned, or_(restriction.is_(None), _passes(restriction, caller, dialect)))


@lru_cache(maxsize=_KEPT)
def readable(table: FromClause, caller: Caller, dialect: str) -> ColumnElement[bool]:
    if caller.has("auditor"):
        return true()
    is_owned = table.c.owner.in_(sorted(caller.parties))
    restriction = table.c.restriction
    return case((restriction.is_(None), is_owned), else_=_passes(restriction, caller, dialect))


def _passes(restriction: ColumnElement[str], caller: Caller, dialect: str) -> ColumnElement[bool]:
    lists = bulk.each(dialect, restriction)

    def has(name: str) -> ColumnElement[bool]:
        return type_coerce(lists.c.value, Text).contains(f" {name} ", autoescape=True)

    is_listed = map(has, sorted(caller.reader_names))
    is_implied = (and_(*map(has, readers)) for readers in caller.restriction or ())
    shuts_out = exists().select_from(lists).where(~or_(*is_listed, *is_implied))
    return ~shuts_out.correlate_except(lists)
