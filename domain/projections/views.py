"""The state of the projections, as readers see it."""

from typing import Any, Literal

from tasktrail.domain.wire.messages import Result


class ProjectionStatus(Result):
    name: str
    version: int
    position: int
    lag: int
    error: str | None = None
    rebuilding: int | None = None
    """The position that a rebuild has reached, if one is under way or was interrupted."""


class Difference(Result):
    projection: str
    table: str
    key: dict[str, Any]
    problem: Literal["missing", "extra", "changed"]
    columns: list[str]


class ProjectionsReport(Result):
    """What `verify` found, up to `position`. `differences` lists the first 1,000."""

    ok: bool
    position: int = 0
    difference_count: int
    differences: list[Difference]


class Figure(Result):
    """The `value` of one `group` of rows."""

    group: dict[str, Any]
    value: Any
