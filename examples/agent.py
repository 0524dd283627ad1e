import asyncio

from pydantic_ai import Agent

from tasktrail import App, Context, embedded
from tasktrail.pydantic_ai import TasktrailDurability

app = App()
# "test" is a stand-in that calls each tool once.
# A real model, such as "openai:gpt-5.2", needs its provider's SDK: pip install '.[agent]'
agent = Agent("test", capabilities=[TasktrailDurability()])


@agent.tool_plain
def weather(city: str) -> str:
    return "sunny"


@app.job
async def ask(ctx: Context, question: str) -> str:
    return (await agent.run(question)).output


async def main() -> None:
    async with embedded(app, db="sqlite:///trail.db") as client:
        # The same key gives the same job, and so its stored answer. Change it to ask anew.
        job = await client.jobs.spawn("ask", key="first", input="Is it sunny in Oslo?")
        print(await client.jobs.result(job.job_id))


if __name__ == "__main__":
    asyncio.run(main())
