"""`tasktrail access …`: roles and teams."""

from typing import Annotated, Any

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.target import Target, with_target

app = typer.Typer(help="Manage roles and teams.", no_args_is_help=True)

Who = Annotated[str, typer.Argument(metavar="PRINCIPAL", help="Whom it concerns.")]
Role = Annotated[str, typer.Argument(metavar="ROLE", help="worker, auditor, eraser or admin.")]
Team = Annotated[str, typer.Argument(metavar="TEAM", help="Its id.")]


@app.command("list")
@with_target
def list_(target: Target, as_json: o.AsJson = False) -> None:
    """Show roles and teams: everyone's to an auditor, and otherwise your own."""
    page = target.page("access.list")
    output.print_page(page, as_json, _print_principals)


def _print_principals(principals: list[dict[str, Any]]) -> None:
    rows = [
        (one["principal"], ", ".join(one["roles"]), ", ".join(one["teams"])) for one in principals
    ]
    output.print_table(("principal", "roles", "teams"), rows)


@app.command()
@with_target
def grant(target: Target, who: Who, role: Role, as_json: o.AsJson = False) -> None:
    """Give a principal a role."""
    target.run(lambda client: client.command("role.grant", principal=who, role=role))
    output.print_result({}, as_json, f"{who} has the role {role}.")


@app.command()
@with_target
def revoke(target: Target, who: Who, role: Role, as_json: o.AsJson = False) -> None:
    """Take a role away."""
    target.run(lambda client: client.command("role.revoke", principal=who, role=role))
    output.print_result({}, as_json, f"{who} lacks the role {role}.")


@app.command()
@with_target
def add_member(target: Target, who: Who, team: Team, as_json: o.AsJson = False) -> None:
    """Add a principal to a team."""
    team = team.removeprefix("team:")
    target.run(lambda client: client.command("team.add_member", principal=who, team=team))
    output.print_result({}, as_json, f"{who} is in team:{team}.")


@app.command()
@with_target
def remove_member(target: Target, who: Who, team: Team, as_json: o.AsJson = False) -> None:
    """Remove a principal from a team."""
    team = team.removeprefix("team:")
    target.run(lambda client: client.command("team.remove_member", principal=who, team=team))
    output.print_result({}, as_json, f"{who} is not in team:{team}.")
