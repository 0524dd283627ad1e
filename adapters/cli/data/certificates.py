"""`tasktrail data certificate`: the proof of an erasure, for an outsider."""

from pathlib import Path
from typing import IO, Annotated, Any

import orjson
import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.data.erasing import ErasureId
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.private_files import new_private_file
from tasktrail.adapters.cli.target import Target, with_target
from tasktrail.adapters.sdk.client import Client
from tasktrail.domain.wire.errors import TasktrailError


@with_target
def certificate(
    target: Target,
    erasure_id: ErasureId,
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A new file, or - for standard output.")
    ] = "-",
    heads: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="With --db, make it from these signed heads."),
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Write the certificate of a finished erasure. `audit verify FILE` checks it."""
    if heads and not target.db:
        raise TasktrailError("invalid", "--heads needs --db, since it reads the whole chain", "db")
    with new_private_file(file) as out:
        if heads:
            _from_heads(target, erasure_id, heads, out)
        else:
            for record in target.run(lambda client: _from_server(client, erasure_id)):
                out.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
    if file != "-":
        text = f"Wrote {file}. Check it with `tasktrail audit verify {file} --public-key KEY`."
        output.print_result({"erasure_id": erasure_id, "file": file}, as_json, text)


def _unfinished(erasure_id: int) -> TasktrailError:
    message = f"erasure {erasure_id} has not finished, so it has no certificate yet"
    return TasktrailError("conflict", message)


async def _from_server(client: Client, erasure_id: int) -> list[dict[str, Any]]:
    with output.progress_bar("Checking the chain"):
        # Each query waits for the server's check for a while, so this loop does not spin.
        while (erasure := await client.data.erasure(erasure_id)).no_certificate == "checking":
            pass
    if erasure.status != "finished":
        raise _unfinished(erasure_id)
    if erasure.certificate is None:
        message = (
            "only a server with --signing-key signs a certificate; ask one over --nats, or make it "
            "from a file of signed heads, with `tasktrail data certificate "
            f"{erasure_id} FILE --heads HEADS --db URL`"
        )
        raise TasktrailError("not_found", message, reason="no_key")
    return erasure.certificate


def _from_heads(target: Target, erasure_id: int, heads: Path, out: IO[bytes]) -> None:
    from tasktrail.adapters.store.exports.extract_writer import OneEvent, write_extract
    from tasktrail.adapters.store.exports.heads import read_heads
    from tasktrail.domain.access.callers import Caller
    from tasktrail.projections.engine.query_context import QueryContext
    from tasktrail.projections.forgetting.queries import find_erasure

    with target.store() as store, output.progress_bar("Checking the chain") as progress:
        log, auditor = store.log, Caller("local", frozenset(), frozenset(["auditor"]))
        _, finished = find_erasure(QueryContext(auditor, log, log.log_id, 0, 0), erasure_id)
        if finished is None:
            raise _unfinished(erasure_id)
        signed = read_heads(heads, log.log_id, store.namespace)
        if signed[-1].position < finished.position:
            message = (
                f"{heads} has no head from after the erasure; wait for the server to sign again"
            )
            raise TasktrailError("conflict", message, "heads", "unsigned_events")
        write_extract(log, OneEvent(position=finished.position), signed, out, progress)
