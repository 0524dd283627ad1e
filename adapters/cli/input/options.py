"""The options and arguments that several commands share."""

from typing import Annotated

import typer

# `Target` reads the variables of `--db` and `--nats`, and not typer, because a flag for one must
# win over the variable of the other.
Db = Annotated[
    str | None,
    typer.Option(metavar="URL", help="sqlite:///FILE or postgresql://…  [env var: TASKTRAIL_DB]"),
]
Nats = Annotated[
    str | None, typer.Option(metavar="URL", help="nats://HOST:PORT  [env var: TASKTRAIL_NATS]")
]
Namespace = Annotated[
    str, typer.Option(metavar="NAME", envvar="TASKTRAIL_NAMESPACE", help="Which log.")
]
Principal = Annotated[
    str, typer.Option(metavar="NAME", envvar="TASKTRAIL_PRINCIPAL", help="Whom to act as.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
JobId = Annotated[str, typer.Argument(metavar="JOB_ID", help="As `job list` shows it.")]
NodeId = Annotated[
    str | None, typer.Option(metavar="NODE_ID", help="A node's id, or its beginning.")
]
Destination = Annotated[
    str | None, typer.Option(metavar="team:ID", help="Whose it is. The default is personal.")
]
Handler = Annotated[str, typer.Argument(metavar="HANDLER", help="The handler's name.")]
AppPath = Annotated[str, typer.Argument(metavar="MODULE:app", help="Where the App is.")]
Input = Annotated[
    str | None, typer.Option(metavar="JSON", help="JSON, @file, or - for standard input.")
]
Key = Annotated[
    str | None, typer.Option(metavar="TEXT", help="The same key and request give the same job.")
]
TagList = Annotated[
    list[str] | None, typer.Option("--tag", metavar="NAME=VALUE", help="May be repeated.")
]
OwnProjections = Annotated[
    list[str] | None,
    typer.Option(
        metavar="MODULE:NAME", envvar="TASKTRAIL_PROJECTIONS", help="One of your own. Repeatable."
    ),
]
Limit = Annotated[int | None, typer.Option(min=1, metavar="N", help="The most to list.")]
Cursor = Annotated[str | None, typer.Option(metavar="TEXT", help="Where the last list stopped.")]
OfHandler = Annotated[str | None, typer.Option(metavar="NAME", help="This handler's jobs.")]
OfParent = Annotated[str | None, typer.Option(metavar="JOB_ID", help="This job's children.")]
WaitingFor = Annotated[
    str | None, typer.Option(metavar="NAME", help="A kind of wait, or a signal.")
]
