"""PostgreSQL with a replica, three NATS nodes, two servers and two workers.

A server reaches PostgreSQL and NATS through proxies of its own, and so do NATS nodes each other.
"""

import time
import urllib.request
from contextlib import ExitStack
from typing import Self

from infra.cli_process import TasktrailProcess
from infra.exiting import Failure
from infra.proxy import Proxy
from infra.servers import Nats, Postgres, free_port

_TIMEOUT_S = 90
_WORKER_LEASE_S = 3
_REPLICATION = ("wal_keep_size=256MB", "wal_retrieve_retry_interval=100ms")


def _answers(port: int, path: str) -> bool:
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=_TIMEOUT_S):
            return True
    except OSError:
        return False


class Cluster:
    def __init__(self, *, has_replica: bool) -> None:
        self._has_replica = has_replica

    def __enter__(self) -> Self:
        with ExitStack() as self._stack:
            self.databases = self._start_databases()
            """The primary comes first."""
            self.nats = self._start_nats()
            self.url = ",".join(node.url for node in self.nats)
            self._ports = [free_port(), free_port()]
            self.ways_to_postgres = [
                self._proxies([one.port for one in self.databases]) for _ in range(2)
            ]
            self.ways_to_nats = [self._proxies([one.port for one in self.nats]) for _ in range(2)]
            self.servers = [self.serve(number) for number in range(2)]
            self.workers = [self.work() for _ in range(2)]
            self.wait_until_ready()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def db(self) -> str:
        return self.databases[0].url()

    def _proxies(self, ports: list[int]) -> list[Proxy]:
        return [self._stack.enter_context(Proxy(port)) for port in ports]

    def _start_databases(self) -> list[Postgres]:
        primary = self._stack.enter_context(Postgres(*_REPLICATION))
        if not self._has_replica:
            return [primary]
        replica = self._stack.enter_context(Postgres(*_REPLICATION, replica_of=primary))
        primary.replicate_synchronously()
        return [primary, replica]

    def _start_nats(self) -> list[Nats]:
        ports = [free_port() for _ in range(3)]
        self.ways_between_nats = ways = self._proxies(ports)
        nodes = []
        for port, own in zip(ports, ways, strict=True):
            routes = ", ".join(f"nats://127.0.0.1:{way.port}" for way in ways if way is not own)
            # Nodes tell each other and their clients where they are. Nobody may learn a way round.
            configuration = (
                f"server_name: n{port}\n"
                f"cluster {{name: c, listen: 127.0.0.1:{port}, routes: [{routes}], "
                f'advertise: "127.0.0.1:{own.port}", no_advertise: true}}'
            )
            nodes.append(self._stack.enter_context(Nats(configuration, jetstream=True)))
        return nodes

    def serve(self, number: int) -> TasktrailProcess:
        hosts = ",".join(f"127.0.0.1:{way.port}" for way in self.ways_to_postgres[number])
        nats = ",".join(f"nats://127.0.0.1:{way.port}" for way in self.ways_to_nats[number])
        options = ["--db", f"postgresql://postgres@{hosts}/postgres", "--nats", nats]
        options += ["--feed", "--feed-replicas=3", f"--lease-s={_WORKER_LEASE_S}"]
        options += [f"--metrics=127.0.0.1:{self._ports[number]}"]
        return self._stack.enter_context(
            TasktrailProcess("serve", *options, variables={"PYTHONFAULTHANDLER": "1"})
        )

    def work(self) -> TasktrailProcess:
        return self._stack.enter_context(
            TasktrailProcess("worker", "infra.chaos.app", "--nats", self.url)
        )

    def require_running(self) -> None:
        for process in (*self.servers, *self.workers):
            if not process.is_running():
                raise process.failure()

    def wait_until_ready(self) -> int:
        """Waits until both servers are healthy, and returns the number of the writer."""
        for process in (*self.servers, *self.workers):
            process.wait_until_ready()
        deadline = time.monotonic() + _TIMEOUT_S
        while time.monotonic() < deadline:
            self.require_running()
            if all(_answers(port, "/healthz") for port in self._ports):
                for number, port in enumerate(self._ports):
                    if _answers(port, "/readyz"):
                        return number
            time.sleep(0.1)
        states = (
            f"healthy: {_answers(port, '/healthz')}, ready: {_answers(port, '/readyz')}\n"
            + server.abort()
            for server, port in zip(self.servers, self._ports, strict=True)
        )
        raise Failure("\n".join(["a server is unhealthy, or none has become the writer", *states]))
