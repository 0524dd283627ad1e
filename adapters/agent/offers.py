"""What a worker offers when it has a model."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from tasktrail.adapters.agent import clarification, completion, entry, jobs, review, task_tools
from tasktrail.adapters.agent.gateway import Gateway
from tasktrail.adapters.agent.task_tools import BuiltIn
from tasktrail.adapters.worker.app import App, JobHandler
from tasktrail.adapters.worker.model import Model
from tasktrail.adapters.worker.tools.tools import Tool
from tasktrail.domain.trees import agent
from tasktrail.domain.trees.drafts import render_options

_HANDLERS = {
    "agent": jobs.pursue,
    agent.JUDGE: jobs.judge,
    agent.CLASSIFY: jobs.classify,
    agent.SUMMARIZE: jobs.summarize,
    agent.REVIEW: review.review,
}
_HIDDEN = {"render_options": render_options(["chat", "llm", "vector"])}


@asynccontextmanager
async def offered(model: Model) -> AsyncIterator[tuple[list[Tool], dict[str, JobHandler]]]:
    app, gateway = App(), Gateway(model)
    for name, handler in _HANDLERS.items():
        app.job(name=name)(handler)
    ask = partial(completion.run, gateway)
    hidden = {
        agent.ENTRY_NODE: BuiltIn(
            "Decide what the model is asked next.", entry.PARAMETERS, entry.run
        ),
        agent.COMPLETION: BuiltIn("Ask the model.", completion.PARAMETERS, ask),
    }
    questions = BuiltIn(clarification.DESCRIPTION, clarification.PARAMETERS, clarification.run)
    built_in = {**hidden, agent.CLARIFY: questions, **task_tools.TOOLS, **review.TOOLS}
    tools = [
        Tool(
            {"name": name, "description": one.description, "parameters": one.parameters}
            | (_HIDDEN if name in hidden else {}),
            one.run,
        )
        for name, one in built_in.items()
    ]
    async with gateway.client:
        yield tools, app._handlers
