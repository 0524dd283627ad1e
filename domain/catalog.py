"""Every kind of stream. Importing this module makes every event name known."""

from tasktrail.domain.access.access import Access
from tasktrail.domain.access.quotas import Quota
from tasktrail.domain.forgetting.selectors import Rule
from tasktrail.domain.jobs.handlers import Handler
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.jobs.outbound import Operation
from tasktrail.domain.jobs.rates import Place
from tasktrail.domain.log import receipts  # noqa: F401
from tasktrail.domain.log.chores import Chore
from tasktrail.domain.log.events import Aggregate, StatelessAggregate
from tasktrail.domain.log.forgetting import Forgetting
from tasktrail.domain.log.parking import Parking
from tasktrail.domain.tasks import functions  # noqa: F401
from tasktrail.domain.tasks.contacts import Directory
from tasktrail.domain.tasks.inbound import Inbound
from tasktrail.domain.tasks.run import Run
from tasktrail.domain.tasks.task import Task
from tasktrail.domain.threads.thread import Thread
from tasktrail.domain.trees import files  # noqa: F401
from tasktrail.domain.trees.authors import Author
from tasktrail.domain.trees.node import Node
from tasktrail.domain.trees.replays.replay import Replay
from tasktrail.domain.trees.tree import Tree
from tasktrail.domain.usage import requests, usage  # noqa: F401
from tasktrail.domain.usage.budgets import Budget
from tasktrail.domain.usage.prices import Price

AGGREGATES: dict[str, type[Aggregate]] = {
    "access": Access,
    "activation": StatelessAggregate,
    "author": Author,
    "budget": Budget,
    "call": StatelessAggregate,
    "chore": Chore,
    "contacts": Directory,
    "file": StatelessAggregate,
    "forgetting": Forgetting,
    "function": StatelessAggregate,
    "handler": Handler,
    "hold": Rule,
    "inbound": Inbound,
    "job": Job,
    "node": Node,
    "outbound": Operation,
    "parking": Parking,
    "part": StatelessAggregate,
    "price": Price,
    "quota": Quota,
    "rate": Place,
    "receipt": StatelessAggregate,
    "replay": Replay,
    "request": StatelessAggregate,
    "retention": Rule,
    "run": Run,
    "task": Task,
    "thread": Thread,
    "tree": Tree,
    "usage": StatelessAggregate,
}


def aggregate_type(stream: str) -> type[Aggregate]:
    return AGGREGATES[stream.partition("/")[0]]
