"""Retry policies, and the failures that they judge."""

import math
from typing import Annotated

from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

from tasktrail.domain import limits
from tasktrail.domain.messages import Message, Name, Nested, Text

_Backoff = Annotated[int, Field(strict=True, ge=0, le=limits.DELAY_S * 1000)]


@dataclass(frozen=True, config=ConfigDict(extra="forbid", allow_inf_nan=False))
class Retry:
    """How often to try, and how long to wait in between. The wait is a durable timer."""

    max_attempts: Annotated[int, Field(strict=True, ge=1, le=1_000_000)]
    initial_backoff_ms: _Backoff = 1000
    multiplier: Annotated[float, Field(strict=True, ge=1, le=1000)] = 2.0
    max_backoff_ms: _Backoff = 60_000


class Failure(Message):
    """Why a step or a job failed."""

    code: Name
    message: Text
    retryable: bool = False
    traceback: Text | None = None


RetryField = Annotated[Retry, Nested]
FailureField = Annotated[Failure, Nested]


def backoff(policy: Retry | None, attempt: int, failure: Failure) -> int | None:
    """Microseconds to wait after `attempt` has failed, or None if it was the last."""
    if policy is None or not failure.retryable or attempt >= policy.max_attempts:
        return None
    # The exponent is capped where the product is past any maximum but still a finite float.
    growth = math.exp(min((attempt - 1) * math.log(policy.multiplier), 100))
    return round(min(policy.initial_backoff_ms * growth, policy.max_backoff_ms) * 1000)
