"""One greedy principal beside one that behaves and an admin, on a server with capped memory.

The server is killed when it and its children pass the cap, as a container's limit would do.
`python -m infra.benchmark.greedy CASE,CASE` runs single cases.
"""

import argparse
import asyncio
import json
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import orjson
from pydantic import BaseModel

from infra.benchmark import machine
from infra.benchmark.arguments import positive, some_of
from infra.benchmark.figures import Figure
from infra.benchmark.greedy_cases import CASES
from infra.benchmark.systems import Bench
from infra.cli_process import ROOT
from infra.deployment import Deployment
from infra.exiting import Failure, clean_exit
from infra.servers import Postgres
from tasktrail import TasktrailError
from tasktrail.adapters.nats.transport import NatsTransport, connected

_CAP_BYTES = 2e9
_TARGET_BYTES = 1e9
_TARGET_S = 1
_EVERY_S = 0.25
_MOST_OPEN = 8
"""Beyond this a caller skips its turn, so that it does not swamp a slow machine itself."""
_AFTERWARDS_S = 2
"""Projections and snapshots go on working after the greedy principal has had its answer."""
_CASE_S = 600


class _Address(BaseModel):
    city: str


class _Customer(BaseModel):
    """Its schema has a `$ref`, as most do, so it goes to the schema checker."""

    address: _Address


_SPAWN = orjson.dumps(
    {
        "handler": "nobody",
        "input": {"address": {"city": "Oslo"}},
        "input_schema": _Customer.model_json_schema(),
    }
)
_REQUESTS = [("command.job.spawn", _SPAWN), ("query.job.list", b'{"limit":10}')]


@dataclass
class _Caller:
    """Spawns and lists at a fixed rate, without waiting for its earlier answers."""

    wire: NatsTransport
    longest_s: float = 0
    refusals: int = 0
    open: set[asyncio.Task[None]] = field(default_factory=set)

    async def ask(self, route: str, body: bytes) -> None:
        began = time.monotonic()
        try:
            self.refusals += b'"error"' in (await self.wire.send(route, body, _CASE_S))[:9]
        except TasktrailError:
            self.refusals += 1
        finally:
            self.longest_s = max(self.longest_s, time.monotonic() - began)

    async def run(self) -> None:
        while True:
            for request in _REQUESTS if len(self.open) < _MOST_OPEN else ():
                task = asyncio.create_task(self.ask(*request))
                self.open.add(task)
                task.add_done_callback(self.open.discard)
            await asyncio.sleep(_EVERY_S)


class _Memory:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self.peak = 0

    async def watch(self) -> None:
        """Returns when the cap is passed."""
        while self.peak < _CAP_BYTES:
            # A process or thread may end while it is being read.
            with suppress(FileNotFoundError, ProcessLookupError):
                lists = Path(f"/proc/{self._pid}/task").glob("*/children")
                children = [int(pid) for one in lists for pid in one.read_text().split()]
                now = sum(map(machine.resident_bytes, [self._pid, *children]))
                self.peak = max(self.peak, now, machine.resident_bytes(self._pid, "VmHWM"))
            await asyncio.sleep(0.05)


async def _be_greedy(url: str, case: str, many: int, begin: Callable[[], Awaitable[None]]) -> str:
    """Runs the case, and returns a count of the answers that it got."""
    arguments = ["-m", "infra.benchmark.greedy_cases", url, case, str(many)]
    process = await asyncio.create_subprocess_exec(
        sys.executable, *arguments, cwd=ROOT, stdout=asyncio.subprocess.PIPE
    )
    try:
        assert process.stdout
        await process.stdout.readline()
        await begin()
        said, _ = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        raise Failure(f"the case {case} exited with {process.returncode}")
    return ", ".join(f"{count:,} {what}" for what, count in json.loads(said).items())


async def _observe(deployment: Deployment, case: str, many: int) -> Figure:
    url, memory = deployment.nats.url, _Memory(deployment.server.pid)
    async with (
        connected(url, "default", "other", None) as others_wire,
        connected(url, "default", "local", None) as admins_wire,
    ):
        for route, body in _REQUESTS:
            await others_wire.send(route, body)
        other, admin = _Caller(others_wire), _Caller(admins_wire)
        calling: list[asyncio.Task[None]] = []

        async def begin() -> None:
            calling.extend(asyncio.create_task(one.run()) for one in (other, admin))

        async def run_case() -> str:
            answers = await _be_greedy(url, case, many, begin)
            await asyncio.sleep(_AFTERWARDS_S)
            for task in calling:
                task.cancel()
            await asyncio.gather(*other.open, *admin.open)
            return f"it got {answers}"

        running, capping = asyncio.create_task(run_case()), asyncio.create_task(memory.watch())
        await asyncio.wait([running, capping], timeout=_CASE_S, return_when="FIRST_COMPLETED")
        has_ended = running.done()
        if has_ended:
            ending = running.result()
        else:
            ending = "killed at the cap" if capping.done() else f"stopped after {_CASE_S} s"
        deployment.server.kill()
        left = [running, capping, *calling, *other.open, *admin.open]
        for task in left:
            task.cancel()
        await asyncio.wait(left)
    text = (
        f"{other.longest_s:.2f} s and {other.refusals} refusals; admin {admin.refusals} refusals; "
        f"{memory.peak / 1e6:.0f} MB ({ending})"
    )
    is_met = has_ended and other.longest_s <= _TARGET_S and memory.peak < _TARGET_BYTES
    misses = not is_met or bool(other.refusals or admin.refusals)
    return Figure(f"Beside: {CASES[case].title.format(many=many)}", text, "1 s, none, 1 GB", misses)


def measure_case(bench: Bench, system: str, case: str, many: int) -> Figure:
    with bench.empty_database(system) as db, Deployment(db) as deployment:
        deployment.start("worker", "infra.benchmark.greedy_cases:app").wait_until_ready()
        return asyncio.run(_observe(deployment, case, many))


def measure(bench: Bench, system: str, args: argparse.Namespace) -> list[Figure]:
    return [measure_case(bench, system, case, args.many) for case in CASES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=some_of(CASES), help=f"some of {','.join(CASES)}")
    parser.add_argument("--system", choices=["postgres", "sqlite"], default="postgres")
    parser.add_argument("--many", type=positive, default=100_000)
    args = parser.parse_args()
    with clean_exit("The benchmark failed: "), Postgres() as postgres:
        for case in args.cases:
            found = measure_case(Bench(postgres, ROOT), f"tasktrail-{args.system}", case, args.many)
            print(f"{found.what}: {found.text}{' MISSES' * found.misses}", flush=True)


if __name__ == "__main__":
    main()
