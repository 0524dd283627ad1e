"""`tasktrail price …`"""

from typing import Annotated, Any

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.target import Target, with_target
from tasktrail.adapters.cli.usage import display

app = typer.Typer(help="Say what models cost.", no_args_is_help=True)

_Model = Annotated[str, typer.Argument(metavar="MODEL", help="As `usage --by model` shows it.")]


def _rate(tokens: str) -> Any:
    return typer.Option(metavar="USD", help=f"For a million {tokens}.")


@app.command("set")
@with_target
def set_price(
    target: Target,
    model: _Model,
    input: Annotated[float, _rate("input tokens")],
    output_rate: Annotated[
        float, typer.Option("--output", metavar="USD", help="For a million output tokens.")
    ],
    cached: Annotated[float | None, _rate("tokens read from the cache, or as --input")] = None,
    cache_write: Annotated[float | None, _rate("tokens written to it, or as --input")] = None,
    as_json: o.AsJson = False,
) -> None:
    """Set a model's price. It wins over what workers know. For admins."""
    rates = {"input": input, "output": output_rate, "cached": cached, "cache_write": cache_write}
    price = target.run(lambda client: client.command("price.set", model=model, **rates))
    if as_json:
        output.print_json(price)
    else:
        display.print_prices([price])


@app.command("list")
@with_target
def list_prices(target: Target, as_json: o.AsJson = False) -> None:
    """Show the prices that were set, for a million tokens. It needs a running server."""
    output.print_page(target.page("price.list"), as_json, display.print_prices)


@app.command("remove")
@with_target
def remove_price(target: Target, model: _Model, as_json: o.AsJson = False) -> None:
    """Remove a model's price. For admins."""
    done = target.run(lambda client: client.command("price.remove", model=model))
    output.print_result(done, as_json, f"removed the price of {model}")
