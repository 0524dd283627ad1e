"""The worker's side of a Pydantic AI agent's turn on Tasktrail."""

from infra.benchmark.framework_turns import add, pydantic_agent
from infra.benchmark.measuring import QUESTION
from tasktrail import App, Context
from tasktrail.pydantic_ai import TasktrailDurability

app = App(sandbox=False)
agent = pydantic_agent(add, TasktrailDurability())


@app.job
async def turn(ctx: Context) -> str:
    return str((await agent.run(QUESTION)).output)
