"""`tasktrail mcp`"""

import asyncio
from importlib.util import find_spec
from typing import Annotated

import typer

from tasktrail.adapters.cli.processes import logs
from tasktrail.adapters.cli.target import Target, with_target
from tasktrail.domain.wire.errors import TasktrailError


@with_target
def mcp(
    target: Target,
    allow: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COMMAND", help="Offer a command, as job.retry or 'job.*'. Repeatable."
        ),
    ] = None,
    feature: Annotated[
        list[str] | None,
        typer.Option(metavar="QUERY", help="Give a query a tool of its own. Repeatable."),
    ] = None,
) -> None:
    """Let a coding assistant ask queries, over MCP.

    The assistant starts this command, and talks to it on standard input and output. It can change
    nothing, unless you --allow commands.
    """
    if not find_spec("mcp"):
        raise TasktrailError("invalid", "tasktrail mcp needs the extra: tasktrail[mcp]")
    from tasktrail.adapters.mcp import routes, server, tools

    logs.begin(logs.Format.text)
    chosen = routes.choose(feature or (), allow or ())
    asyncio.run(server.serve(tools.Toolbox(chosen, target.client)))
