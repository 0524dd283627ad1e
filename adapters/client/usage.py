"""The keyword options of the methods on usage."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, TypedDict


class UsageFilters(TypedDict, total=False):
    """Those besides `tree_id`, `run_key` and `task_id`."""

    model: str | None
    judge: str | None
    owner: str | None
    destination: str | None
    tags: Mapping[str, str] | None
    since: date | str | None
    until: date | str | None
    where: Sequence[Mapping[str, Any]]
    any_of: Sequence[Sequence[Mapping[str, Any]]]
