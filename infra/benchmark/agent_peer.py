"""Workload w6 for LangGraph with its PostgreSQL saver, and for Pydantic AI on DBOS.

Give it an empty database. Both run in the caller's process, and stream their replies as Tasktrail's
agent does.
"""

import argparse
import asyncio

from infra.benchmark import framework_turns, measuring

_AGENTS = {
    "langgraph": framework_turns.langgraph_on_postgres,
    "dbos": framework_turns.pydantic_ai_on_dbos,
}


async def measure(args: argparse.Namespace) -> dict[str, float]:
    async with _AGENTS[args.system](args.target, streams=True) as turn:
        await measuring.take_turns(turn, measuring.AT_ONCE)
        return measuring.elapsed(await measuring.take_turns(turn, args.size))


if __name__ == "__main__":
    parser = measuring.parser(__doc__, ["w6"])
    parser.add_argument("--system", choices=_AGENTS, required=True)
    args = measuring.parse(parser)
    measuring.report(args.system, args, asyncio.run(measure(args)))
