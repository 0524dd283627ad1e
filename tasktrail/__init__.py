"""Durable jobs for AI agents, on an event log that can prove its history.

The public names are those here, and in the modules `drafts`, `eventlog`, `outbox`, `testing`,
`pydantic_ai`, `langgraph` and `openai_agents`. Everything else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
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

# Every module of the package runs this file first, so a name is imported only when it is used.
_MODULES = {
    "App": "adapters.worker.app",
    "Batch": "adapters.worker.context.context",
    "BlockingClient": "adapters.sdk.blocking",
    "BudgetExhausted": "adapters.client.exceptions",
    "Client": "adapters.sdk.client",
    "Context": "adapters.worker.context.context",
    "Conversation": "adapters.client.tasks.conversation",
    "DependencyFailed": "adapters.client.exceptions",
    "EventInfo": "domain.audit.views",
    "JobFailed": "adapters.client.exceptions",
    "JobInfo": "domain.jobs.views",
    "JobResult": "domain.jobs.views",
    "Model": "adapters.worker.model",
    "Node": "domain.trees.views",
    "NonRetryable": "adapters.client.exceptions",
    "RateLimit": "domain.jobs.rates",
    "Reservation": "adapters.worker.context.steps",
    "Retry": "domain.jobs.retry",
    "Rows": "domain.projections.own",
    "RunContext": "domain.tasks.views",
    "RunFailed": "adapters.client.exceptions",
    "RunHandle": "adapters.client.tasks.handle",
    "RunInfo": "domain.tasks.views",
    "SendFailed": "adapters.client.exceptions",
    "SendPending": "adapters.client.exceptions",
    "Settlement": "adapters.client.trees.settlement",
    "Signal": "adapters.worker.context.context",
    "SignalTimeout": "adapters.client.exceptions",
    "Step": "adapters.worker.context.attempts",
    "StepFailed": "adapters.client.exceptions",
    "Subtasks": "adapters.worker.tools.tool_context",
    "TaskInfo": "domain.tasks.views",
    "TasktrailError": "domain.wire.errors",
    "ToolContext": "adapters.worker.tools.tool_context",
    "TreeFailed": "adapters.client.trees.settlement",
    "Turn": "domain.trees.views",
    "TurnFailed": "adapters.client.exceptions",
    "Unrecoverable": "adapters.client.exceptions",
    "connect": "adapters.sdk.remote",
    "connect_blocking": "adapters.sdk.remote",
    "embedded": "adapters.sdk.embedding",
    "projection": "domain.projections.own",
}

# A type checker that saw `__getattr__` would accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
