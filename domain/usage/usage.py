"""What model calls have cost."""

from tasktrail.domain.jobs.job import derived_id
from tasktrail.domain.log.events import Body
from tasktrail.domain.wire.messages import Result


def stream(job_id: str, key: str) -> str:
    return f"usage/{derived_id('usage', job_id, key)}"


class UsageRecorded(Body, event="usage.recorded"):
    model: str
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    """How many of the input tokens the provider had cached."""
    job_id: str
    tree_id: str | None = None
    run_key: str | None = None
    inbound_id: str | None = None
    judge: str | None = None
    """If the call was made to judge the message `inbound_id`, the handler that made it."""


class Usage(Result):
    calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
