"""The job handlers and tools that make up the agent. A worker that has a model offers them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tasktrail.adapters.agent import clarification, entry, jobs, parameters, review, task_tools
from tasktrail.adapters.agent.built_in import BuiltIn
from tasktrail.adapters.agent.completion import Completion
from tasktrail.adapters.agent.models import endpoints
from tasktrail.adapters.worker.app import App
from tasktrail.adapters.worker.model import Models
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
async def tools(models: Models) -> AsyncIterator[dict[str, BuiltIn]]:
    """The tools by name. Their connections to the models are closed when the block ends."""
    async with endpoints.connect(models) as connected:
        yield {
            agent.ENTRY_NODE: BuiltIn(
                "Decide what the model is asked next.",
                entry.PARAMETERS,
                entry.run,
                hide_from=_EVERYONE,
            ),
            agent.COMPLETION: BuiltIn(
                "Ask the model.",
                parameters.COMPLETION,
                Completion(connected).run,
                hide_from=_EVERYONE,
            ),
            agent.CLARIFY: BuiltIn(
                clarification.DESCRIPTION, clarification.PARAMETERS, clarification.run
            ),
            **task_tools.TOOLS,
            **review.TOOLS,
        }
