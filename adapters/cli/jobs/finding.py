"""`tasktrail job find`"""

from typing import Annotated

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.target import Target, with_target


@with_target
def find(
    target: Target,
    key: Annotated[str, typer.Argument(metavar="KEY", help="Each principal has its own keys.")],
    as_json: o.AsJson = False,
) -> None:
    """Print the id of the job that you spawned with a key."""
    if as_json:
        job = target.run(lambda client: client.jobs.get(key=key))
        output.print_json(job.model_dump(mode="json"))
    else:
        output.print_line(target.run(lambda client: client.query("job.get", key=key))["job_id"])
