"""The client for code without an event loop: scripts, notebooks, Django views.

These classes get their methods from the async ones when this module is imported. Type checkers read
`blocking.pyi` instead, which `python -m infra.blocking_stub` writes.
"""

from collections.abc import Callable
from typing import Self

from tasktrail.adapters.client.audit import Audit
from tasktrail.adapters.client.budgets import Budgets, Prices
from tasktrail.adapters.client.data import Data
from tasktrail.adapters.client.jobs import Jobs
from tasktrail.adapters.client.projections import Projections
from tasktrail.adapters.client.tasks.client import Tasks
from tasktrail.adapters.client.tasks.conversation import Conversation
from tasktrail.adapters.client.tasks.handle import RunHandle
from tasktrail.adapters.client.threads import Threads
from tasktrail.adapters.client.trees.client import Trees
from tasktrail.adapters.client.trees.files import Files
from tasktrail.adapters.sdk.client import Client
from tasktrail.adapters.sdk.client_thread import ClientThread
from tasktrail.adapters.sdk.client_tools import Tools
from tasktrail.adapters.sdk.mirrors import ClientMirror, Mirror, mirror_of


@mirror_of(Jobs)
class BlockingJobs(Mirror):
    """`Jobs` without `await`."""


@mirror_of(Trees)
class BlockingTrees(Mirror):
    """`Trees` without `await`."""


@mirror_of(Files)
class BlockingFiles(Mirror):
    """`Files` without `await`."""


@mirror_of(Tools)
class BlockingTools(Mirror):
    """`Tools` without `await`."""


@mirror_of(Threads)
class BlockingThreads(Mirror):
    """`Threads` without `await`."""


@mirror_of(Budgets)
class BlockingBudgets(Mirror):
    """`Budgets` without `await`."""


@mirror_of(Prices)
class BlockingPrices(Mirror):
    """`Prices` without `await`."""


@mirror_of(Data)
class BlockingData(Mirror):
    """`Data` without `await`."""


@mirror_of(Audit)
class BlockingAudit(Mirror):
    """`Audit` without `await`."""


@mirror_of(Projections)
class BlockingProjections(Mirror):
    """`Projections` without `await`."""


@mirror_of(Conversation)
class BlockingConversation(Mirror):
    """`Conversation` without `await`."""


@mirror_of(RunHandle)
class BlockingRunHandle(Mirror):
    """`RunHandle` without `await`. It needs only its key, so it still works after a fork."""

    run_key: str

    @classmethod
    def _of(cls, thread: Callable[[], ClientThread], original: RunHandle) -> Self:
        return cls._for_key(thread, original.run_key)

    @classmethod
    def _for_key(cls, thread: Callable[[], ClientThread], run_key: str) -> Self:
        handle = cls(thread, lambda client: client.tasks.run(run_key))
        handle.run_key = run_key
        return handle


@mirror_of(Tasks)
class BlockingTasks(Mirror):
    """`Tasks` without `await`."""

    def run(self, run_key: str) -> BlockingRunHandle:
        return BlockingRunHandle._for_key(self._thread, run_key)


@mirror_of(Client)
class BlockingClient(ClientMirror):
    """`Client` without `await`. Threads may share it; it connects at first use and after a fork."""
