"""Putting the agent's clarifying questions to the person at the terminal."""

from typing import Any

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.trees.keyboard import Keyboard
from tasktrail.adapters.sdk.client import Client
from tasktrail.domain.jobs.views import WaitInfo
from tasktrail.domain.trees import agent
from tasktrail.domain.wire.errors import TasktrailError


def form_of(wait: WaitInfo) -> list[dict[str, Any]]:
    """The wait's questions, if they are for the person at this terminal."""
    if wait.name != agent.ANSWERS or wait.senders or not isinstance(wait.payload_schema, dict):
        return []
    return list(wait.payload_schema.get("prefixItems") or ())


async def fill_in(client: Client, keyboard: Keyboard, job_id: str, wait: WaitInfo) -> None:
    answers = []
    for question in form_of(wait):
        options = {str(number): one for number, one in enumerate(question.get("examples", ()), 1)}
        output.print_notice(
            "\n".join([question["title"], *(f"  {n}. {o}" for n, o in options.items())])
        )
        if (typed := await keyboard.line("? ")) is None:
            message = f"the question stays open; job {job_id} waits for the signal `answers`"
            raise TasktrailError("invalid", message)
        answers.append(options.get(typed, typed))
    try:
        await client.jobs.answer(job_id, wait, answers)
    except TasktrailError as error:
        if error.code != "stale":
            raise
        output.print_notice("That question is no longer open, so your answer was not delivered.")
