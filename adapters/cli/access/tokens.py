"""`tasktrail token …`"""

import secrets
from typing import Annotated, Any

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.target import Target, with_target
from tasktrail.domain.access.tokens import token_digest

app = typer.Typer(help="Manage the tokens of the HTTP API and the console.", no_args_is_help=True)


def new_secret() -> str:
    """Make a token. Its prefix lets a secret scanner recognize one that has leaked."""
    return f"tt_{secrets.token_urlsafe(32)}"


@app.command()
@with_target
def create(
    target: Target,
    name: Annotated[str, typer.Argument(metavar="NAME", help="What it is for.")],
    holder: Annotated[
        str | None, typer.Option("--for", metavar="NAME", help="Another principal. For admins.")
    ] = None,
    expires_in_s: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Without it, it lasts until revoked.")
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Print a new token. Only its hash is stored, so it cannot be shown again."""
    secret = new_secret()
    fields = {"digest": token_digest(secret), "name": name, "principal": holder}
    added = target.run(
        lambda client: client.command("token.add", **fields, expires_in_s=expires_in_s)
    )
    output.print_result(added | {"token": secret}, as_json, secret)


@app.command("list")
@with_target
def list_(target: Target, as_json: o.AsJson = False) -> None:
    """Show tokens: everyone's to an auditor, and otherwise your own."""
    page = target.page("token.list")
    output.print_page(page, as_json, _print_tokens)


def _print_tokens(tokens: list[dict[str, Any]]) -> None:
    rows = [
        (
            *(token[name] for name in ("token_id", "principal", "name")),
            *(output.timestamp(token[name]) for name in ("created_at", "expires_at")),
        )
        for token in tokens
    ]
    output.print_table(("token", "principal", "name", "created", "expires"), rows)


@app.command()
@with_target
def revoke(
    target: Target,
    token_id: Annotated[str, typer.Argument(metavar="ID", help="As `token list` shows it.")],
    as_json: o.AsJson = False,
) -> None:
    """End a token, and the event streams that it has open."""
    target.run(lambda client: client.command("token.revoke", token_id=token_id))
    output.print_result({}, as_json, f"Revoked {token_id}.")
