"""The options that say whose data a command means."""

from typing import Annotated, Any

import typer

from tasktrail.adapters.cli import output

Owner = Annotated[str | None, typer.Option(metavar="NAME", help="A principal, or team:ID.")]
Job = Annotated[str | None, typer.Option(metavar="JOB_ID", help="A job, with what it started.")]
Tree = Annotated[str | None, typer.Option(metavar="TREE_ID", help="A tree, with its calls.")]
Task = Annotated[str | None, typer.Option(metavar="TASK_ID", help="A task, with its runs.")]
Thread = Annotated[str | None, typer.Option(metavar="THREAD_ID", help="A framework's thread.")]
Contact = Annotated[
    str | None, typer.Option(metavar="CONTACT_ID", help="A contact of --owner, and its messages.")
]
Handler = Annotated[str | None, typer.Option(metavar="NAME", help="The jobs of this handler.")]

_FIELDS = ("job_id", "tree_id", "task_id", "thread_id", "contact_id", "owner", "handler")


def in_words(selector: dict[str, Any]) -> str:
    """Empty if the selector has no field."""
    parts = [f"{one.removesuffix('_id')} {selector[one]}" for one in _FIELDS if selector.get(one)]
    return ", ".join(filter(None, [*parts, output.tags(selector.get("tags") or {})]))
