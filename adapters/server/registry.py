"""The one registry of commands and queries, by route: `command.<name>` or `query.<name>`."""

from difflib import get_close_matches

from tasktrail.adapters.server.services import services
from tasktrail.commands import registry as commands
from tasktrail.commands.engine.requests import Decision
from tasktrail.domain.wire.errors import TasktrailError, shorten
from tasktrail.projections import registry as projections
from tasktrail.projections.engine.reading import Lookup

Endpoint = Decision | Lookup | services.Service

_COMMANDS: list[Endpoint] = [*commands.COMMANDS, *services.COMMANDS]
_QUERIES: list[Endpoint] = [*projections.QUERIES, *commands.QUERIES, *services.QUERIES]

ENDPOINTS: dict[str, Endpoint] = {
    **{f"command.{endpoint.name}": endpoint for endpoint in _COMMANDS},
    **{f"query.{endpoint.name}": endpoint for endpoint in _QUERIES},
}


def find(route: str) -> Endpoint:
    if endpoint := ENDPOINTS.get(route):
        return endpoint
    kind, _, name = shorten(route).partition(".")
    if kind not in ("command", "query"):
        message = f"{shorten(route)!r} is neither command.<name> nor query.<name>"
        raise TasktrailError("invalid", message, reason="unknown_name")
    other = "query" if kind == "command" else "command"
    advice = ""
    if f"{other}.{name}" in ENDPOINTS:
        advice = f"; it is a {other}"
    elif close := get_close_matches(name.lower(), [one.name for one in ENDPOINTS.values()], n=1):
        advice = f"; did you mean {close[0]}?"
    raise TasktrailError("invalid", f"there is no {kind} {name!r}{advice}", reason="unknown_name")
