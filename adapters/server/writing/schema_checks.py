"""Running costly schema checks in a child process, which is killed if a check takes too long.

A thread would not do, because the validator cannot be interrupted, and a few `$ref`s can make it
run for years. The child process runs this module as `__main__`.
"""

import asyncio
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import orjson

from tasktrail.commands.engine.checks import Check, Verdicts
from tasktrail.domain import limits
from tasktrail.domain.wire import schemas
from tasktrail.domain.wire.errors import TasktrailError


class SchemaChecker:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "tasktrail-schemas")
        self._process: subprocess.Popen[bytes] | None = None

    async def check(self, checks: list[Check]) -> Verdicts:
        loop = asyncio.get_running_loop()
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
                verdict = await loop.run_in_executor(self._thread, self._ask, check)
                verdicts[check] = verdict
                if verdict is None:
                    passed.add((check.schema, check.value))
                elif check.value is None or verdict.code == "too_large":
                    bad_schemas[check.schema] = verdict
        return verdicts

    def _ask(self, check: Check) -> TasktrailError | None:
        if self._process is None or self._process.poll() is not None:
            self._end_process()
            # A new session keeps Ctrl-C from killing the child while the server is still draining.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,
            )
            assert self._process.stdout
            if not self._process.stdout.readline():
                raise TasktrailError("unavailable", "the schema checker did not start")
        assert self._process.stdin and self._process.stdout
        lines = (check.schema, check.value or b"", orjson.dumps(check.where), b"")
        self._process.stdin.write(b"\n".join(lines))
        self._process.stdin.flush()
        answer = self._process.stdout.readline()
        if not answer:
            self._end_process()
            return schemas.too_costly(check.where)
        refusal = orjson.loads(answer)
        return TasktrailError(*refusal) if refusal else None

    def _end_process(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._end_process()


def _serve() -> None:
    read, out = sys.stdin.buffer.readline, sys.stdout.buffer
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    answer = b"ready"
    while True:
        out.write(answer + b"\n")
        out.flush()
        schema, value, where = read().strip(), read().strip(), read()
        if not where:
            return
        # The timer counts processor time, so a busy machine does not make a schema look costly.
        signal.setitimer(signal.ITIMER_PROF, limits.SCHEMA_CHECK_S)
        refusal = schemas.violation(schema, value or None, orjson.loads(where))
        signal.setitimer(signal.ITIMER_PROF, 0)
        answer = orjson.dumps(refusal.args if refusal else None)


if __name__ == "__main__":
    _serve()
