"""`tasktrail budget …`"""

from typing import Annotated

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.input.parsing import read_tags
from tasktrail.adapters.cli.target import Target, with_target
from tasktrail.adapters.cli.usage import display

app = typer.Typer(help="Limit the tokens or the cost of model calls.", no_args_is_help=True)

_Owner = Annotated[str | None, typer.Option(metavar="NAME", help="A principal, or team:ID.")]
_Tree = Annotated[str | None, typer.Option(metavar="TREE_ID", help="A tree, with its sub-agents.")]


@app.command("set")
@with_target
def set_budget(
    target: Target,
    tag: o.TagList = None,
    owner: _Owner = None,
    tree: _Tree = None,
    tokens: Annotated[int | None, typer.Option(metavar="N", help="The most tokens.")] = None,
    cost: Annotated[float | None, typer.Option(metavar="USD", help="The most dollars.")] = None,
    per: Annotated[str, typer.Option(metavar="day|month|total", help="In UTC.")] = "total",
    on_exhausted: Annotated[
        str, typer.Option(metavar="fail|wait", help="What a call does that no longer fits.")
    ] = "fail",
    as_json: o.AsJson = False,
) -> None:
    """Set a budget, which counts from now. Set it again to change its limit and keep its count."""
    work = {"tags": read_tags(tag), "owner": owner, "tree_id": tree}
    terms = {"tokens": tokens, "cost": cost, "per": per, "on_exhausted": on_exhausted}
    budget = target.run(lambda client: client.command("budget.set", **work, **terms))
    if as_json:
        output.print_json(budget)
    else:
        display.print_budgets([budget])


@app.command("list")
@with_target
def list_budgets(
    target: Target,
    tag: o.TagList = None,
    owner: _Owner = None,
    tree: _Tree = None,
    as_json: o.AsJson = False,
) -> None:
    """Show budgets, and how much of each is spent and reserved. It needs a running server."""
    page = target.page("budget.list", tags=read_tags(tag), owner=owner, tree_id=tree)
    output.print_page(page, as_json, display.print_budgets)


@app.command("remove")
@with_target
def remove_budget(
    target: Target,
    budget_id: Annotated[
        str | None, typer.Argument(metavar="BUDGET_ID", help="As `budget list` shows it.")
    ] = None,
    tag: o.TagList = None,
    owner: _Owner = None,
    tree: _Tree = None,
    per: Annotated[str | None, typer.Option(metavar="day|month|total", help="Only these.")] = None,
    as_json: o.AsJson = False,
) -> None:
    """Remove a budget by its id, or the budgets of some work. Calls that wait for them go on."""
    work = {"tags": read_tags(tag), "owner": owner, "tree_id": tree, "per": per}
    removed = target.run(
        lambda client: client.command("budget.remove", budget_id=budget_id, **work)
    )
    output.print_result(removed, as_json, f"removed {', '.join(removed['budget_ids'])}")
