"""The shop's handlers and tools. Their data is made up, and a pause stands in for each call."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from tasktrail import App, Context, NonRetryable, Retry, Step, ToolContext

app = App()

SOURCES = {"orders": 0.12, "tickets": 0.3, "reviews": 0.2}


def slow_call(seconds: float, output: Any) -> Callable[[Step], Awaitable[Any]]:
    """A step's callback that takes this long, and then returns `output`."""

    async def call(step: Step) -> Any:
        await asyncio.sleep(seconds)
        return output

    return call


@app.job
async def weekly_report(ctx: Context, input: dict[str, Any]) -> str:
    sources = await ctx.step("plan", slow_call(0.08, list(SOURCES)))
    found = {one: (await ctx.spawn("collect", key=one, input=one)).job_id for one in sources}
    sales = await ctx.spawn("analyse", key="sales", dependencies={"orders": found.pop("orders")})
    mood = await ctx.spawn("analyse", key="mood", dependencies=found)
    await ctx.wait_for_dependencies("analyses", {"sales": sales.job_id, "mood": mood.job_id})

    async def draft(step: Step) -> str:
        await asyncio.sleep(0.1)
        if step.attempt == 1:
            raise ConnectionError("the model's provider has answered 503")
        return f"Week {input['week']}: sales are up, and deliveries are slow."

    text = await ctx.step("draft", draft, retry=Retry(3, initial_backoff_ms=150))
    prompt = f"Send this to the team?\n{text}"
    approval = await ctx.wait_for_signal("approval", "approval", None, prompt, {"type": "boolean"})
    if not approval.payload:
        return "withheld"
    return str(await ctx.send_once("email", slow_call(0.1, "sent to 14 people")))


@app.job
async def collect(ctx: Context, source: str) -> int:
    return int(await ctx.step("fetch", slow_call(SOURCES[source], 100 * len(source))))


@app.job
async def analyse(ctx: Context) -> int:
    rows = sum(result.output for result in ctx.dependencies.values())
    return int(await ctx.step("count", slow_call(0.15, rows)))


@app.job
async def charge(ctx: Context, input: dict[str, Any]) -> str:
    await ctx.step("reserve stock", lambda step: "reserved")
    if input["card"] == "expired":
        raise NonRetryable("the card has expired")
    return str(await ctx.send_once("payment", lambda step: "paid"))


@app.job
async def reindex(ctx: Context, items: int) -> int:
    children = [{"worker_kind": "index_item", "input": number} for number in range(items)]
    batch = await ctx.spawn_children("items", children)
    return len(await ctx.wait_for_batch(batch.batch_id))


@app.job
async def index_item(ctx: Context, number: int) -> int:
    return number


@app.job
async def digest(ctx: Context) -> str:
    return str(await ctx.send_once("digest", slow_call(0.05, "12 open tickets, 2 of them urgent")))


@app.tool
def look_up_order(number: int) -> dict[str, Any]:
    """An order's item and state."""
    return {"number": number, "item": "walnut desk", "state": "held at the depot"}


@app.tool
def check_stock(item: str) -> dict[str, Any]:
    """How many of an item can be sent today."""
    return {"item": item, "in_stock": 3}


@app.tool
async def send_replacement(ctx: ToolContext, number: int) -> str:
    """Send an order again, by express."""
    return str(await ctx.send_once(f"replace {number}", lambda step: "leaves today"))
