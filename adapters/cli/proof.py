"""`tasktrail audit verify | export | import`: the commands that go over the whole log."""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Annotated

import typer

from tasktrail.adapters.cli import options as o
from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.target import Target, open_store, with_target
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.reports import LogReport

app = typer.Typer()

KeptHead = Annotated[
    str | None, typer.Option("--head", help="A head that `audit head` gave earlier.")
]


def _summary(report: LogReport) -> str:
    return f"{report.events:,} events in {report.commits:,} commits, and {report.blobs:,} blobs"


@app.command()
@with_target
def verify(target: Target, head: KeptHead = None, as_json: o.AsJson = False) -> None:
    """Recompute the hash chain and the blobs' digests. Exits with 1 at the first fault."""
    with output.progress_bar("Verifying") as progress:
        if target.db:
            from tasktrail.projections.audit import verification

            kept = None if head is None else verification.KeptHead.parse(head)
            with target.store() as store:
                report = verification.verify(
                    store.log, store.log.log_id, store.log.size(), kept, progress
                )
        else:
            report = target.read(lambda client: client.audit.verify(head=head, progress=progress))
    if as_json:
        output.print_json(report.model_dump())
    elif report.fault:
        output.say(f"The log fails at {report.fault.message}")
    else:
        output.say(f"The log is intact: {_summary(report)}.")
        output.say(f"Head: {report.head}")
    raise typer.Exit(not report.ok)


@contextmanager
def _whole_or_nothing(file: str) -> Iterator[IO[bytes]]:
    if file == "-":
        yield sys.stdout.buffer
        return
    path = Path(file)
    if path.exists():
        raise TasktrailError("conflict", f"{file} exists; remove it, or name another file")
    if not path.parent.is_dir():
        raise TasktrailError("invalid", f"the folder {path.parent} does not exist")
    with NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as partial:
        try:
            yield partial
            partial.flush()
            os.fsync(partial.fileno())
            os.replace(partial.name, path)
        finally:
            Path(partial.name).unlink(missing_ok=True)


@app.command()
def export(
    file: Annotated[str, typer.Argument(help="A new file, or - for standard output.")] = "-",
    db: o.Db = None,
    namespace: o.Namespace = "default",
    as_json: o.AsJson = False,
) -> None:
    """Write the whole log and its blobs as JSON Lines."""
    from tasktrail.adapters.store.archive import export_log

    with (
        open_store(db, namespace) as store,
        _whole_or_nothing(file) as out,
        output.progress_bar("Exporting") as progress,
    ):
        report = export_log(store, out, progress)
    if as_json and file != "-":
        output.print_json(report.model_dump())
    else:
        output.complain(f"Exported {_summary(report)}.")


def _lines(source: IO[bytes], name: str, progress: Callable[[int, int], None]) -> Iterator[str]:
    total, done = os.fstat(source.fileno()).st_size, 0
    try:
        for number, line in enumerate(io.TextIOWrapper(source, "utf-8-sig")):
            done += len(line)
            if number % 1000 == 0:
                progress(done, total)
            yield line
    except UnicodeDecodeError:
        raise TasktrailError("invalid", f"{name} is not UTF-8; save it as UTF-8") from None


@app.command("import")
def import_(
    file: Annotated[str, typer.Argument(help="An export, or - for standard input.")],
    head: KeptHead = None,
    db: o.Db = None,
    namespace: o.Namespace = "default",
    as_json: o.AsJson = False,
) -> None:
    """Verify an export and load it into an empty store of either kind, all or nothing."""
    from tasktrail.adapters.store.archive import import_log
    from tasktrail.projections.audit import verification

    kept = None if head is None else verification.KeptHead.parse(head)
    with (
        sys.stdin.buffer if file == "-" else Path(file).open("rb") as source,
        open_store(db, namespace, create=True) as store,
        output.progress_bar("Importing") as progress,
    ):
        report = import_log(store, _lines(source, file, progress), kept)
    if as_json:
        output.print_json(report.model_dump())
    else:
        output.say(f"Imported {_summary(report)}.")
