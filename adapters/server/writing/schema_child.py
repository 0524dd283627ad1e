"""What a child of the schema checker runs. A check that passes a limit ends the process."""

import resource
import signal
import sys
from contextlib import suppress

import orjson

from tasktrail.domain import limits
from tasktrail.domain.wire import schemas
from tasktrail.domain.wire.weights import weigh

_COPIES_OF_A_VALUE = 3


def _limit(kind: int, most: int | None) -> None:
    """None lifts the limit. Some systems refuse to limit memory, and then only time is limited."""
    _, hard = resource.getrlimit(kind)
    with suppress(ValueError, OSError):
        resource.setrlimit(kind, (hard if most is None else most, hard))


def serve() -> None:
    read, out = sys.stdin.buffer.readline, sys.stdout.buffer
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    _limit(resource.RLIMIT_CORE, 0)
    answer = b"ready"
    while True:
        out.write(answer + b"\n")
        out.flush()
        schema, value, where = read().strip(), read().strip(), read()
        if not where:
            return
        memory = limits.SCHEMA_CHECK_BYTES + _COPIES_OF_A_VALUE * weigh(value).memory
        _limit(resource.RLIMIT_DATA, memory)
        # The timer counts processor time, so a busy machine does not make a schema look costly.
        signal.setitimer(signal.ITIMER_PROF, limits.SCHEMA_CHECK_S)
        try:
            refusal = schemas.violation(schema, value or None, orjson.loads(where))
        except MemoryError:
            return
        signal.setitimer(signal.ITIMER_PROF, 0)
        _limit(resource.RLIMIT_DATA, None)
        answer = orjson.dumps(refusal.args if refusal else None)
