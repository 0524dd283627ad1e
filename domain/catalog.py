"""Every kind of stream. Importing this module makes every event name known."""

from tasktrail.domain.access import Access
from tasktrail.domain.events import Aggregate
from tasktrail.domain.jobs.handlers import Handler
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.parking import Parking
from tasktrail.domain.receipts import Receipt

AGGREGATES: dict[str, type[Aggregate]] = {
    "access": Access,
    "handler": Handler,
    "job": Job,
    "parking": Parking,
    "receipt": Receipt,
}


def aggregate_type(stream: str) -> type[Aggregate]:
    return AGGREGATES[stream.partition("/")[0]]
