"""The keyword options that a spawn takes, at the top and inside a job."""

from collections.abc import Mapping
from typing import Any, TypedDict

from tasktrail.domain.jobs.events import Condition, FailurePolicy
from tasktrail.domain.jobs.retry import Retry


class SpawnOptions(TypedDict, total=False):
    input: Any
    title: str | None
    objective: str | None
    input_schema: Mapping[str, Any] | bool | None
    output_schema: Mapping[str, Any] | bool | None
    dependencies: dict[str, str] | None
    condition: Condition
    failure_policy: FailurePolicy
    priority: int
    retry: Retry | None
    timeout_s: float | None
    tags: dict[str, str] | None
    destination: str | None
