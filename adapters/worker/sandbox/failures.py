"""Saying why stored code has ended without a result."""

from pydantic_monty import MontyCrashedError, MontyError, MontyRuntimeError, MontySyntaxError

from tasktrail.adapters.client.exceptions import NonRetryable
from tasktrail.adapters.worker.sandbox.prelude import CODE_FILE
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import shorten


class SandboxError(NonRetryable):
    """The code has raised, or has been stopped. It cannot catch this."""


def explained(error: MontyError) -> SandboxError:
    if isinstance(error, MontyCrashedError):
        # Monty checks the time only between operations. In one long operation its process is killed
        # instead.
        crash = f"the sandbox's process died: {error}"
        return SandboxError(_out_of_time() if error.timed_out else crash)
    if not isinstance(error, MontyRuntimeError | MontySyntaxError):
        return SandboxError(f"the sandbox failed: {error}")
    lines = [frame.line for frame in error.traceback() if frame.filename == CODE_FILE]
    cause = _cause(error.display("type-msg"))
    return SandboxError(f"line {lines[-1]}: {cause}" if lines else cause)


def _cause(text: str) -> str:
    """Reword monty's errors about limits, whose measurements would differ from run to run."""
    if text.startswith("TimeoutError: feed time limit"):
        return _out_of_time()
    if text.startswith("MemoryError") and "memory limit" in text:
        return (
            f"the code needed more than {limits.SANDBOX_MEMORY_BYTES / limits.MIB:g} MiB of memory"
        )
    return shorten(text, limits.TEXT_CHARS)


def _out_of_time() -> str:
    return f"the code computed for more than {limits.SANDBOX_S:g} s"
