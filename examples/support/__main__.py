"""Usage: python -m support say TEXT | wait TURN | serve"""

import asyncio
import os
import sys
from contextlib import suppress

from tasktrail import Client, Turn, embedded, testing

from .shop import app
from .stand_in import reply_to


async def say(client: Client, text: str) -> Turn:
    return await client.trees.say(
        text,
        key="sample-customer",
        entry_node="entryNode",
        tool_settings={"entryNode": {"use_clarification": False}},
    )


def show(turn: Turn) -> None:
    if turn.wait:
        print(f"Turn {turn.turn} is waiting: {turn.wait.waiting_for.prompt}")
    elif turn.answer:
        print(f"Agent: {turn.answer.content.data}")


async def main() -> None:
    async with embedded(app, db=os.environ["TASKTRAIL_DB"]) as client:
        match sys.argv[1:]:
            case ["say", text]:
                show(await say(client, text))
            case ["wait", number]:
                tree = await client.trees.info(key="sample-customer")
                show(await client.trees.turn(tree.tree_id, int(number)))
            case ["serve"]:
                await asyncio.Event().wait()
            case _:
                print(__doc__)


if __name__ == "__main__":
    with testing.scripted_model() as stand_in, suppress(KeyboardInterrupt):
        if "TASKTRAIL_MODEL" not in os.environ:
            stand_in.otherwise = reply_to
            app.model = stand_in.model
        asyncio.run(main())
