"""The `tasktrail` command: its parts, and how a refusal is shown."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from tasktrail.adapters.cli import audit, jobs, output, processes, projections, proof, wire
from tasktrail.domain.errors import TasktrailError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (processes.serve, processes.worker, processes.run, wire.send, wire.query):
    app.command()(command)
app.add_typer(jobs.app, name="job")
app.add_typer(projections.app, name="projections")
audit.app.add_typer(proof.app)
app.add_typer(audit.app, name="audit")


def _print_version(wanted: bool) -> None:
    if wanted:
        output.say(f"tasktrail {version('tasktrail')}")
        raise typer.Exit


@app.callback()
def _about(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True)] = False,
) -> None:
    """Durable jobs for AI agents, on an event log that can prove its history."""


def main() -> None:
    try:
        app(prog_name="tasktrail")
    except TasktrailError as error:
        _refuse(error)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        _refuse(TasktrailError("invalid", f"{error.filename}: {error.strerror}"))


def _refuse(error: TasktrailError) -> None:
    if "--json" in sys.argv:
        output.print_json({"error": error.to_wire()})
    output.complain(f"error ({error.code}): {error.message}")
    sys.exit(1)
