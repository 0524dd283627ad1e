"""`send` and `query`: any command or query of the wire, by name."""

from typing import Annotated, Any

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.input import parsing
from tasktrail.adapters.cli.target import Target, with_target
from tasktrail.domain.wire.errors import TasktrailError

Command = Annotated[str, typer.Argument(metavar="NAME", help="As on the wire, such as job.spawn.")]
Query = Annotated[str, typer.Argument(metavar="NAME", help="As on the wire, such as job.get.")]
Body = Annotated[
    str, typer.Argument(metavar="JSON", help="An object, @file, or - for standard input.")
]


def _fields(body: str) -> dict[str, Any]:
    fields = parsing.read_json(body)
    if not isinstance(fields, dict):
        raise TasktrailError("invalid", "the body must be one JSON object")
    return fields


@with_target
def send(target: Target, name: Command, body: Body = "{}", as_json: o.AsJson = False) -> None:
    """Send any command, and print its reply."""
    fields = _fields(body)
    output.print_json(
        target.run(lambda client: client._connection.request("command", name, fields))
    )


@with_target
def query(target: Target, name: Query, body: Body = "{}", as_json: o.AsJson = False) -> None:
    """Ask any query, and print its reply."""
    fields = _fields(body)
    output.print_json(target.run(lambda client: client._connection.request("query", name, fields)))
