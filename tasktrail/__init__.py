"""Durable jobs for AI agents, on an event log that can prove its history.

The names here, in `tasktrail.drafts` and in `tasktrail.testing` are the public ones. Everything
else may change.
"""

from tasktrail.adapters.sdk.blocking import BlockingClient, connect_blocking
from tasktrail.adapters.sdk.client import Client
from tasktrail.adapters.sdk.embedding import embedded
from tasktrail.adapters.sdk.exceptions import (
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
from tasktrail.adapters.sdk.model import Model
from tasktrail.adapters.sdk.remote import connect
from tasktrail.adapters.sdk.tasks.conversation import Conversation
from tasktrail.adapters.sdk.tasks.handle import RunHandle
from tasktrail.adapters.sdk.trees.settlement import Settlement, TreeFailed
from tasktrail.adapters.worker.app import App
from tasktrail.adapters.worker.attempts import Step
from tasktrail.adapters.worker.context import Batch, Context, Signal
from tasktrail.adapters.worker.tool_context import Subtasks, ToolContext
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.jobs.retry import Retry
from tasktrail.domain.jobs.views import JobInfo, JobResult
from tasktrail.domain.own_projection import Rows, projection
from tasktrail.domain.reports import EventInfo
from tasktrail.domain.tasks.views import RunContext, RunInfo, TaskInfo
from tasktrail.domain.trees.views import Node, Turn

__all__ = [
    "App",
    "Batch",
    "BlockingClient",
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
