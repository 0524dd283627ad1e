"""The job handlers and tools that make up the agent. A worker that has a model offers them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from tasktrail.adapters.agent import clarification, completion, entry, jobs, review, task_tools
from tasktrail.adapters.agent.built_in import BuiltIn
from tasktrail.adapters.agent.gateway import Gateway
from tasktrail.adapters.worker.app import App
from tasktrail.adapters.worker.model import Model
from tasktrail.domain.trees import agent
from tasktrail.domain.trees.drafts import Audience

_EVERYONE: tuple[Audience, ...] = ("chat", "llm", "vector")


def handlers() -> App:
    app = App()
    app.job(name="agent")(jobs.pursue)
    app.job(name=agent.JUDGE)(jobs.judge)
    app.job(name=agent.CLASSIFY)(jobs.classify)
    app.job(name=agent.SUMMARIZE)(jobs.summarize)
    app.job(name=agent.REVIEW)(review.review)
    return app


@asynccontextmanager
async def tools(model: Model) -> AsyncIterator[dict[str, BuiltIn]]:
    """The tools by name. Their connection to the model is closed when the block ends."""
    gateway = Gateway(model)
    async with gateway.client:
        yield {
            agent.ENTRY_NODE: BuiltIn(
                "Decide what the model is asked next.",
                entry.PARAMETERS,
                entry.run,
                hide_from=_EVERYONE,
            ),
            agent.COMPLETION: BuiltIn(
                "Ask the model.",
                completion.PARAMETERS,
                partial(completion.run, gateway),
                hide_from=_EVERYONE,
            ),
            agent.CLARIFY: BuiltIn(
                clarification.DESCRIPTION, clarification.PARAMETERS, clarification.run
            ),
            **task_tools.TOOLS,
            **review.TOOLS,
        }
