"""Asking before something is destroyed."""

import sys
from typing import Annotated

import typer

from tasktrail.domain.wire.errors import TasktrailError

Yes = Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what would go.")]


def require_someone_to_ask() -> None:
    """A stray `yes` in a pipe must not confirm anything."""
    if not (sys.stdin and sys.stdin.isatty()):
        message = "this can destroy data, and there is no terminal to ask on; add --yes to go ahead"
        raise TasktrailError("invalid", message, "yes")


def confirm(question: str) -> None:
    require_someone_to_ask()
    print(f"{question} Type yes to go ahead: ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() != "yes":
        raise TasktrailError("invalid", "the answer was not yes, so nothing was changed")
