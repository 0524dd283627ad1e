"""The job that keeps an offline run's subprocess.

It never returns. The engine ends it together with the run, and that ends the subprocess. If the
subprocess goes first, the job fails, and so does the run. If the whole worker dies, the job is
claimed again like any other, and a new subprocess goes on from the run's last step.
"""

import asyncio
import os
import signal
import sys
from collections.abc import Iterable
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from tasktrail.adapters.client.connection import Fields
from tasktrail.adapters.client.exceptions import SubprocessEnded
from tasktrail.adapters.worker.offers import Offer
from tasktrail.adapters.worker.offline.variables import WorkerSettings, environment
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.adapters.worker.replay.replay import Replay
from tasktrail.domain.jobs.handlers import JobKind
from tasktrail.domain.wire.values import checked

_GRACE_S = 2


def offers(settings: WorkerSettings, handlers: Iterable[str]) -> list[Offer]:
    """One supervising offer for each handler with which a run could begin."""
    run = partial(_supervise, settings)
    return [
        Offer("handler.register", {"name": JobKind.SUPERVISOR.prefix + name}, run, _report)
        for name in handlers
    ]


async def _supervise(settings: WorkerSettings, replay: Replay, threads: Executor) -> NoReturn:
    lease = replay.lease
    assert lease.run
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "tasktrail", "offline-run"),
        env=os.environ | environment(settings, lease.run),
        stdin=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    assert process.stdin
    try:
        code = await process.wait()
    finally:
        # The pipe closes too if this process is killed, so no subprocess outlives its worker.
        process.stdin.close()
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), _GRACE_S)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    # A service manager stops the worker and its subprocesses together. That must release the job,
    # and not fail the run.
    await lease.yield_if_asked()
    how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
    raise SubprocessEnded(f"the run's subprocess {how}; its output is in the worker's")


def _report(lease: Lease, returned: Any) -> tuple[str, Fields]:
    return "succeed", {"output": checked(returned, "output")}
