"""A private NATS server, one Tasktrail server and its workers, each in a process of its own."""

import time
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Self

from infra.cli_process import TasktrailProcess
from infra.servers import Nats


class Deployment:
    """Entering it waits until the server is ready. Leaving it kills every process."""

    nats: Nats
    server: TasktrailProcess
    server_start_s: float
    """The time from starting the server's process until it was ready."""

    def __init__(self, db: str, *serve_options: str) -> None:
        self._serve_options = ("--db", db, *serve_options)

    def __enter__(self) -> Self:
        with ExitStack() as self._stack:
            self.nats = self._stack.enter_context(Nats())
            began = time.perf_counter()
            self.server = self.start("serve", *self._serve_options)
            self.server.wait_until_ready()
            self.server_start_s = time.perf_counter() - began
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def start(
        self, *arguments: str, variables: Mapping[str, str] | None = None
    ) -> TasktrailProcess:
        """Starts a `tasktrail` command, such as a worker, that connects to this NATS server."""
        process = TasktrailProcess(*arguments, "--nats", self.nats.url, variables=variables)
        return self._stack.enter_context(process)
