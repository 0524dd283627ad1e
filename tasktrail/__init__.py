"""Durable jobs for AI agents, on an event log that can prove its history.

The names here and in `tasktrail.drafts`, `tasktrail.eventlog` and `tasktrail.testing` are the
public ones. Everything else may change.
"""

from tasktrail.adapters.client.exceptions import (
    BudgetExhausted,
    DependencyFailed,
    JobFailed,
    NonRetryable,
    RunFailed,
    SendFailed,
    SendPending,
    SignalTimeout,
    StepFailed,
    TurnFailed,
    Unrecoverable,
)
from tasktrail.adapters.client.tasks.conversation import Conversation
from tasktrail.adapters.client.tasks.handle import RunHandle
from tasktrail.adapters.client.trees.settlement import Settlement, TreeFailed
from tasktrail.adapters.sdk.blocking import BlockingClient
from tasktrail.adapters.sdk.client import Client
from tasktrail.adapters.sdk.embedding import embedded
from tasktrail.adapters.sdk.remote import connect, connect_blocking
from tasktrail.adapters.worker.app import App
from tasktrail.adapters.worker.context.attempts import Step
from tasktrail.adapters.worker.context.context import Batch, Context, Signal
from tasktrail.adapters.worker.context.steps import Reservation
from tasktrail.adapters.worker.model import Model
from tasktrail.adapters.worker.tools.tool_context import Subtasks, ToolContext
from tasktrail.domain.audit.views import EventInfo
from tasktrail.domain.jobs.rates import RateLimit
from tasktrail.domain.jobs.retry import Retry
from tasktrail.domain.jobs.views import JobInfo, JobResult
from tasktrail.domain.projections.own import Rows, projection
from tasktrail.domain.tasks.views import RunContext, RunInfo, TaskInfo
from tasktrail.domain.trees.views import Node, Turn
from tasktrail.domain.wire.errors import TasktrailError

__all__ = [
    "App",
    "Batch",
    "BlockingClient",
    "BudgetExhausted",
    "Client",
    "Context",
    "Conversation",
    "DependencyFailed",
    "EventInfo",
    "JobFailed",
    "JobInfo",
    "JobResult",
    "Model",
    "Node",
    "NonRetryable",
    "RateLimit",
    "Reservation",
    "Retry",
    "Rows",
    "RunContext",
    "RunFailed",
    "RunHandle",
    "RunInfo",
    "SendFailed",
    "SendPending",
    "Settlement",
    "Signal",
    "SignalTimeout",
    "Step",
    "StepFailed",
    "Subtasks",
    "TaskInfo",
    "TasktrailError",
    "ToolContext",
    "TreeFailed",
    "Turn",
    "TurnFailed",
    "Unrecoverable",
    "connect",
    "connect_blocking",
    "embedded",
    "projection",
]
