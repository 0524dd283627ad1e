"""Retry policies, and the description of a failure."""

import math
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field
from pydantic.dataclasses import dataclass

from tasktrail.domain import limits
from tasktrail.domain.wire.messages import Message, Name, Nested, Text
from tasktrail.domain.wire.values import plain_within

_Backoff = Annotated[int, Field(strict=True, ge=0, le=limits.DELAY_S * 1000)]


@dataclass(frozen=True, config=ConfigDict(extra="forbid", allow_inf_nan=False))
class Retry:
    """How often to try, and how long to wait in between. The wait is a durable timer."""

    max_attempts: Annotated[int, Field(strict=True, ge=1, le=1_000_000)]
    initial_backoff_ms: _Backoff = 1000
    multiplier: Annotated[float, Field(strict=True, ge=1, le=1000)] = 2.0
    max_backoff_ms: _Backoff = 60_000


def _small(value: Any) -> Any:
    return plain_within(value, limits.ERROR_STATE_BYTES)


class Raised(Message):
    """The exception behind a failure.

    `classes` has its class and then that class's bases, each as `module:name`. `arguments` and
    `attributes` hold only what is JSON and small. An attribute that is an enum member is given by
    its value, and `enums` names its class. `parts` has the members of an exception group, each in
    this same form, or the errors of a validation.
    """

    classes: list[Name] = Field(min_length=1, max_length=limits.ERROR_CLASSES)
    arguments: Annotated[list[Any], AfterValidator(_small)] = Field(default=[])
    attributes: Annotated[dict[str, Any], AfterValidator(_small)] = Field(default={})
    enums: Annotated[dict[str, str], AfterValidator(_small)] = Field(default={})
    parts: Annotated[list[dict[str, Any]], AfterValidator(_small)] = Field(default=[])


class Failure(Message):
    """Why a step or a job failed."""

    code: Name
    message: Text
    retryable: bool = False
    traceback: Text | None = None
    raised: Annotated[Raised, Nested] | None = Field(default=None, exclude_if=lambda one: not one)


RetryField = Annotated[Retry, Nested]
FailureField = Annotated[Failure, Nested]


def backoff(policy: Retry | None, attempt: int, failure: Failure) -> int | None:
    """Microseconds to wait after `attempt` has failed, or None if it was the last."""
    if policy is None or not failure.retryable or attempt >= policy.max_attempts:
        return None
    # Capping the exponent avoids an overflow. At the cap, the delay is already past any maximum.
    growth = math.exp(min((attempt - 1) * math.log(policy.multiplier), 100))
    return round(min(policy.initial_backoff_ms * growth, policy.max_backoff_ms) * 1000)
