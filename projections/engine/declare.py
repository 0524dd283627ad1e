"""Declaring a query that is answered from the projections or the log.

    @declare.query("job.get", who=READER, returns=JobInfo, reads=[Jobs])
    def get_job(context: Reading, query: GetJob) -> View: ...

The message is the annotation of `query`.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel

from tasktrail.domain.access import endpoints
from tasktrail.domain.access.who import Who
from tasktrail.projections.engine.lookups import LongPoll, Lookup
from tasktrail.projections.engine.projection import Projection
from tasktrail.projections.engine.query_context import AlsoReads, QueryContext

Handler = TypeVar("Handler", bound=Callable[[QueryContext, Any], dict[str, Any]])


def query(
    name: str,
    *,
    who: Who,
    returns: type[BaseModel],
    reads: Sequence[type[Projection]] = (),
    also_reads: AlsoReads | None = None,
    long_poll: LongPoll | None = None,
    tries_memory: bool = False,
) -> Callable[[Handler], Handler]:
    """The options are explained on `Lookup`."""

    def add(handler: Handler) -> Handler:
        message = endpoints.message_of(handler)
        lookup = Lookup(
            name, message, returns, handler, reads, also_reads, long_poll, tries_memory, who=who
        )
        endpoints.add("query", lookup)
        return handler

    return add
