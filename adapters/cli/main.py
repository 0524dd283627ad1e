"""The `tasktrail` command, and how it shows a refusal.

`--help` must be quick, so this module imports little. `parts.py` lists the commands.
"""

import atexit
import gc
import io
import os
import sys
from typing import Annotated, NoReturn

import typer

from tasktrail.adapters.cli.lazy_group import LazyGroup
from tasktrail.adapters.cli.parts import PARTS
from tasktrail.domain.wire.errors import TasktrailError


class _Tasktrail(LazyGroup):
    parts = PARTS


app = typer.Typer(
    cls=_Tasktrail,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"tasktrail {version('tasktrail')}")
        raise typer.Exit


@app.callback()
def _about(
    _: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Durable jobs for AI agents, on an event log that can prove its history."""


def main() -> None:
    # Reference counting frees nearly everything, so frequent garbage collection only costs time.
    gc.set_threshold(50_000, 20, 100)
    # The interpreter's last collections would take a fifth of a short command's time.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # JSON is UTF-8 in every locale. Line buffering makes a failed write raise at once, and not
        # at exit.
        sys.stdout.reconfigure(encoding="utf-8", line_buffering=True)
    try:
        app(prog_name="tasktrail")
    except TasktrailError as error:
        _refuse(error)
    except OSError as error:
        from tasktrail.adapters.cli import output

        if error.filename:
            _refuse(TasktrailError("invalid", f"{error.filename}: {error.strerror}"))
        output.print_notice(f"error: {error.strerror or error}")
        # Standard output may be what failed, and an orderly exit would try it again.
        os._exit(1)


def _refuse(error: TasktrailError) -> NoReturn:
    from tasktrail.adapters.cli import output

    if "--json" in sys.argv:
        output.print_json({"error": error.to_wire()})
    output.print_notice(f"error ({error.code}): {error.message}")
    sys.exit(1)
