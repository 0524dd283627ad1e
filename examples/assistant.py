"""An assistant with tools of your own. It can also keep its own schedule.

export TASKTRAIL_MODEL=… TASKTRAIL_MODEL_KEY=…
tasktrail chat --app examples.assistant:app

> What will the weather be in Oslo?
> Every weekday at 7 in Berlin, note down Oslo's forecast.
"""

import zlib
from pathlib import Path

from tasktrail import App, Step, ToolContext

app = App()


@app.tool
def forecast(city: str) -> dict[str, int | str]:
    """Tomorrow's weather in a city. The figures are made up."""
    return {"city": city, "degrees_celsius": zlib.crc32(city.encode()) % 30}


def append_line(step: Step) -> str:
    with Path("notes.txt").open("a", encoding="utf-8") as notes:
        print(step.input, file=notes)
    return "noted"


@app.tool
async def note_down(ctx: ToolContext, text: str) -> str:
    """Add a line to the user's notes."""
    return str(await ctx.send_once(f"note {ctx.job_id}", append_line, text))


@app.tool
async def order_umbrella(ctx: ToolContext, cents: int) -> str:
    """Order an umbrella. The principal `bob` must approve, which can take days."""
    prompt = f"May I spend {cents / 100:.2f} on an umbrella?"
    answer = await ctx.wait_for_signal("approval", "approval", prompt=prompt, senders=["bob"])
    return "approved" if answer.payload == "yes" else "declined"
