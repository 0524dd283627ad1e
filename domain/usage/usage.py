"""What model calls have cost."""

from typing import Any, Literal

from tasktrail.domain.jobs.job import derived_id
from tasktrail.domain.log.events import Body, unchanged
from tasktrail.domain.usage.prices import Rates
from tasktrail.domain.wire.messages import Result

PriceSource = Literal["set", "worker", "reservation"]


def stream(job_id: str, *key: str) -> str:
    return f"usage/{derived_id('usage', job_id, *key)}"


class UsageRecorded(Body, event="usage.recorded"):
    upcasters = (unchanged,)  # Version 2 adds the cost, and two more kinds of token.

    model: str
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    """How many of the input tokens the provider had cached."""
    cache_write_tokens: int = 0
    """How many of the input tokens the provider has added to its cache."""
    reasoning_tokens: int = 0
    """How many of the output tokens were reasoning."""
    cost_nanos: int | None = None
    """Billionths of a US dollar. None if the model had no price."""
    price_source: PriceSource | None = None
    rates: Rates | None = None
    """The price that was used, if an admin had set it."""
    job_id: str
    tree_id: str | None = None
    run_key: str | None = None
    inbound_id: str | None = None
    judge: str | None = None
    """If the call was made to judge the message `inbound_id`, the handler that made it."""


class Usage(Result):
    """Model calls, added up. `cost` is in US dollars, and leaves out the `unpriced_calls`.

    Cached and cache-write tokens are part of the input, and reasoning tokens part of the output.
    """

    calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost: float = 0
    unpriced_calls: int = 0


class UsageGroup(Usage):
    """The usage of the calls that have the values in `group`."""

    group: dict[str, Any]
