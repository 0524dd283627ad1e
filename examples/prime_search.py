"""Find primes in rounds: controller → parallel batch → reducer → continue or return.

No tool keeps anything in memory. The plan is in the calls' arguments and the findings are in the
tree, so this can be killed at any point, and goes on from there when it is started again.
"""

import asyncio
from math import isqrt

from tasktrail import App, Subtasks, ToolContext, drafts, embedded

app = App()

WIDTH = 20
PARALLEL = 3


@app.tool
def controller(ctx: ToolContext, start: int, wanted: int, found: list[int]) -> Subtasks:
    """Plan one round: a batch, and then the reducer."""
    plan = {"start": start + PARALLEL * WIDTH, "wanted": wanted, "found": found}
    return ctx.create_subtasks_result(
        [ctx.tool_call("batch", {"start": start}), ctx.tool_call("reducer", plan)]
    )


@app.tool
def batch(ctx: ToolContext, start: int) -> Subtasks:
    """Scan several ranges at once. Each inner list is a chain of its own."""
    starts = range(start, start + PARALLEL * WIDTH, WIDTH)
    return ctx.create_subtasks_result([[ctx.tool_call("scan", {"start": one})] for one in starts])


@app.tool
def scan(start: int) -> list[int]:
    """The primes of one range."""
    numbers = range(max(start, 2), start + WIDTH)
    return [n for n in numbers if all(n % factor for factor in range(2, isqrt(n) + 1))]


@app.tool
async def reducer(ctx: ToolContext, start: int, wanted: int, found: list[int]) -> Subtasks:
    """Gather the batch's results, and go on or return."""
    seen = await ctx.get_execution_task_chain(subtask_results="terminal-nested", limit=PARALLEL + 1)
    for node in seen:
        if node.content.type == "toolresult":
            found += node.content.data
    if len(found) >= wanted:
        return ctx.create_subtasks_result([ctx.structured(found[:wanted]), ctx.chain_end()])
    plan = {"start": start, "wanted": wanted, "found": found}
    return ctx.create_subtasks_result(ctx.tool_call("controller", plan))


async def main() -> None:
    async with embedded(app, db="sqlite:///trail.db") as client:
        first = drafts.tool_call("controller", {"start": 1_000_000, "wanted": 8, "found": []})
        answer = await client.trees.run_tasks(first, "structured", key="primes", timeout=60)
        print(answer.content.data)
        tree = await client.trees.info(key="primes")
        print(f"See how: tasktrail tree show {tree.tree_id} --db sqlite:///trail.db")


if __name__ == "__main__":
    asyncio.run(main())
