"""`tasktrail audit verify | export | import | keygen | stamp`: proving what the log holds."""

import asyncio
import io
import os
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.audit import stamps as stamp_options
from tasktrail.adapters.cli.audit.history import PublicKeys, Since, Until
from tasktrail.adapters.cli.data.display import amount
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.input import parsing
from tasktrail.adapters.cli.output import counted
from tasktrail.adapters.cli.private_files import new_private_file
from tasktrail.adapters.cli.target import Target, open_store, required_database_url
from tasktrail.domain.audit.views import LogReport
from tasktrail.domain.wire.errors import TasktrailError, shorten
from tasktrail.domain.wire.messages import parse

if TYPE_CHECKING:
    from tasktrail.adapters.store.database import Store
    from tasktrail.adapters.store.exports.extract_checks import CertifiedErasure, ExtractReport
    from tasktrail.adapters.store.exports.extract_supplies import RecipeReader
    from tasktrail.adapters.store.exports.stamp_checks import StampCheck, StampReport
    from tasktrail.domain.log.heads import SignedHead

app = typer.Typer()
app.command()(stamp_options.stamp)

KeptHead = Annotated[
    str | None,
    typer.Option("--head", metavar="HEAD", help="A head that `audit head` gave earlier."),
]
Heads = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The heads that the server signed.")
]

_PROGRESS_LINES = 200
_ERASURES_SHOWN = 20


def _summary(report: LogReport) -> str:
    events, commits = counted(report.events, "events"), counted(report.commits, "commits")
    return f"{events} in {commits}, and {counted(report.blobs, 'blobs')}"


def _extract_summary(report: "ExtractReport") -> str:
    return f"{counted(report.events, 'events')} and {counted(report.blobs, 'blobs')}"


@app.command()
def keygen(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A new file for the private key.")
    ] = Path("signing.key"),
    as_json: o.AsJson = False,
) -> None:
    """Make a key for signing heads. The public key goes to FILE.pub."""
    from tasktrail.adapters.store.exports.heads import generate_keys

    public = generate_keys(file)
    text = f"Wrote {file} for `serve --signing-key`, and {public} for those who verify."
    output.print_result({"signing_key": str(file), "public_key": str(public)}, as_json, text)


@app.command()
def verify(
    file: Annotated[
        str | None,
        typer.Argument(metavar="[FILE]", help="An extract, or - for standard input."),
    ] = None,
    head: KeptHead = None,
    heads: Heads = None,
    public_key: PublicKeys = None,
    stamp_ca: stamp_options.Certificates = None,
    stamp_within_s: stamp_options.Within = None,
    stamps_since: stamp_options.Since = None,
    db: o.Db = None,
    nats: o.Nats = None,
    namespace: o.Namespace = "default",
    principal: o.Principal = "local",
    as_json: o.AsJson = False,
) -> None:
    """Check the log's chain and blobs, or else an extract. Exits with 1 at the first fault."""
    if public_key and file is None and heads is None:
        raise TasktrailError("invalid", "--public-key needs an extract to check, or --heads FILE")
    if not public_key and (file is not None or heads):
        raise TasktrailError("invalid", "name the key that checks the heads with --public-key FILE")
    if stamp_ca and file is None and heads is None:
        raise TasktrailError("invalid", "--stamp-ca needs an extract to check, or --heads FILE")
    stamps = stamp_options.check_for(stamp_ca, stamp_within_s, stamps_since)
    if file is not None:
        if any(option is not None for option in (head, heads, db, nats)):
            message = "an extract is checked by itself; leave out --db, --nats, --head and --heads"
            raise TasktrailError("invalid", message)
        _verify_extract(file, public_key or (), stamps, as_json)
        return
    if heads and nats:
        message = "--heads needs --db, since over NATS the server would be checking itself"
        raise TasktrailError("invalid", message)
    target = Target(required_database_url(db) if heads else db, nats, namespace, principal)
    report, signed = _verify_log(target, head, heads, public_key or (), stamps)
    stamped = stamps.report() if stamps and report.ok else None
    _print_verdict(report, signed, stamped, as_json)
    raise typer.Exit(not (report.ok and (stamped is None or stamped.ok)))


def _verify_log(
    target: Target,
    head: str | None,
    heads: Path | None,
    keys: Sequence[Path],
    stamps: "StampCheck | None",
) -> tuple[LogReport, Sequence["SignedHead"]]:
    with output.progress_bar("Verifying") as progress:
        if not target.db:
            return target.run(lambda client: client.audit.verify(head=head, progress=progress)), ()
        from tasktrail.adapters.store.exports.heads import load_public_key, read_heads
        from tasktrail.projections.audit import verification

        kept = None if head is None else verification.KeptHead.parse(head)
        with target.store() as store:
            log, trusted = store.log, [load_public_key(key) for key in keys]
            signed = read_heads(heads, log.log_id, store.namespace, trusted) if heads else []
            report = verification.verify(log, log.log_id, log.size(), kept, progress, signed)
            if stamps and report.ok:
                stamps.add_log(log.stored(), signed)
            return report, signed


def _print_verdict(
    report: LogReport, signed: Sequence["SignedHead"], stamped: "StampReport | None", as_json: bool
) -> None:
    newest = signed[-1] if signed and report.ok else None
    if as_json:
        coverage = newest and {
            "signed_heads": len(signed),
            "signed_position": newest.position,
            "signed_at": newest.signed_at,
        }
        output.print_json(report.model_dump() | (coverage or {}) | stamp_options.fields(stamped))
    elif report.fault:
        output.print_line(f"The log fails at {report.fault.message}")
    else:
        output.print_line(f"The log is intact: {_summary(report)}.")
        if report.forgotten:
            output.print_line(f"{report.forgotten:,} of them are forgotten, as its erasures list.")
        output.print_line(f"Head: {report.head}")
        if newest:
            when = output.timestamp(newest.signed_at)
            output.print_line(
                f"It agrees with every signed head ({len(signed):,}), the newest from {when}."
            )
            if unsigned := report.events - newest.position:
                output.print_line(f"No signature covers its last {counted(unsigned, 'events')}.")
            stamp_options.print_report(stamped, sum(head.stamp is not None for head in signed))


def _verify_extract(
    file: str, keys: Sequence[Path], stamps: "StampCheck | None", as_json: bool
) -> None:
    from tasktrail.adapters.store.exports.extract_checks import check_extract
    from tasktrail.adapters.store.exports.heads import load_public_key

    trusted = [load_public_key(key) for key in keys]
    with open(sys.stdin.fileno() if file == "-" else file, "rb") as source:
        report = check_extract(source, trusted, stamps=stamps)
    stamped = stamps.report() if stamps else None
    if as_json:
        output.print_json({"ok": True} | report.model_dump() | stamp_options.fields(stamped))
    else:
        _print_extract(report)
        stamp_options.print_report(stamped, report.stamped_heads)
    if stamped and not stamped.ok:
        raise typer.Exit(1)


def _print_extract(report: "ExtractReport") -> None:
    output.print_line(f"The extract is genuine and unaltered: {_extract_summary(report)}.")
    output.print_fields(
        [
            ("log", f"{report.log_id} (namespace {report.namespace})"),
            (
                "events",
                f"{output.timestamp(report.first_at)} to {output.timestamp(report.last_at)}",
            ),
            ("tags on all", output.tags(report.tags) or "none"),
            ("last signed", output.timestamp(report.signed_at)),
        ]
    )
    if report.requests:
        output.print_line(
            f"{counted(report.requests, 'requests')} to models can be rebuilt from it."
        )
    if report.incomplete_requests:
        output.print_line(_incomplete(report))
    for erasure in report.erasures[:_ERASURES_SHOWN]:
        _print_erasure(erasure)
    if (more := len(report.erasures) - _ERASURES_SHOWN) > 0:
        output.print_line(f"It certifies {counted(more, 'more erasures')}, which --json lists.")
    if len(report.erasures) == report.events:
        output.print_line("It does not say whose data that was, or cover backups and other copies.")
    else:
        output.print_line("Only the whole log can prove that no event was left out.")


def _print_erasure(erasure: "CertifiedErasure") -> None:
    erased = amount(erasure.events, erasure.counts)
    output.print_line(f"It certifies that erasure {erasure.erasure_id} has erased {erased}.")
    output.print_fields(
        [
            ("asked by", erasure.requested_by),
            ("reason", erasure.reason),
            ("begun", output.timestamp(erasure.begun_at)),
            ("finished", output.timestamp(erasure.finished_at)),
        ]
    )


def _incomplete(report: "ExtractReport") -> str:
    requests = counted(report.incomplete_requests, "requests")
    return f"{requests} to models cannot be rebuilt from the extract."


@contextmanager
def _recipe_reader(store: "Store") -> Iterator["RecipeReader"]:
    """Rebuilds requests of format 1 as `audit request --db` does."""
    from tasktrail.adapters.client.connection import Connection
    from tasktrail.adapters.sdk.client import Client
    from tasktrail.adapters.server.direct import DirectTransport

    async def read(job_id: str) -> bytes | None:
        from tasktrail.adapters.sdk.model_requests import sent_by

        try:
            return await sent_by(client, job_id)
        except TasktrailError as error:
            if error.code not in ("not_found", "conflict", "invalid"):
                raise
            return None

    client = Client(Connection(DirectTransport(store, "local"), 0))
    with asyncio.Runner() as runner:
        yield lambda job_id: runner.run(read(job_id))


@app.command()
def export(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A new file, or - for standard output.")
    ] = "-",
    proof: Annotated[
        bool, typer.Option("--proof", help="Write an extract, tied to signed heads.")
    ] = False,
    heads: Heads = None,
    tag: o.TagList = None,
    since: Since = None,
    until: Until = None,
    db: o.Db = None,
    namespace: o.Namespace = "default",
    as_json: o.AsJson = False,
) -> None:
    """Write the whole log as JSON Lines, or with --proof an extract that outsiders can verify."""
    from tasktrail.adapters.store.exports.archive import export_log
    from tasktrail.adapters.store.exports.extract_writer import Selection, write_extract
    from tasktrail.adapters.store.exports.heads import read_heads

    selection = parse(Selection, {"tags": parsing.read_tags(tag), "since": since, "until": until})
    if proof and not heads:
        raise TasktrailError("invalid", "--proof needs --heads FILE, as `serve --heads` writes it")
    if not proof and (heads or selection != Selection()):
        message = "--tag, --since, --until and --heads make an extract; add --proof"
        raise TasktrailError("invalid", message)
    report: LogReport | ExtractReport
    withheld: list[int] = []
    with (
        open_store(db, namespace) as store,
        new_private_file(file) as out,
        output.progress_bar("Exporting") as progress,
    ):
        if heads:
            signed = read_heads(heads, store.log.log_id, store.namespace)
            with _recipe_reader(store) as read_recipe:
                report = write_extract(
                    store.log, selection, signed, out, progress, withheld.append, read_recipe
                )
            summary = f"an extract of {_extract_summary(report)}"
        else:
            report = export_log(store, out, progress)
            summary = _summary(report)
    if not isinstance(report, LogReport) and report.incomplete_requests:
        output.print_notice(_incomplete(report))
    if withheld:
        output.print_notice(
            f"Left out {counted(len(withheld), 'events')}, for naming work with another value for "
            f"the tag. Positions: {shorten(', '.join(map(str, withheld)))}."
        )
    if as_json and file != "-":
        output.print_json(report.model_dump())
    else:
        output.print_notice(f"Exported {summary}.")


def _lines(source: io.TextIOWrapper, name: str, label: str) -> Generator[str]:
    total = os.fstat(source.fileno()).st_size if source.seekable() else 0
    with output.progress_bar(label) as progress:
        try:
            for number, line in enumerate(source):
                if total and number % _PROGRESS_LINES == 0:
                    progress(os.lseek(source.fileno(), 0, os.SEEK_CUR), total)
                yield line
        except UnicodeDecodeError:
            raise parsing.not_utf8(name) from None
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
    from tasktrail.adapters.store.exports.archive import check_export, import_log
    from tasktrail.projections.audit import verification

    kept = None if head is None else verification.KeptHead.parse(head)
    url, name = required_database_url(db), "standard input" if file == "-" else file
    with open(sys.stdin.fileno() if file == "-" else file, encoding="utf-8-sig") as source:
        # Check the file first, so that a bad one does not create a store. A pipe cannot be read
        # twice, so it skips this.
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
        output.print_line(f"Imported {_summary(report)}.")
