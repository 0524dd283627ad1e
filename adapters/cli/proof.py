"""`tasktrail audit verify | export | import`: the commands that go over the whole log."""

import io
import os
import sys
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Annotated

import typer

from tasktrail.adapters.cli import options as o
from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.target import Target, open_store, required_database_url, with_target
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.reports import LogReport

app = typer.Typer()

KeptHead = Annotated[
    str | None,
    typer.Option("--head", metavar="HEAD", help="A head that `audit head` gave earlier."),
]

_PROGRESS_LINES = 200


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
            report = target.run(lambda client: client.audit.verify(head=head, progress=progress))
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
        # An export holds users' text as it is stored, control characters and all.
        if sys.stdout.isatty():
            raise TasktrailError("invalid", "name a file for the export, or send it into a pipe")
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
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
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A new file, or - for standard output.")
    ] = "-",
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


def _lines(source: io.TextIOWrapper, name: str, label: str) -> Generator[str]:
    total = os.fstat(source.fileno()).st_size if source.seekable() else 0
    with output.progress_bar(label) as progress:
        try:
            for number, line in enumerate(source):
                if total and number % _PROGRESS_LINES == 0:
                    progress(os.lseek(source.fileno(), 0, os.SEEK_CUR), total)
                yield line
        except UnicodeDecodeError:
            raise o.not_utf8(name) from None
        progress(total, total)


@app.command("import")
def import_(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="An export, or - for standard input.")
    ],
    head: KeptHead = None,
    db: o.Db = None,
    namespace: o.Namespace = "default",
    as_json: o.AsJson = False,
) -> None:
    """Load an export into an empty store of either kind. It is verified, and all or nothing."""
    from tasktrail.adapters.store.archive import check_export, import_log
    from tasktrail.projections.audit import verification

    kept = None if head is None else verification.KeptHead.parse(head)
    url, name = required_database_url(db), "standard input" if file == "-" else file
    with open(sys.stdin.fileno() if file == "-" else file, encoding="utf-8-sig") as source:
        # A first pass, so that a bad file does not even make a store. A pipe is read only once.
        if source.seekable():
            with closing(_lines(source, name, "Checking")) as lines:
                check_export(lines, kept)
            source.seek(0)
        with (
            open_store(url, namespace, create=True) as store,
            closing(_lines(source, name, "Importing")) as lines,
        ):
            report = import_log(store, lines, kept)
    if as_json:
        output.print_json(report.model_dump())
    else:
        output.say(f"Imported {_summary(report)}.")
