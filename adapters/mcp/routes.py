"""Which of the registry's routes an assistant gets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from tasktrail.adapters.server.registry import ENDPOINTS
from tasktrail.commands.jobs.guards import LeaseCommand
from tasktrail.domain.access import who
from tasktrail.domain.access.endpoints import Endpoint, Kind
from tasktrail.domain.wire.errors import TasktrailError, shorten
from tasktrail.domain.wire.messages import LeaseQuery

USUAL_QUERIES = (
    *("job.list", "job.get", "job.steps", "job.graph", "job.stats", "handler.list"),
    *("audit.why", "audit.log", "tree.list", "tree.view", "task.list", "task.get", "run.list"),
    "usage.get",
)
"""These get tools of their own. An assistant pays for every tool's schema in every request."""

_FOR_PROGRAMS = ("blob.*", "tool.register", "tool.withdraw")
"""Only a program has a use for bytes in parts, or can run the tools that it registers."""


@dataclass(frozen=True)
class Routes:
    queries: Mapping[str, Endpoint]
    """All that may be asked."""
    featured: Mapping[str, Endpoint]
    """The queries that have a tool of their own."""
    commands: Mapping[str, Endpoint]


def choose(query_patterns: Sequence[str], command_patterns: Sequence[str]) -> Routes:
    queries = _usable("query")
    return Routes(
        queries,
        _matching(queries, [*USUAL_QUERIES, *query_patterns], "query"),
        _matching(_usable("command"), command_patterns, "command"),
    )


def _usable(kind: Kind) -> dict[str, Endpoint]:
    return {
        endpoint.name: endpoint
        for route, endpoint in ENDPOINTS.items()
        if route.startswith(f"{kind}.") and not _is_for_programs(endpoint)
    }


def _is_for_programs(endpoint: Endpoint) -> bool:
    return (
        issubclass(endpoint.message, LeaseCommand | LeaseQuery)
        or endpoint.who in (who.WORKER, who.WORKER_OR_CLIENT, who.LEASE_READER)
        or any(fnmatchcase(endpoint.name, pattern) for pattern in _FOR_PROGRAMS)
    )


def _matching(
    endpoints: Mapping[str, Endpoint], patterns: Sequence[str], kind: Kind
) -> dict[str, Endpoint]:
    chosen: dict[str, Endpoint] = {}
    for pattern in patterns:
        found = {name: one for name, one in endpoints.items() if fnmatchcase(name, pattern)}
        if not found:
            example = "job.retry" if kind == "command" else "job.get"
            message = (
                f"{shorten(pattern)!r} matches no {kind} that an assistant can use; "
                f"give a name such as {example}, or a pattern such as 'job.*'"
            )
            raise TasktrailError("invalid", message, reason="unknown_name")
        chosen |= found
    return chosen
