"""The `tasktrail` command: its parts, and how a refusal is shown."""

import atexit
import gc
import io
import os
import sys
from importlib.metadata import version
from typing import Annotated, NoReturn

import typer

from tasktrail.adapters.cli import output, projections, wire
from tasktrail.adapters.cli.access import nats_config, quotas, roles, tokens
from tasktrail.adapters.cli.audit import history, proof
from tasktrail.adapters.cli.data import certificates, erasing, ledger, rules
from tasktrail.adapters.cli.jobs import check, jobs
from tasktrail.adapters.cli.processes import serve, workers
from tasktrail.adapters.cli.tasks import tasks
from tasktrail.adapters.cli.trees import chat, trees
from tasktrail.adapters.cli.usage import budgets, prices, usage
from tasktrail.domain.wire.errors import TasktrailError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    serve.serve,
    workers.worker,
    workers.run,
    chat.chat,
    usage.usage,
    wire.send,
    wire.query,
    nats_config.nats_config,
):
    app.command()(command)
app.command(hidden=True)(workers.offline_run)
for command in (chat.ask, chat.update):
    tasks.app.command()(command)
jobs.app.command()(check.check)
app.add_typer(jobs.app, name="job")
app.add_typer(trees.app, name="tree")
app.add_typer(tasks.app, name="task")
app.add_typer(roles.app, name="access")
app.add_typer(quotas.app, name="quota")
app.add_typer(budgets.app, name="budget")
app.add_typer(prices.app, name="price")
app.add_typer(tokens.app, name="token")
app.add_typer(projections.app, name="projections")
for command in (certificates.certificate, ledger.ledger, ledger.reapply):
    erasing.app.command()(command)
erasing.app.add_typer(rules.retention, name="retention")
erasing.app.add_typer(rules.hold, name="hold")
app.add_typer(erasing.app, name="data")
history.app.add_typer(proof.app)
app.add_typer(history.app, name="audit")


def _print_version(wanted: bool) -> None:
    if wanted:
        output.print_line(f"tasktrail {version('tasktrail')}")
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
        if error.filename:
            _refuse(TasktrailError("invalid", f"{error.filename}: {error.strerror}"))
        output.print_notice(f"error: {error.strerror or error}")
        # Standard output may be what failed, and an orderly exit would try it again.
        os._exit(1)


def _refuse(error: TasktrailError) -> NoReturn:
    if "--json" in sys.argv:
        output.print_json({"error": error.to_wire()})
    output.print_notice(f"error ({error.code}): {error.message}")
    sys.exit(1)
