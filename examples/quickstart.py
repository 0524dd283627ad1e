import asyncio

from tasktrail import App, Context, Retry, embedded

app = App()


@app.job
async def research(ctx: Context, topic: str) -> list[str]:
    return list(await ctx.step("search", lambda step: [f"more on {topic}", f"all about {topic}"]))


@app.job
async def report(ctx: Context, input: dict[str, str]) -> list[str]:
    child = await ctx.spawn("research", key="research", input=input["topic"])
    found = await ctx.wait_for_dependencies("ready", {"research": child.job_id})
    notes = found["research"].output
    return list(await ctx.step("tidy", lambda step: sorted(step.input), notes, retry=Retry(3)))


async def main() -> None:
    async with embedded(app, db="sqlite:///trail.db") as client:
        job = await client.jobs.spawn("report", input={"topic": "otters"})
        print(await client.jobs.result(job.job_id, timeout=30))


if __name__ == "__main__":
    asyncio.run(main())
