"""What a great deal of idle work costs: memory, a start, a discard and a checkpoint.

The work is made by a writer in this process, which takes a fraction of the time that clients would.
"""

import argparse
import asyncio
import gc
import logging
import os
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from infra.benchmark import machine, measuring
from infra.benchmark.figures import Figure, Measure
from infra.benchmark.systems import Bench
from infra.deployment import Deployment
from infra.simulation.driver import request
from tasktrail import connect
from tasktrail.adapters.server.writing.writer_thread import wall_clock
from tasktrail.adapters.store.database import Store
from tasktrail.commands.engine.requests import Decision, Reply, Request
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.engine.writer import Writer
from tasktrail.commands.rules import RULES
from tasktrail.domain.jobs.events import Paused
from tasktrail.domain.wire.messages import Done

_AT_ONCE = 500
_MEMORY_TARGET = 1e9
_HOLD_UP_TARGET_S = 0.1
_MONTH_S = 30 * 86_400


def _pause() -> None:
    time.sleep(0.2)


class _Maker:
    def __init__(self, store: Store) -> None:
        self._writer = Writer(
            store.log, store.snapshots, RULES, now=wall_clock(), entropy=os.urandom, pause=_pause
        )
        self.longest_checkpoint_s = 0.0
        self.send([request("engine.serve", {"principal": "local"})])
        self.send([request("command.handler.register", {"name": "h"})])

    def send(self, requests: list[Request]) -> list[Any]:
        queue, answers = deque(requests), []
        while queue or self._writer.has_backlog:
            answers += [one.answer for one in self._writer.run_batch(queue, wall_clock()).outcomes]
            began = time.perf_counter()
            self._writer.checkpoint()
            self.longest_checkpoint_s = max(self.longest_checkpoint_s, time.perf_counter() - began)
        return answers

    def suspend_jobs(self) -> None:
        """Each waits for a signal with a timeout, so that it has a timer too."""
        self.send([request("command.job.spawn", {"handler": "h"}) for _ in range(_AT_ONCE)])
        poll = {"worker_id": "w", "handlers": {"h": "1"}, "concurrency": _AT_ONCE, "timeout_s": 0}
        wait = {"key": "approval", "name": "approve", "timeout_s": _MONTH_S}
        while claims := self.send([request("command.worker.claim", poll)])[0]["jobs"]:
            leases = [{"job_id": one["job_id"], "token": one["token"]} for one in claims]
            self.send([request("command.lease.wait_for_signal", one | wait) for one in leases])

    def arm_tasks(self) -> None:
        monthly = {"frequency": "monthly"}
        task = {"name": "n", "description": "d", "entrypoint": "h", "repeat": monthly}
        self.send([request("command.task.create_many", {"tasks": [task] * _AT_ONCE})])

    def discard_s(self) -> float:
        [spawned] = self.send([request("command.job.spawn", {"handler": "other"})])

        def crash(unit: Unit, message: Done) -> Reply:
            unit.record(unit.known_job(spawned["job_id"]), Paused())
            raise RuntimeError("planted")

        logging.disable(logging.ERROR)
        began = time.perf_counter()
        self._writer.run_batch(
            deque([Request(Decision("", Done, Done, crash), "local", Done())]), 0
        )
        seconds = time.perf_counter() - began
        logging.disable(logging.NOTSET)
        return seconds

    def stop(self) -> None:
        self._writer.checkpoint(force=True)


def _hold_up(what: str, seconds: float) -> Figure:
    return Figure(what, f"{seconds * 1000:.0f} ms", "under 100 ms", seconds >= _HOLD_UP_TARGET_S)


async def _live_count(url: str) -> int:
    async with connect(url) as client:
        [used] = (await client.query("quota.list", owner="local"))["items"]
    return int(used["live_jobs"]["used"] + used["live_tasks"]["used"])


def _measure(what: str, make: Callable[[_Maker], None]) -> Measure:
    def measure(bench: Bench, system: str, args: argparse.Namespace) -> list[Figure]:
        rounds = -(-args.dormant // _AT_ONCE)
        many = f"{rounds * _AT_ONCE:,} {what}"
        with bench.empty_database(system) as db:
            with Store(db, create=True) as store:
                maker = _Maker(store)
                # As in a server.
                gc.freeze()
                gc.set_threshold(50_000, 20, 100)
                for _ in range(rounds):
                    make(maker)
                figures = [
                    _hold_up(f"With {many}, a discarded unit", maker.discard_s()),
                    _hold_up(
                        f"With {many}, a checkpoint's longest slice", maker.longest_checkpoint_s
                    ),
                ]
                maker.stop()
            del maker
            with Deployment(db, "--no-projecting") as deployment:
                count = asyncio.run(_live_count(deployment.nats.url))
                measuring.expect(count, rounds * _AT_ONCE + 1)
                peak = machine.resident_bytes(deployment.server.pid, "VmHWM")
        return [
            Figure(
                f"A server's peak memory with {many}",
                f"{peak / 1e6:.0f} MB",
                "under 1 GB",
                peak >= _MEMORY_TARGET,
            ),
            Figure(f"A start with {many}", f"{deployment.server_start_s:.0f} s"),
            *figures,
        ]

    return measure


suspended_jobs = _measure("suspended jobs", _Maker.suspend_jobs)
armed_tasks = _measure("armed tasks", _Maker.arm_tasks)
