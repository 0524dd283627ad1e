"""Every kind of stream. Importing this module makes every event name known."""

from tasktrail.domain import receipts  # noqa: F401
from tasktrail.domain.access import Access
from tasktrail.domain.events import Aggregate, Fact
from tasktrail.domain.jobs.handlers import Handler
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.outbound import Operation
from tasktrail.domain.parking import Parking
from tasktrail.domain.trees import files  # noqa: F401
from tasktrail.domain.trees.authors import Author
from tasktrail.domain.trees.node import Node
from tasktrail.domain.trees.tree import Tree

AGGREGATES: dict[str, type[Aggregate]] = {
    "access": Access,
    "author": Author,
    "call": Fact,
    "file": Fact,
    "handler": Handler,
    "job": Job,
    "node": Node,
    "outbound": Operation,
    "parking": Parking,
    "receipt": Fact,
    "tree": Tree,
}


def aggregate_type(stream: str) -> type[Aggregate]:
    return AGGREGATES[stream.partition("/")[0]]
