"""What a user's message does to the agent's open clarifying questions."""

from typing import NamedTuple

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.signals import deliver
from tasktrail.commands.trees import turns
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.jobs.events import WaitStarted
from tasktrail.domain.jobs.job import Job, Wait
from tasktrail.domain.log import restrictions
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.trees import agent
from tasktrail.domain.trees.node import job_id_of
from tasktrail.domain.trees.tree import Call, Tree


class Question(NamedTuple):
    job: Job
    wait: Wait
    turn: int | None


def is_question(call: Call) -> bool:
    return call.tool == agent.CLARIFY and call.state == "started"


def newest_open(unit: Unit, tree: Tree, caller: Caller) -> Question | None:
    """The question that was asked last, of those that the caller may answer."""
    for node_id, call in reversed(tree.calls.items()):
        if is_question(call) and _may_answer(tree, call, caller):
            job = unit.known_job(job_id_of(tree.id, node_id))
            wait = next((one for one in job.open_waits if one.signal_name == agent.ANSWERS), None)
            if wait and not wait.senders:
                return Question(job, wait, call.turn)
    return None


def _may_answer(tree: Tree, call: Call, caller: Caller) -> bool:
    if caller.restriction is None:
        return caller.may_read(tree.owner, call.restriction)
    # The words of restricted code must not reach other readers.
    restriction = restrictions.narrowed(tree.restriction, caller.restriction)
    return turns.may_take_interjection(call.restriction, tree, restriction)


def answer(unit: Unit, question: Question, text: str) -> None:
    """Give the text as the answer to each of the call's questions. The model sorts it out."""
    asked = unit.job_event(question.job, question.wait.asked_version).body_as(WaitStarted)
    form = asked.payload_schema.get("prefixItems") if isinstance(asked.payload_schema, dict) else ()
    deliver(unit, question.job, agent.ANSWERS, [text] * len(form) if form else text)


def close_all(unit: Unit, tree: Tree, restriction: Restriction | None) -> None:
    """End the open questions without an answer, so that the agent reads an interjection."""
    for node_id, call in list(tree.calls.items()):
        if is_question(call) and turns.may_take_interjection(call.restriction, tree, restriction):
            job = unit.known_job(job_id_of(tree.id, node_id))
            if job.live and not job.signals:
                deliver(unit, job, agent.ANSWERS, None)
