"""An answer reaches the question that it was given for, and a result comes back as its type."""

from datetime import date

import pytest
from pydantic import BaseModel

from tasktrail import App, testing
from tests.support.agent import calling, dialogue
from tests.support.expecting import refused, spawned
from tests.support.manual_worker import claim_with


class Stock(BaseModel):
    counted: date
    shelves: dict[int, str]


async def test_a_result_is_read_as_the_type_that_is_asked_for(app):
    stock = Stock(counted=date(2030, 1, 2), shelves={1: "lamps"})

    @app.job
    def count(ctx) -> Stock:
        return stock

    async with testing.engine(app) as engine:
        jobs, job_id = engine.client.jobs, await spawned(engine.client, "count")
        assert await jobs.result(job_id) == {"counted": "2030-01-02", "shelves": {"1": "lamps"}}
        assert await jobs.result(job_id, returns=Stock) == stock
        assert await jobs.result(job_id, returns=Stock | None) == stock
        with refused("invalid", field="output.counted"):
            await jobs.result(job_id, returns=dict[str, int])
        with pytest.raises(TypeError):
            await jobs.result(await spawned(engine.client, "nobody"), returns=App)


async def test_an_answer_is_for_one_wait_of_one_round(app):
    async with testing.engine(app) as engine:
        client = engine.client
        await client.command("handler.register", name="h")
        job_id = await spawned(client, "h")
        lease = await claim_with(client)
        await lease.sleep("nap", 5)
        await lease.ask("a")
        await lease.ask("b")
        nap, a, b = (await client.jobs.get(job_id)).waits
        with pytest.raises(TimeoutError, match=r"waits for: sleep, signal$"):
            await client.jobs.result(job_id, timeout=0)

        with refused("invalid", "only a signal"):
            await client.jobs.answer(job_id, nap)
        await client.jobs.answer(job_id, b, "for b")
        assert (await client.jobs.get(job_id)).waits == [nap, a]
        await lease("continue")
        await (await claim_with(client)).ask("a")
        with refused("stale"):
            await client.jobs.answer(job_id, a, "too late")


async def test_a_conversations_answer_never_reaches_the_question_of_the_next_call(app):
    def asking(question):
        return calling("askClarifyingQuestions", questions=[{"question": question}])

    with testing.scripted_model() as model:
        app.model = model.model
        model.script += [asking("Which one?"), asking("Delete it?"), "Kept."]
        async with testing.engine(app) as engine:
            request = await engine.client.tasks.update("Tidy up")
            first = (await request.wait()).wait
            await request.answer(["yes"])
            await engine.settle()
            with refused("stale", "not delivered"):
                await request.answer(["yes"])

            second = (await request.wait()).wait
            assert second.waiting_for.prompt == "Delete it?" and second.job_id != first.job_id
            with refused("stale"):
                await request.answer(["yes"], to=first)
            await request.answer(["no"])
            assert await request.result() == "Kept."
    assert '"no"' in dialogue(model.requests[-1])[-1]
