"""One PostgreSQL, three NATS nodes, two servers and two workers, to kill or to freeze."""

import os
import signal
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from typing import Self

from infra.cli_process import TasktrailProcess
from infra.exiting import Failure
from infra.servers import Nats, Postgres, free_port

PARTS = ("server", "worker", "nats", "postgres")
ACTIONS = ("kill", "freeze")
_TIMEOUT_S = 90
_WORKER_LEASE_S = 3


def _nats_cluster() -> list[Nats]:
    ports = [free_port() for _ in range(3)]
    routes = ", ".join(f"nats://127.0.0.1:{port}" for port in ports)
    return [
        Nats(
            f"server_name: n{port}\n"
            f"cluster {{name: c, listen: 127.0.0.1:{port}, routes: [{routes}]}}",
            jetstream=True,
        )
        for port in ports
    ]


class Cluster:
    def __enter__(self) -> Self:
        with ExitStack() as self._stack:
            self._postgres = self._stack.enter_context(Postgres())
            self._nats = [self._stack.enter_context(node) for node in _nats_cluster()]
            self.db = self._postgres.url()
            self.url = ",".join(node.url for node in self._nats)
            self._ports = [free_port(), free_port()]
            self._servers = [self._serve(number) for number in range(2)]
            self._workers = [self._work() for _ in range(2)]
            self._turns = {part: count() for part in PARTS}
            self.wait_until_ready()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _serve(self, number: int) -> TasktrailProcess:
        options = ["--db", self.db, "--nats", self.url, "--feed", "--feed-replicas=3"]
        options += [f"--lease-s={_WORKER_LEASE_S}", f"--metrics=127.0.0.1:{self._ports[number]}"]
        return self._stack.enter_context(TasktrailProcess("serve", *options))

    def _work(self) -> TasktrailProcess:
        return self._stack.enter_context(
            TasktrailProcess("worker", "infra.chaos.app", "--nats", self.url)
        )

    def wait_until_ready(self) -> None:
        """Waits for the servers and the workers. Raises if one has exited by itself."""
        for process in (*self._servers, *self._workers):
            process.wait_until_ready()
            if not process.is_running():
                raise process.failure()

    def _writer(self) -> int:
        deadline = time.monotonic() + _TIMEOUT_S
        while time.monotonic() < deadline:
            for number, port in enumerate(self._ports):
                with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/readyz"):
                    return number
            time.sleep(0.1)
        raise Failure("no server has become the writer")

    @contextmanager
    def fault(self, part: str, action: str) -> Iterator[None]:
        """Keeps one part killed or frozen during the block.

        The server that it picks is always the writer. Workers and NATS nodes take turns.
        """
        turn = next(self._turns[part])
        if part in ("server", "worker"):
            processes = self._servers if part == "server" else self._workers
            number = self._writer() if part == "server" else turn % len(processes)
            pids, kill = [processes[number].pid], processes[number].kill

            def start() -> None:
                processes[number] = self._serve(number) if part == "server" else self._work()

        else:
            service = self._postgres if part == "postgres" else self._nats[turn % len(self._nats)]
            pids, kill, start = service.pids(), service.stop, service.start
        with _frozen(pids) if action == "freeze" else _killed(kill, start):
            yield


@contextmanager
def _killed(kill: Callable[[], None], start: Callable[[], None]) -> Iterator[None]:
    kill()
    yield
    start()


@contextmanager
def _frozen(pids: list[int]) -> Iterator[None]:
    def send(number: int) -> None:
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)
