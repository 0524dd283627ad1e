import orjson
import pytest

from infra.simulation.checks.index_contents import contents
from tasktrail.commands.engine.index.index import Index


class Calls:
    """Plays the worker of a bare writer. Each job makes one call, in the step `ask`."""

    def __init__(self, writer):
        self._writer = writer

    def lease(self, principal="local", **fields):
        self._writer.send("job.spawn", principal, handler="h", **fields)
        [lease] = self._writer.claim()
        return lease

    def reserve(self, lease, tokens, **fields):
        asked = {"key": "ask", "model": "m", "input_tokens": tokens, **fields}
        return self._writer.send("lease.reserve", **lease, **asked)

    def settle(self, lease, tokens, **fields):
        used = {"key": "used", "model": "m", "step_key": "ask", "step_run": "1", **fields}
        self._writer.send("lease.record_usage", **lease, input_tokens=tokens, **used)

    def status(self, *leases):
        return [self._writer.job(lease["job_id"])["status"] for lease in leases]

    def figures(self, budget):
        """What is spent and reserved, and how many wait. A rebuilt index must say the same."""
        world = self._writer.writer.world
        assert contents(world.index) == contents(Index(world.state))
        [found] = [one for one in self.listed() if one["budget_id"] == budget["budget_id"]]
        return found["spent"], found["reserved"], found["waiting"]

    def listed(self, principal="local", **fields):
        return orjson.loads(orjson.dumps(self._writer.send("budget.list", principal, **fields)))[
            "items"
        ]


@pytest.fixture
def calls(writer):
    return Calls(writer)
