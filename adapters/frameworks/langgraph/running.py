"""`run_graph`: a graph's run as a job's steps.

Each stretch from one wait to the next is one step. If that step runs again, the checkpoints tell it
how far it had come. The step's output only points into them, so nothing is stored twice.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel
from langgraph.types import Command, Interrupt
from pydantic_core import to_jsonable_python

from tasktrail.adapters.client.exceptions import BudgetExhausted, NonRetryable
from tasktrail.adapters.frameworks import steps
from tasktrail.adapters.frameworks.langgraph.model_calls import Meter
from tasktrail.adapters.frameworks.langgraph.saver import TasktrailSaver
from tasktrail.adapters.frameworks.metering import ModelCall
from tasktrail.adapters.worker.context.attempts import Step
from tasktrail.adapters.worker.context.context import Context
from tasktrail.domain import limits
from tasktrail.domain.jobs.retry import Retry
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.values import compact_json

SIGNAL = "resume"
_MARK = "tasktrail_run"
"""In a checkpoint's metadata, this names the run that has made it."""

Graph = Pregel[Any, Any, Any, Any]
Outcome = dict[str, Any]


async def run_graph(
    graph: Graph,
    input: Any,
    config: RunnableConfig | None = None,
    *,
    context: Any = None,
    approvers: Sequence[str] | None = None,
    stream: bool = False,
    retry: Retry | None = None,
) -> Any:
    """Run the graph to its end inside the current job, and return its output.

    After a crash it goes on from its last checkpoint. An `interrupt` waits for the signal `resume`
    from one of `approvers`, or else from the job's owner. Without a `thread_id` in `config`, the
    run gets a thread of its own. With `stream`, models' text goes to `client.jobs.stream`.
    With `retry`, a node that raises is tried again.
    """
    asked, ctx = steps.approver_list(approvers), steps.current_job("run_graph")
    senders = asked or [ctx.owner]
    if graph.interrupt_before_nodes or graph.interrupt_after_nodes:
        message = "a job cannot stop at interrupt_before or interrupt_after; call interrupt()"
        raise TasktrailError("invalid", message)
    keys = steps.Keys(ctx.new_key(graph.get_name()))
    run = _Run(ctx, _durable(graph), config or {}, input, context, stream)
    answers: dict[str, Any] | None = None
    while True:
        outcome = await steps.run_step(
            ctx, keys.next("graph"), partial(run.go_on, answers), retry=retry
        )
        run.mark = outcome["mark"]
        if "refused" in outcome:
            # This raises `BudgetExhausted`, or waits until the budget has room.
            reservation = ModelCall(**outcome["refused"]).reservation(unrecorded=False)
            await ctx.step(keys.next("budget"), _nothing, reserve=reservation)
        elif questions := outcome["questions"]:
            asking = (_ask(ctx, keys.next("interrupt"), one, senders) for one in questions)
            payloads = await asyncio.gather(*asking)
            answers = dict(zip((one["id"] for one in questions), payloads, strict=True))
        else:
            return await run.output(outcome["checkpoint_id"])


def _durable(graph: Graph) -> Graph:
    """The graph, with our checkpointer in place of none or of one that a crash would empty."""
    saver = graph.checkpointer
    if not isinstance(saver, BaseCheckpointSaver):
        return graph.copy({"checkpointer": TasktrailSaver()})
    if isinstance(saver, InMemorySaver):
        return graph.copy({"checkpointer": TasktrailSaver(serde=saver.serde)})
    return graph


async def _nothing(step: Step) -> None:
    pass


async def _ask(ctx: Context, key: str, question: dict[str, Any], senders: list[str]) -> Any:
    value = question["value"]
    is_text = isinstance(value, str) and len(value) <= limits.TEXT_CHARS
    answer = await ctx.wait_for_signal(
        key,
        SIGNAL,
        prompt=value if is_text else None,
        details=None if is_text else value,
        schema=question["schema"],
        senders=senders,
    )
    return answer.payload


def _question(interrupt: Interrupt[Any]) -> dict[str, Any]:
    value = to_jsonable_python(interrupt.value, fallback=repr, bytes_mode="base64")
    if (size := len(compact_json(value))) > limits.DETAILS_BYTES:
        message = f"the value of an interrupt has {size:,} bytes; a question shows at most"
        raise NonRetryable(f"{message} {limits.DETAILS_BYTES:,}, so pass a summary or an id")
    return {"id": interrupt.id, "value": value, "schema": interrupt.response_schema}


@dataclass
class _Run:
    ctx: Context
    graph: Graph
    config: RunnableConfig
    input: Any
    context: Any
    streams: bool
    mark: str | None = None
    """The idempotency key of its first step, which stays the same through crashes and retries."""

    def _config(self, checkpoint_id: str | None = None) -> RunnableConfig:
        given = self.config.get("configurable") or {}
        where = {"thread_id": self.mark, **given, "checkpoint_id": checkpoint_id}
        configurable = {name: value for name, value in where.items() if value is not None}
        return {**self.config, "configurable": configurable}

    async def _last_own(self) -> tuple[CheckpointTuple | None, bool]:
        """This run's newest checkpoint, and whether that is the thread's newest too."""
        saver = self.graph.checkpointer
        assert isinstance(saver, BaseCheckpointSaver)
        thread_id = self._config()["configurable"]["thread_id"]
        thread: RunnableConfig = {"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}
        newest = await saver.aget_tuple(thread)
        if newest is None or newest.metadata.get(_MARK) == self.mark:
            return newest, True
        own = [one async for one in saver.alist(thread, filter={_MARK: self.mark}, limit=1)]
        return (own[0] if own else None), False

    async def go_on(self, answers: dict[str, Any] | None, step: Step) -> Outcome:
        self.mark = self.mark or step.idempotency_key
        own, is_newest = await self._last_own()
        given = self.input
        config = self._config((self.config.get("configurable") or {}).get("checkpoint_id"))
        if own:
            # If another run has used the thread meanwhile, this one forks from where it was.
            config = self._config(None if is_newest else own.checkpoint["id"])
            waiting = (await self.graph.aget_state(config)).interrupts if answers else ()
            due = {one.id: answers[one.id] for one in waiting if answers and one.id in answers}
            given = Command(resume=due) if due else None
        meter = Meter(self.ctx)
        config = merge_configs(config, {"metadata": {_MARK: self.mark}, "callbacks": [meter]})
        try:
            checkpoint_id, interrupts = await self._invoke(given, config)
        except BudgetExhausted:
            if meter.refused is None:
                raise
            return {"mark": self.mark, "refused": vars(meter.refused)}
        questions = [_question(one) for one in interrupts]
        return {"mark": self.mark, "checkpoint_id": checkpoint_id, "questions": questions}

    async def _invoke(self, given: Any, config: RunnableConfig) -> tuple[str, list[Interrupt[Any]]]:
        interrupts: dict[str, Interrupt[Any]] = {}
        modes: Any = ["updates", "messages"] if self.streams else ["updates"]
        events: Any = self.graph.astream(
            given, config, context=self.context, stream_mode=modes, durability="sync"
        )
        async for mode, event in events:
            if mode == "updates":
                interrupts |= {one.id: one for one in event.get("__interrupt__", ())}
            elif isinstance(event[0], AIMessage) and event[0].text:
                part = event[1].get("langgraph_checkpoint_ns", "")[-limits.NAME_CHARS :]
                await self.ctx.stream(event[0].text, part=part)
        own, _ = await self._last_own()
        if own is None:
            message = "the graph had nothing to run; give it an input, or resume it in its own job"
            raise NonRetryable(message)
        return own.checkpoint["id"], list(interrupts.values())

    async def output(self, checkpoint_id: str) -> Any:
        values = (await self.graph.aget_state(self._config(checkpoint_id))).values
        channels = self.graph.output_channels
        if isinstance(channels, str):
            return values
        return {name: values[name] for name in channels if name in values}
