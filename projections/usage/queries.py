"""Adding up model calls: in all, by group, or as one figure."""

from collections.abc import Sequence
from typing import Annotated, Any

import orjson
from pydantic import Field
from sqlalchemy import ColumnElement, Select, and_, func
from sqlalchemy import Row as StoredRow

from tasktrail.domain import limits
from tasktrail.domain.access.who import ANY_READER
from tasktrail.domain.projections.views import Figure
from tasktrail.domain.trees import tree
from tasktrail.domain.usage import usage
from tasktrail.domain.wire import money, times
from tasktrail.domain.wire.messages import ListQuery, Name, OneOrMany, Page, Party, Time
from tasktrail.projections.audit.index import AuditIndex
from tasktrail.projections.engine import declare, filtering
from tasktrail.projections.engine.projection import Projection
from tasktrail.projections.engine.query_context import QueryContext
from tasktrail.projections.usage.usage import TOKENS, Usage

_TAG = "tags."


class GetUsage(filtering.Filters):
    """The tokens and the cost of the model calls that pass the filters, added up.

    `tree_id` includes the trees that the tree's jobs have created, such as those of sub-agents.
    `since` is inclusive, and `until` is not.
    """

    tree_id: Name | None = None
    run_key: Name | None = None
    model: Name | None = None
    judge: Name | None = None
    owner: Party | None = None
    since: Time | None = None
    until: Time | None = None


class GroupUsage(ListQuery, GetUsage):
    """As `usage.get`, for each group. Group by fields such as `model` and `day`, or `tags.NAME`."""

    group_by: Annotated[list[Name], OneOrMany] = Field(min_length=1, max_length=limits.CONDITIONS)


class MeasureUsage(filtering.Measure, GetUsage):
    """A figure over the model calls that pass the filters. `group_by` also takes `tags.NAME`."""


def _for_sub_agents(query: GetUsage) -> Sequence[type[Projection]]:
    return [AuditIndex] if query.tree_id else []


@declare.query(
    "usage.get", who=ANY_READER, returns=usage.Usage, reads=[Usage], also_reads=_for_sub_agents
)
def get_usage(context: QueryContext, query: GetUsage) -> dict[str, Any]:
    wanted = _calls(context, query).with_only_columns(*_sums(context))
    return _totals(context.connection.execute(wanted).one())


@declare.query(
    "usage.groups",
    who=ANY_READER,
    returns=Page[usage.UsageGroup],
    reads=[Usage],
    also_reads=_for_sub_agents,
)
def group_usage(context: QueryContext, query: GroupUsage) -> dict[str, Any]:
    wanted, tags = _with_tags(context, _calls(context, query), query.group_by)
    groups = filtering.Grouping(context.projection(Usage).calls, query.group_by, tags)

    def view(row: StoredRow[Any]) -> dict[str, Any]:
        return {"group": groups.of(row), **_totals(row)}

    return filtering.page_by_offset(context, groups.select(wanted, *_sums(context)), query, view)


@declare.query(
    "usage.aggregate",
    who=ANY_READER,
    returns=Page[Figure],
    reads=[Usage],
    also_reads=_for_sub_agents,
)
def measure_usage(context: QueryContext, query: MeasureUsage) -> dict[str, Any]:
    wanted, tags = _with_tags(context, _calls(context, query), query.group_by)
    return filtering.aggregate(context, context.projection(Usage).calls, wanted, query, tags)


def _calls(context: QueryContext, query: GetUsage) -> Select[Any]:
    table = context.projection(Usage).calls
    wanted = filtering.select_matching(context, table, query.model_copy(update={"tree_id": None}))
    if query.tree_id:
        # The audit index knows what started what, so a usage event need not name its ancestors.
        index = context.projection(AuditIndex)
        trees = index.ids_in_families([tree.stream(query.tree_id)], tree.stream)
        wanted = wanted.where(table.c.tree_id.in_(trees))
    if query.since:
        wanted = wanted.where(table.c.at >= times.from_datetime(query.since))
    if query.until:
        wanted = wanted.where(table.c.at < times.from_datetime(query.until))
    return wanted


def _with_tags(
    context: QueryContext, wanted: Select[Any], group_by: list[str]
) -> tuple[Select[Any], dict[str, filtering.GroupColumn]]:
    """Join the value of each tag that is grouped by. It is null for a call without that tag."""
    tables, columns = context.projection(Usage), {}
    for name in dict.fromkeys(group_by):
        if name.startswith(_TAG):
            tag = tables.tags.alias()
            is_its_tag = and_(
                tag.c.position == tables.calls.c.position, tag.c.name == name.removeprefix(_TAG)
            )
            wanted = wanted.outerjoin_from(tables.calls, tag, is_its_tag)
            columns[name] = filtering.GroupColumn(tag.c.value, orjson.loads)
    return wanted, columns


def _sums(context: QueryContext) -> list[ColumnElement[Any]]:
    columns = context.projection(Usage).calls.c
    return [
        func.count(columns.position).label("calls"),
        func.count(columns.cost).label("priced_calls"),
        *(func.sum(columns[name]).label(f"all_{name}") for name in (*TOKENS, "cost")),
    ]


def _totals(row: StoredRow[Any]) -> dict[str, Any]:
    return {
        "calls": row.calls,
        **{name: int(getattr(row, f"all_{name}") or 0) for name in TOKENS},
        "cost": money.dollars(int(row.all_cost or 0)),
        "unpriced_calls": row.calls - row.priced_calls,
    }
