"""Filters and aggregates over a table of owned rows. A filter is data, and never SQL text."""

import operator
from collections.abc import Callable, Mapping
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, model_validator
from sqlalchemy import Boolean, Column, ColumnElement, Double, Select, Table, and_, func, or_
from sqlalchemy import Row as StoredRow

from tasktrail.domain import limits
from tasktrail.domain.wire import money, times
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import (
    AnyCase,
    Destination,
    Leased,
    ListQuery,
    Message,
    Name,
    Nested,
    OneOrMany,
    Tags,
    Time,
    Value,
    parse,
)
from tasktrail.domain.wire.money import Dollars
from tasktrail.domain.wire.paging import numeric_cursor, page
from tasktrail.domain.wire.values import BadValue
from tasktrail.projections.engine.projection import Int64, Key, tag_ids
from tasktrail.projections.engine.query_context import QueryContext

Kind = Literal["text", "integer", "number", "money", "time", "flag"]
Op = Literal["eq", "ne", "lt", "le", "gt", "ge", "in"]
Metric = Literal["count", "sum", "mean", "min", "max"]

_TYPES: dict[Kind, Any] = {
    "text": Key,
    "integer": Int64,
    "number": Double,
    "money": Int64,
    "time": Int64,
    "flag": Boolean,
}
_METRICS: dict[Metric, tuple[Any, tuple[Kind, ...]]] = {
    "count": (func.count, tuple(_TYPES)),
    "sum": (func.sum, ("integer", "number", "money")),
    "mean": (func.avg, ("integer", "number", "money")),
    "min": (func.min, ("text", "integer", "number", "money", "time")),
    "max": (func.max, ("text", "integer", "number", "money", "time")),
}


def field(name: str, kind: Kind = "text", *, primary_key: bool = False) -> Column[Any]:
    """Make a column that callers may name in filters and aggregates."""
    return Column(name, _TYPES[kind], primary_key=primary_key, info={"kind": kind})


def tags_text(tags: Mapping[str, str]) -> str:
    return " ".join(tag_ids(tags))


class Condition(Message):
    """Compares a `field` with `value`, which for `in` is a list. `eq` and `ne` take null too."""

    field: Name
    op: Annotated[Op, AnyCase] = "eq"
    value: Value = None


class _Operand(Message):
    text: Name | None = None
    integer: int | None = Field(default=None, ge=-(2**63), lt=2**63)
    number: float | None = None
    money: Dollars | None = None
    time: Time | None = None
    flag: bool | None = None


_Alternative = Annotated[
    list[Annotated[Condition, Nested]],
    Field(min_length=1, max_length=limits.CONDITIONS),
    OneOrMany,
]


class Filters(Leased):
    """The filters that lists and aggregates share.

    A row must meet all of `where`, and all the conditions of at least one list in `any_of`. A field
    that is named like a column keeps the rows that have its value in that column.
    """

    task_id: Name | None = None
    destination: Destination | None = None
    tags: Tags | None = None
    where: Annotated[list[Annotated[Condition, Nested]], OneOrMany] = Field(
        default=[], max_length=limits.CONDITIONS
    )
    any_of: list[_Alternative] = Field(default=[], max_length=limits.CONDITIONS)

    @model_validator(mode="after")
    def _few_conditions(self) -> "Filters":
        if len(self.where) + sum(map(len, self.any_of)) > limits.CONDITIONS:
            problem = f"and where have more than {limits.CONDITIONS} conditions together"
            raise BadValue(problem, "too_large").at("any_of")
        return self


class Ordered(ListQuery):
    newest_first: bool = False


class Measure(ListQuery):
    metric: Annotated[Metric, AnyCase] = "count"
    field: Name | None = None
    group_by: Annotated[list[Name], OneOrMany] = Field(default=[], max_length=limits.CONDITIONS)


def _column(table: Table, name: str, place: str) -> Column[Any]:
    fields = {column.name: column for column in table.c if "kind" in column.info}
    if name not in fields:
        message = f"{place} is {name!r}, and must be one of {', '.join(fields)}"
        raise TasktrailError("invalid", message, place)
    return fields[name]


def _operand(column: Column[Any], value: Any, place: str) -> Any:
    kind = column.info["kind"]
    try:
        parsed = getattr(parse(_Operand, {kind: value}), kind)
    except TasktrailError as error:
        raise TasktrailError(error.code, place + error.message.removeprefix(kind), place) from None
    if parsed is None:
        raise TasktrailError("invalid", f"{place} can be null only with eq or ne", place)
    if kind == "money":
        return money.nanos(parsed)
    return times.from_datetime(parsed) if isinstance(parsed, datetime) else parsed


def _clause(table: Table, condition: Condition, place: str) -> ColumnElement[bool]:
    column = _column(table, condition.field, f"{place}.field")
    op, value, place = condition.op, condition.value, f"{place}.value"
    if op == "in":
        if not isinstance(value, list) or len(value) > limits.PAGE_ITEMS:
            message = f"{place} must be a list of at most {limits.PAGE_ITEMS:,} values"
            raise TasktrailError("invalid", message, place)
        return column.in_([_operand(column, item, place) for item in value])
    if op in ("eq", "ne"):
        operand = None if value is None else _operand(column, value, place)
        return column == operand if op == "eq" else column.is_distinct_from(operand)
    if column.info["kind"] == "flag":
        raise TasktrailError("invalid", f"{column.name} has no order; use eq or ne", place)
    clause: ColumnElement[bool] = getattr(operator, op)(column, _operand(column, value, place))
    return clause


def _clauses(table: Table, conditions: list[Condition], place: str) -> list[ColumnElement[bool]]:
    return [
        _clause(table, condition, f"{place}[{number}]")
        for number, condition in enumerate(conditions)
    ]


def select_matching(context: QueryContext, table: Table, query: Filters) -> Select[Any]:
    """Select the rows that the caller may list and that pass the query's filters."""
    named = {column.name for column in table.c if "kind" in column.info} - {"job_id"}
    equal = query.model_dump(include=named, exclude_none=True)
    wanted = table.select().where(context.visible(table)).filter_by(**equal)
    for tag in tag_ids(query.tags or {}):
        wanted = wanted.where(table.c.tags.contains(tag))
    alternatives = [
        and_(*_clauses(table, conditions, f"any_of[{number}]"))
        for number, conditions in enumerate(query.any_of)
    ]
    if alternatives:
        wanted = wanted.where(or_(*alternatives))
    return wanted.where(*_clauses(table, query.where, "where"))


def page_by_position(
    context: QueryContext, wanted: Select[Any], query: Any, view: Callable[[StoredRow[Any]], Any]
) -> dict[str, Any]:
    after = numeric_cursor(query.cursor)
    position = wanted.selected_columns.position
    rows = context.scan(wanted, position, after, backwards=query.newest_first)
    return page(((row.position, view(row)) for row in rows), query.limit)


def page_by_offset(
    context: QueryContext, ordered: Select[Any], query: Any, view: Callable[[StoredRow[Any]], Any]
) -> dict[str, Any]:
    """Page through an order that has no unique key. The cursor counts the rows already given."""
    done = numeric_cursor(query.cursor) or 0
    rows = context.connection.execute(ordered.offset(done).limit(query.limit + 1)).all()
    return page(enumerate(map(view, rows), done + 1), query.limit)


class GroupColumn(NamedTuple):
    column: ColumnElement[Any]
    shown: Callable[[Any], Any]
    """Turns a stored value into what the caller gets."""


class Grouping:
    """What a query groups by: fields of the table, or columns that `others` has by name."""

    def __init__(
        self, table: Table, names: list[str], others: Mapping[str, GroupColumn] | None = None
    ) -> None:
        self._groups: dict[str, GroupColumn] = {}
        for name in names:
            if others and name in others:
                self._groups[name] = others[name]
            else:
                column = _column(table, name, "group_by")
                self._groups[name] = GroupColumn(column, partial(_shown, column))

    def select(self, wanted: Select[Any], *figures: ColumnElement[Any]) -> Select[Any]:
        """One row for each group, in order. It begins with the figures."""
        columns = [group.column for group in self._groups.values()]
        return (
            wanted.with_only_columns(*figures, *columns, maintain_column_froms=True)
            .group_by(*columns)
            .order_by(*(column.nulls_first() for column in columns))
        )

    def of(self, row: StoredRow[Any]) -> dict[str, Any]:
        cells = row[len(row) - len(self._groups) :]
        return {
            name: None if cell is None else group.shown(cell)
            for (name, group), cell in zip(self._groups.items(), cells, strict=True)
        }


def aggregate(
    context: QueryContext,
    table: Table,
    wanted: Select[Any],
    query: Any,
    other_groups: Mapping[str, GroupColumn] | None = None,
) -> dict[str, Any]:
    function, kinds = _METRICS[query.metric]
    if query.field is None and query.metric != "count":
        raise TasktrailError("invalid", f"{query.metric} needs a field", "field")
    subject = _column(table, query.field, "field") if query.field else table.c.position
    if query.field and subject.info["kind"] not in kinds:
        message = (
            f"{query.field} has no {query.metric}, as it is of the kind {subject.info['kind']}"
        )
        raise TasktrailError("invalid", message, "field")
    groups = Grouping(table, query.group_by, other_groups)
    is_in_unit_of_field = query.metric in ("min", "max") or (
        query.metric != "count" and subject.info["kind"] == "money"
    )

    def figure(row: StoredRow[Any]) -> dict[str, Any]:
        value = row[0]
        if isinstance(value, Decimal):
            value = float(value) if query.metric == "mean" else int(value)
        shown = _shown(subject, value) if is_in_unit_of_field else value
        return {"group": groups.of(row), "value": shown}

    return page_by_offset(context, groups.select(wanted, function(subject)), query, figure)


def _shown(column: Column[Any], value: Any) -> Any:
    if value is None:
        return None
    if column.info["kind"] == "money":
        return money.dollars(value)
    return times.rfc3339(value) if column.info["kind"] == "time" else value
