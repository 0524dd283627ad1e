"""The handlers and tools whose work is in the stored logs.

The tests resume the unfinished jobs of every release on this code. So only ever add to it.
The logs also hold the docstrings of these functions, as their descriptions.
"""

import asyncio
from contextlib import suppress
from typing import Any

from tasktrail import App, Context, Reservation, Retry, Step, TasktrailError, ToolContext

app = App(sandbox=False)
TWICE = Retry(max_attempts=2, initial_backoff_ms=0)


def _not_at_first(step: Step) -> str:
    if step.attempt == 1:
        raise ValueError("not yet")
    return step.idempotency_key


@app.job
async def echo(ctx: Context, input: Any) -> Any:
    return input


@app.job
async def budgeted(ctx: Context) -> None:
    async def send(step: Step) -> None:
        for text in ("first", "second"):
            await ctx.record_request(b'[{"text":"%s"},"%s"]' % (b"shared " * 9, text.encode()))
        await ctx.record_usage("call", "priced-model", input_tokens=60, output_tokens=5)

    await ctx.step("call", send, reserve=Reservation("priced-model", 60, 40))


@app.job
async def order(ctx: Context, input: str) -> dict[str, Any]:
    """One keyed call of each kind, and then a wait. No callback is to run again after it."""
    ran: list[Any] = []

    def noted(step: Step) -> Any:
        ran.append(step.input)
        return step.input

    key = await ctx.step("reserve", _not_at_first, input=input, retry=TWICE)
    price = await ctx.step("price", noted, input={"net": 12.5, "currency": "EUR"})
    began = await ctx.now("began")
    receipt = await ctx.send_once("mail", noted, input="sent")
    await ctx.record_usage("draft", "small-model", input_tokens=70, output_tokens=5)
    parcels = [{"worker_kind": "echo", "input": number} for number in (1, 2)]
    batch = await ctx.spawn_children("parcels", parcels, max_concurrency=1)
    packed = await ctx.wait_for_batch(batch.batch_id)
    spare = await ctx.spawn("nap", key="spare")
    await ctx.cancel(spare.job_id)
    forecast = await ctx.call_tool("forecast", "weather", {"city": "Oslo"})
    await ctx.tasks.create("follow-up", f"Follow up on {input}", "Ask.", entrypoint="echo")
    approval = await ctx.wait_for_signal("approval", "approve", prompt="Ship it?")
    return {
        "key": key,
        "price": price,
        "began": began.isoformat(),
        "receipt": receipt,
        "packed": [one.output for one in packed],
        "forecast": forecast,
        "approval": approval.payload,
        "ran_again": ran,
    }


@app.job
async def nap(ctx: Context) -> str:
    await ctx.sleep("nap", 30 * 24 * 3600)
    return "rested"


@app.job(retry=TWICE)
async def doomed(ctx: Context) -> None:
    await ctx.step("first", lambda step: "done")
    raise ValueError("no luck")


@app.tool
async def weather(city: str, unit: str = "C") -> str:
    """The weather in a city."""
    return f"4 {unit} in {city}"


@app.tool(approval=["local"])
async def refund() -> str:
    return "refunded"


@app.tool
async def acknowledge(ctx: ToolContext, word: str = "Yes") -> Any:
    return ctx.create_subtasks_result(ctx.message(word))


@app.tool
async def assistant(ctx: ToolContext) -> Any:
    """An entry node that asks a person for each answer."""
    answer = await ctx.wait_for_signal("ask", "answer", prompt="What shall I say?")
    return ctx.create_subtasks_result([ctx.message(answer.payload), ctx.chain_end()])


@app.job
async def race(ctx: Context, round: int) -> Any:
    """Calls side by side, each way in which one is given up, a new round, and then two waits."""
    ran: list[str] = []
    if round == 1:
        ctx.continue_as_new(2)

    async def never(step: Step) -> None:
        await asyncio.Event().wait()

    async def noted(step: Step) -> str:
        ran.append(step.input)
        return f"{step.input} at {await ctx.now(step.input)}"

    pair = await asyncio.gather(*(ctx.step(one, noted, one, record_input=True) for one in "ab"))
    try:
        await asyncio.wait_for(ctx.step("slow", never), 0.05)
    except TimeoutError:
        await ctx.step("backup", noted, "backup")
    with suppress(TasktrailError):
        await ctx.cancel("no such job")
    is_patched = await ctx.patched("patch")
    waits = [asyncio.create_task(ctx.wait_for_signal(name, name)) for name in ("yes", "no")]
    [first], _ = await asyncio.wait(
        waits, timeout=365 * 24 * 3600, return_when=asyncio.FIRST_COMPLETED
    )
    return {"pair": pair, "patched": is_patched, "won": first.result().payload, "ran_again": ran}


@app.job
async def doomed_fan_out(ctx: Context) -> None:
    await asyncio.gather(*(ctx.spawn("echo", key=key) for key in "ab"))
    await ctx.step("first", lambda step: "done")
    raise ValueError("no luck")


@app.job
async def files(ctx: Context, text: str) -> str:
    return (await ctx.files.register(text.encode(), name="text")).file_id
