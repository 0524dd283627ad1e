"""Running costly schema checks in child processes, which end if a check takes too much.

A thread would not do, because the validator cannot be interrupted, and a few `$ref`s can make it
run for years.

There are two children, each started when it is first needed, and an account uses one at a time.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import partial

import orjson

from tasktrail.adapters.server.shares import Turns, current_account
from tasktrail.commands.engine.checks import Check, Verdicts
from tasktrail.domain.wire import schemas
from tasktrail.domain.wire.errors import TasktrailError

_CHILDREN = 2
# The package's `__init__` imports the whole SDK, which would make a check wait for a second. So the
# child gets an empty package with the same folders.
_PROGRAM = """
import sys, types
sys.modules["tasktrail"] = package = types.ModuleType("tasktrail")
package.__path__ = sys.argv[1:]
from tasktrail.adapters.server.writing.schema_child import serve
serve()
"""


class SchemaChecker:
    def __init__(self) -> None:
        self._turns = Turns("tasktrail-schemas", _CHILDREN, each=1)
        self.children = [_Child() for _ in range(_CHILDREN)]
        self._idle = list(self.children)
        self._choosing = threading.Lock()

    async def check(self, checks: list[Check]) -> Verdicts:
        account = current_account.get().name
        verdicts: Verdicts = {}
        passed: set[tuple[bytes, bytes | None]] = set()
        # A schema that is invalid or has run out of time is not tried on further values.
        bad_schemas: dict[bytes, TasktrailError] = {}

        # The checks are sent one at a time, so that a long list takes turns with other requests.
        for check in checks:
            if check.schema in bad_schemas:
                verdicts[check] = bad_schemas[check.schema]
            elif (check.schema, check.value) in passed:
                verdicts[check] = None
            else:
                verdict = await self._turns.run(partial(self._ask, account, check))
                verdicts[check] = verdict
                if verdict is None:
                    passed.add((check.schema, check.value))
                elif check.value is None or verdict.code == "too_large":
                    bad_schemas[check.schema] = verdict
        return verdicts

    def _ask(self, account: str, check: Check) -> TasktrailError | None:
        with self._choosing:
            child = max(self._idle, key=lambda one: one.suitability(account))
            self._idle.remove(child)
        try:
            child.last_account = account
            return child.ask(check)
        finally:
            with self._choosing:
                self._idle.append(child)

    def close(self) -> None:
        self._turns.close()
        for child in self.children:
            child.end()


class _Child:
    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.last_account: str | None = None

    def suitability(self, account: str) -> tuple[bool, bool]:
        """An account keeps to its child. If its checks end that one, the others' is left alone."""
        return self.last_account == account, self.process is not None

    def ask(self, check: Check) -> TasktrailError | None:
        is_new = self.process is None or self.process.poll() is not None
        if is_new:
            self._start()
        process = self.process
        assert process and process.stdin and process.stdout
        lines = (check.schema, check.value or b"", orjson.dumps(check.where), b"")
        with suppress(BrokenPipeError):
            process.stdin.write(b"\n".join(lines))
            process.stdin.flush()
        if answer := process.stdout.readline():
            refusal = orjson.loads(answer)
            return TasktrailError(*refusal) if refusal else None
        self.end()
        if is_new or process.returncode == -signal.SIGPROF:
            return schemas.too_costly(check.where)
        # The memory may have gone to the schemas of earlier checks, which a child keeps.
        return self.ask(check)

    def _start(self) -> None:
        self.end()
        # A new session keeps Ctrl-C from killing the child while the server is still draining.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, *sys.modules["tasktrail"].__path__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,
        )
        assert self.process.stdout
        if not self.process.stdout.readline():
            raise TasktrailError("unavailable", "the schema checker did not start")

    def end(self) -> None:
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.process = None
