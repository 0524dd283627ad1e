"""`tasktrail usage`"""

from typing import Annotated, Any

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.input.parsing import read_tags
from tasktrail.adapters.cli.target import Target, with_target
from tasktrail.adapters.cli.usage import display


def _only(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


@with_target
def usage(
    target: Target,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD", help="model, day, owner, tags.NAME, … May be repeated."),
    ] = None,
    tag: o.TagList = None,
    tree: Annotated[str | None, _only("TREE_ID", "A tree, with its sub-agents.")] = None,
    task: Annotated[str | None, _only("TASK_ID", "The runs of a task.")] = None,
    run: Annotated[str | None, _only("RUN_KEY", "One run.")] = None,
    model: Annotated[str | None, _only("NAME", "One model.")] = None,
    owner: Annotated[str | None, _only("NAME", "A principal, or team:ID.")] = None,
    since: Annotated[str | None, _only("TIME", "From this time on.")] = None,
    until: Annotated[str | None, _only("TIME", "Before this time.")] = None,
    as_json: o.AsJson = False,
) -> None:
    """Add up the tokens and the cost of model calls."""
    work = {"tags": read_tags(tag), "tree_id": tree, "task_id": task, "run_key": run}
    filters = {**work, "model": model, "owner": owner, "since": since, "until": until}
    if by:
        group_by = list(dict.fromkeys(by))
        page = target.page("usage.groups", group_by=group_by, **filters)
        output.print_page(page, as_json, lambda groups: display.print_usage(groups, group_by))
        return
    total = target.run(lambda client: client.query("usage.get", **filters))
    if as_json:
        output.print_json(total)
    else:
        display.print_usage([total], [])
