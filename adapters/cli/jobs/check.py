"""`tasktrail job check`"""

from dataclasses import asdict
from typing import Annotated

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.input import loading
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.target import Target, with_target
from tasktrail.adapters.sdk.client import Client
from tasktrail.adapters.worker import checking


@with_target
def check(
    target: Target,
    app: o.AppPath,
    handler: Annotated[
        str | None, typer.Option(metavar="NAME", help="This handler's jobs.")
    ] = None,
    version: Annotated[
        str | None, typer.Option(metavar="NAME", help="The jobs that are on this version.")
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Replay live jobs against this code, and name those that it does not suit. No step runs.

    Exits with 1 if there is any.
    """
    loaded = loading.load_app(app)

    async def replay(client: Client) -> list[checking.Finding]:
        return [one async for one in checking.check(client._connection, loaded, handler, version)]

    findings = target.run(replay)
    unfit = [one for one in findings if one.verdict != "fits"]
    if as_json:
        output.print_json({"checked": len(findings), "items": [asdict(one) for one in unfit]})
    else:
        for one in unfit:
            what = f"{one.job_id} of {one.handler}: {one.verdict.replace('_', ' ')}: {one.detail}"
            output.print_line(what)
        output.print_line(f"Live jobs checked: {len(findings)}. Not shown to fit: {len(unfit)}.")
    raise typer.Exit(bool(unfit))
